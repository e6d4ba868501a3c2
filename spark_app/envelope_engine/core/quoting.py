"""Names in SQL: in backticks for Spark, and in double quotes for databases. They are always quoted."""

import re
from collections.abc import Iterable

from envelope_engine.core.errors import RunError


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def qualified(name: str) -> str:
    """A table's dotted name, whose parts may already be in backticks, with each part quoted."""
    parts = re.findall(r"`((?:[^`]|``)+)`|([^.]+)", name)
    return ".".join(f"`{ticked}`" if ticked else quoted(plain) for ticked, plain in parts)


def quote(name: str) -> str:
    if "\0" in name:
        raise RunError(f"the name {name!r} holds a NUL character")
    return '"' + name.replace('"', '""') + '"'


def listed(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + quote(name) for name in names)
