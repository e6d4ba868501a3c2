"""What a step's query reads from storage itself, and not through an input."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from envelope_engine.core.errors import RunError
from envelope_engine.spec.formats.placeholders import PLACEHOLDER, fill_sql
from envelope_engine.spec.formats.text_files import read_referenced_file
from envelope_engine.spec.model.steps import DataStep, Step
from envelope_engine.spec.options.derivers import SqlDeriverOptions

UNFILLED = "__"
# Without the slash, delta.`a b` may be a column of a step.
PATH_AS_TABLE = re.compile(rf"\b(\w+)\s*\.\s*`(?:[^`]*/|{UNFILLED})")


def query_of(step: Step, may_read_files: bool) -> str | None:
    """Empty if it has none, or none that can be read yet. None for a pipe, which can be read only once."""
    if not (isinstance(step, DataStep) and isinstance(deriver := step.deriver, SqlDeriverOptions)):
        return ""
    text = deriver.literal or ""
    if deriver.file and may_read_files and (path := Path(deriver.file)).exists():
        if not path.is_file():
            return None
        with suppress(RunError):
            text = read_referenced_file(deriver.file)
    return PLACEHOLDER.sub(UNFILLED, fill_sql(text, deriver.parameters.get))


def formats_read(query: str) -> set[str]:
    """As in delta.`/a/path`."""
    return {name.lower() for name in PATH_AS_TABLE.findall(query)}


def reads_storage(query: str | None, is_step: Callable[[str], bool]) -> bool:
    """A path, or a table of a catalog. A query that cannot be made out may read either."""
    if not query:
        return query is None
    from envelope_engine.spec.formats.queries import has_qualified_table, parse, tables_in  # Slow to import.

    if (tree := parse(query)) is None or tree.key == "command":
        return UNFILLED not in query or bool(formats_read(query))
    return has_qualified_table(tree) or any(not (is_step(name) or UNFILLED in name) for name in tables_in(tree))
