"""Text for people: safe to show, and with its numbers in words."""


def printable(value: object) -> str:
    """One line, with control and direction-changing characters spelt out as escapes."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def count_of(number: int, noun: str) -> str:
    """Such as "no flags", "1 flag" or "1,200 flags"."""
    return f"{f'{number:,}' if number else 'no'} {noun}{'' if number == 1 else 's'}"
