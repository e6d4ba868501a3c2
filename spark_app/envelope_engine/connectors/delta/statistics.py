"""A data file's statistics."""

import json
from contextlib import suppress
from datetime import date
from typing import Any

from pyspark.sql import types as T

# The types whose bounds in a Parquet footer mean the same in the log.
BOUNDED = (T.IntegralType, T.DateType, T.StringType)
MAX_BOUND_CHARACTERS, COLUMNS_WITH_STATISTICS = 32, 32


def statistics_of(footer: Any, schema: T.StructType) -> str:
    """A file's bounds and null counts as Delta's log holds them, so that other readers can skip it."""
    kinds = {field.name: field.dataType for field in schema.fields[:COLUMNS_WITH_STATISTICS] if "." not in field.name}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for index in range(footer.num_columns):
        name = footer.schema.column(index).path
        parts = [group.column(index).statistics for group in groups]
        if name not in kinds or not all(part and part.has_null_count for part in parts):
            continue
        found["nullCount"][name] = sum(part.null_count for part in parts)
        if isinstance(kinds[name], BOUNDED) and all(part.has_min_max for part in parts):
            with suppress(OverflowError, ValueError):  # A date that Python has no year for.
                low, high = min(part.min for part in parts), max(part.max for part in parts)
                if max(len(str(low)), len(str(high))) <= MAX_BOUND_CHARACTERS:
                    found["minValues"][name], found["maxValues"][name] = low, high
    return json.dumps(found, default=date.isoformat)
