import re

from tests.manual import blocks


def test_the_example_prints_what_its_comments_say(solo, capsys):
    (example,) = blocks("../README.md", "python")
    names = {}
    exec(example.replace("http://127.0.0.1:7401", solo.url), names)
    with names["shop"], names["ann"]:
        printed = re.findall(r"^[A-Z_]+$", capsys.readouterr().out, re.MULTILINE)
    assert printed == re.findall(r"# (\w+)", example) != []
