"""Users' text on a terminal."""


def printable(value: str) -> str:
    """With line breaks and escape sequences spelt out."""
    return value if value.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in value)
