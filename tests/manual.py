"""The manual's examples, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language="sh"):
    """A page's fenced blocks in that language. `page` is a path from docs/."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def examples(page, language="sh"):
    """Those blocks as one script."""
    return "".join(blocks(page, language))
