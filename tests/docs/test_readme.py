import re
from pathlib import Path


def test_the_example_prints_what_its_comments_say(solo, capsys):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    names = {}
    exec(example.replace("http://127.0.0.1:7401", solo.url), names)
    with names["shop"], names["ann"]:
        printed = re.findall(r"^[A-Z_]+$", capsys.readouterr().out, re.MULTILINE)
    assert printed == re.findall(r"# (\w+)", example) != []
