"""Names in the SQL of databases. They are always quoted."""

import re

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quote

PART = r'"(?:[^"]|"")+"|[^".]+'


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


def mysql_name_parts(table: str) -> list[str]:
    """Its own quotes are backticks."""
    return name_parts(re.sub(r"`((?:[^`]|``)+)`", lambda found: quote(found[1].replace("``", "`")), table), fold=False)
