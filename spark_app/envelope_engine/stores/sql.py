"""Names in the SQL of databases. They are always quoted."""

import re
from collections.abc import Iterable

from envelope_engine.errors import RunError

PART = r'"(?:[^"]|"")+"|[^".]+'


def quote(name: str) -> str:
    if "\0" in name:
        raise RunError(f"the name {name!r} holds a NUL character")
    return '"' + name.replace('"', '""') + '"'


def listed(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + quote(name) for name in names)


def name_parts(table: str, fold: bool) -> list[str]:
    """The schema, if given, and the name. With `fold`, a plain name outside quotes means its lower case."""
    found = re.fullmatch(rf"(?:({PART})\.)?({PART})", table)
    if not found:
        raise RunError(f"'{table}' is not a table's name; write name or schema.name, and put a dot in double quotes")

    def plain(part: str) -> str:
        if part.startswith('"'):
            return part[1:-1].replace('""', '"')
        return part.lower() if fold and re.fullmatch(r"\w+", part, re.ASCII) else part

    return [plain(part) for part in found.groups() if part]
