"""Rows as the text of INSERT statements. Arrow writes it a column at a time.

Most servers forbid LOAD DATA, and it cuts a value that does not fit.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context

# The literals are safe only in this `sql_mode`.
MODE = "NO_BACKSLASH_ESCAPES"
STATEMENT_BYTES = 1 << 20


def literals(context: Context, rows: DataFrame) -> Iterator[list[Any]]:
    """For each batch of rows, each column's values in SQL."""
    values = (F.hex(column(f.name)) if f.dataType == T.BinaryType() else column(f.name) for f in rows.schema)
    for batch in context.session.transfer.batches(rows.select(*(v.alias(f"c{n}") for n, v in enumerate(values)))):
        yield [pc.fill_null(_literal(*each), "NULL") for each in zip(batch.columns, rows.schema, strict=True)]


def _literal(values: Any, field: T.StructField) -> Any:
    kind = field.dataType
    if isinstance(kind, T.BooleanType | T.IntegralType):
        return values.cast(pa.int64()).cast(pa.string())
    if isinstance(kind, T.FloatType | T.DoubleType):
        if pc.any(pc.invert(pc.is_finite(values))).as_py():
            raise RunError(
                f"the column '{field.name}' holds NaN or infinity, which MySQL lacks; replace it in a sql step"
            )
        values = values.cast(pa.float64())
    elif isinstance(kind, T.TimestampType):
        values = values.cast(pa.timestamp("us"))
    text = pc.replace_substring(values.cast(pa.string()), "'", "''")
    return pc.binary_join_element_wise("X'" if isinstance(kind, T.BinaryType) else "'", text, "'", "")


def value_lists(columns: list[Any]) -> Iterator[str]:
    """Each is what follows VALUES in one statement."""
    rows = pc.binary_join_element_wise("(", pc.binary_join_element_wise(*columns, ","), ")", "")
    statement = np.cumsum(pc.binary_length(rows).to_numpy(), dtype=np.int64) // STATEMENT_BYTES
    starts = np.append(np.unique(statement, return_index=True)[1], len(rows)).astype(np.int32)
    for text in pc.binary_join(pa.ListArray.from_arrays(starts, rows), ","):
        yield text.as_py()
