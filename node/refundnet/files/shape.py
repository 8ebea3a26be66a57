"""Refuses TOML or JSON whose shape would make a parser use far more time or memory than its size suggests.

`tomllib` takes memory by the square of a dotted key's length, and about a kilobyte for each table. So the
text is first cut into tokens, which builds nothing. Up to the first syntax error the tokens are the
parser's own, and the parser reads no further than that.
"""

import re

MAX_DEPTH = 32
MAX_TEXT_CHARACTERS = 65_536
MAX_BARE_CHARACTERS = 1000
# The largest document is a genesis with 100,000 balances: a table and up to 16 tokens for each.
MAX_TABLES = 120_000
MAX_TOKENS = 2_000_000

# Each repeat stops just past its limit, so that the matcher's own memory is bounded too.
_UP_TO_LIMIT = f"{{0,{MAX_TEXT_CHARACTERS + 1}}}"
_TOKEN = re.compile(
    rf'''(?P<text>"""(?:[^"\\]|\\.|"(?!"")){_UP_TO_LIMIT}"{{0,5}}'''
    rf"""|'''(?:[^']|'(?!'')){_UP_TO_LIMIT}'{{0,5}}"""
    rf"""|"(?:[^"\\\n]|\\.){_UP_TO_LIMIT}"?|'[^'\n]{_UP_TO_LIMIT}'?)"""
    r"|(?P<open>[\[{])|(?P<close>[\]}])|(?P<dot>\.)|(?P<end>[,\n])|#[^\n]*"
    r"""|(?P<bare>[^\s"'#\[\]{}.,=:]+)""",
    re.DOTALL,
)


def check_shape(text: str) -> None:
    """Raises `ValueError`, naming the limit and the line that passes it."""
    # For each open bracket, the depth inside it. A dot in a key opens a table too.
    depths = [0]
    dots = tables = 0
    previous = None
    for count, token in enumerate(_TOKEN.finditer(text), 1):
        kind, problem = token.lastgroup, None
        if kind == "text":
            if token.end() - token.start() > MAX_TEXT_CHARACTERS:
                problem = f"a text is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters"
        elif kind == "bare":
            if token.end() - token.start() > MAX_BARE_CHARACTERS:
                problem = f"a name or number is longer than the limit of {MAX_BARE_CHARACTERS:,} characters"
        elif kind in ("open", "dot"):
            # TOML's [[name]] is one table.
            tables += not (kind == previous == "open")
            dots += 1
            if depths[-1] + dots > MAX_DEPTH:
                problem = f"it is nested too deeply; the limit is {MAX_DEPTH} levels"
            elif tables > MAX_TABLES:
                problem = f"it has more than the limit of {MAX_TABLES:,} tables and lists"
            if kind == "open":
                depths.append(depths[-1] + dots)
                dots = 0
        else:
            dots = 0
            if kind == "close" and len(depths) > 1:
                depths.pop()
        if count > MAX_TOKENS:
            problem = f"it has more than the limit of {MAX_TOKENS:,} names, values, marks and lines"
        if problem:
            line = text.count("\n", 0, token.start()) + 1
            raise ValueError(f"{problem} (at line {line})")
        previous = kind
