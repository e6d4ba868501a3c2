"""A step's `print.schema` and `print.data`."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice

from pyspark.sql import DataFrame

from envelope_engine.core.printing import printable
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.steps import DataStep

ROWS_THAT_SET_WIDTHS = 200
# Only Spark works out whether a column may be null.
ABOUT_NULLS = r"(?m) \((?:nullable|containsNull|valueContainsNull) = \w+\)$"


def print_step(step: DataStep, rows: DataFrame, context: Context, echo: Callable[[Iterable[str]], None]) -> None:
    if step.print_schema:
        echo([f"Schema of step '{context.step}':", re.sub(ABOUT_NULLS, "", rows.schema.treeString())])
    if step.print_data:
        echo(
            _table(
                f"Rows of step '{context.step}':",
                rows.columns,
                context.session.transfer.as_text(rows, step.print_limit),
            )
        )


def _table(title: str, names: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Iterable[str]:
    """The first rows set the widths, so that any number of rows can be printed in little memory."""
    cells = (["NULL" if value is None else printable(value) for value in row] for row in chain([names], rows))
    first = list(islice(cells, ROWS_THAT_SET_WIDTHS))
    widths = [max(map(len, values)) for values in zip(*first, strict=True)]
    yield title
    for row in chain(first[:1], [["-" * width for width in widths]], first[1:], cells):
        yield "  ".join(value.ljust(width) for value, width in zip(row, widths, strict=True)).rstrip()
    yield ""
