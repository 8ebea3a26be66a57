"""Builds HTML in which every string is text, unless `tag` made it."""

from collections.abc import Iterable, Sequence
from html import escape

from refundnet.text import printable


class Markup(str):
    __slots__ = ()


def join(children: Iterable[object]) -> Markup:
    return Markup("".join(each if isinstance(each, Markup) else escape(printable(each)) for each in children))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`class_="x"` is `class="x"`, and `aria_label` is `aria-label`. An attribute of None is left out."""
    spelt = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{spelt}>{join(children)}</{name}>")


def agent(name: str) -> Markup:
    # Isolated, so that a name in a right-to-left script cannot reorder a path.
    return tag("bdi", name, class_="agent")


def row(*cells: object, class_: str | None = None) -> Markup:
    """Integers are set as figures."""
    return tag("tr", *(figure(f"{c:,}") if type(c) is int else _cell(c) for c in cells), class_=class_)


def figure(text: str) -> Markup:
    return tag("td", text, class_="figure")


def table(header: Sequence[str], rows: Iterable[Markup]) -> Markup:
    """A title that starts with ">" stands over figures."""
    titles = (
        tag("th", title.lstrip(">"), scope="col", class_="figure" if title.startswith(">") else None)
        for title in header
    )
    whole = tag("table", tag("thead", tag("tr", *titles)), tag("tbody", *rows))
    return tag("div", whole, class_="scroll", tabindex=0)


def _cell(content: object) -> Markup:
    return content if isinstance(content, Markup) and content.startswith("<td") else tag("td", content)
