"""Replacing `${name}` in text, keeping a value that lands in a SQL string or identifier as text."""

import re
from collections.abc import Callable
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.tree import flatten, map_text

PLACEHOLDER = re.compile(r"\$(\$?)\{([^{}$\s][^{}$]*)\}")
SQL_REGION = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))
      | (?P<raw>\b[rR](?:'[^']*'|"[^"]*"))
      | (?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
      | (?P<identifier>`[^`]*`)
      | (?P<code>\$?\$\{[^{}$]*\})""",
    re.VERBOSE | re.DOTALL,
)
SQL_PARAMETER = "deriver.parameter."

Lookup = Callable[[str], str | None]
# While a file is converted they stand for a reference's `${` and `}`, which its text may hold too.
OPEN, CLOSE = "\ue003", "\ue004"
# Until a value is complete, it shows where an empty parameter went.
BLANK = "\ue005"


def reference(name: str) -> str:
    return f"{OPEN}{name}{CLOSE}"


def fill(text: str, lookup: Lookup, escape: Callable[[str], str] = str) -> str:
    """A name for which `lookup` gives None stays as it is. `$${name}` gives `${name}`."""
    added = 0

    def replace(match: re.Match[str]) -> str:
        nonlocal added
        if match[1]:
            return match[0][1:]
        value = lookup(match[2])
        added += len(value or "")
        if added > limits.MAX_EXPANDED_CHARACTERS:
            raise limits.too_large()
        return match[0] if value is None else escape(value)

    return PLACEHOLDER.sub(replace, text) if "${" in text else text


def as_written(tree: Any) -> Any:
    """How a manifest must spell these texts, so that nothing in them is taken for a parameter."""
    return map_text(tree, lambda _, text: PLACEHOLDER.sub(lambda match: f"${match[0]}", text))


def fill_sql(query: str, lookup: Lookup) -> str:
    """Outside quotes a value is a piece of the author's SQL. Inside them it cannot end the quotes."""

    def replace(region: re.Match[str]) -> str:
        text = region[0]
        if region.lastgroup == "comment":
            return text
        if region.lastgroup == "raw":
            # A raw string has no escapes, but adjacent strings are joined.
            quote = text[-1]
            return fill(text, lookup, lambda value: value.replace(quote, f"{quote} {quote}\\{quote}{quote} r{quote}"))
        if region.lastgroup == "string":
            return fill(text, lookup, lambda value: re.sub(r"""(['"\\])""", r"\\\1", value))
        if region.lastgroup == "identifier":
            return fill(text, lookup, lambda value: value.replace("`", "``"))
        return fill(text, lookup)

    return SQL_REGION.sub(replace, query) if "${" in query else query


def fill_at(path: str, text: str, lookup: Lookup) -> str:
    """Fill the value of the key at `path`."""
    is_query = path.endswith(("query.literal", "planner.where", "planner.delete.when", ".every_row"))
    return without_blanks(path, fill_sql(text, lookup) if is_query else fill(text, lookup, marking_blanks))


def marking_blanks(value: str) -> str:
    return value if value.strip() else value + BLANK


def without_blanks(path: str, text: str) -> str:
    """An empty parameter may not be all of a folder's name, since the path would then be that of the folder above."""
    is_path = path.rpartition(".")[2] in ("path", "location", "base")
    if is_path and any(BLANK in name and not name.strip(f" {BLANK}") for name in text.split("/")):
        raise ConfigError(f"an empty parameter would shorten the path {text.replace(BLANK, '${...}')}; give it a value")
    return text.replace(BLANK, "")


def sql_parameters(step: object) -> set[str]:
    """The names that the step's own query fills."""
    keys = flatten(step) if isinstance(step, dict) else {}
    return {name.removeprefix(SQL_PARAMETER) for name in keys if name.startswith(SQL_PARAMETER)}
