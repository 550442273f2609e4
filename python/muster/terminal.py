"""Shows people's text as text."""

from rich.text import Text


def printable(text: str) -> str:
    """With whatever would steer a terminal spelt out. Line breaks stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def plain(text: object, style: str = "") -> Text:
    """Text that neither rich nor the terminal will take for instructions."""
    return Text(printable(str(text)), style)
