import re

from tests.manual import ROOT, blocks


def test_the_example_prints_what_its_comments_say(solo, capsys):
    (example,) = blocks("../README.md", "python")
    names = {}
    exec(example.replace("http://127.0.0.1:7401", solo.url), names)
    with names["shop"], names["ann"]:
        printed = re.findall(r"^[A-Z_]+$", capsys.readouterr().out, re.MULTILINE)
    assert printed == re.findall(r"# (\w+)", example) != []


def section(title):
    return (ROOT / "README.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]


def test_the_limitations_are_quoted_from_the_full_list():
    quoted = re.findall(r"^- (.*)", section("Limitations"), re.MULTILINE)
    listed = re.findall(r"^- \*\*(.*?)\*\*", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    assert quoted == listed != []
