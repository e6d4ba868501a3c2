"""A data file's statistics."""

import json
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from pyspark.sql import types as T

from envelope_engine.sdk.data_files import column_statistics
from envelope_engine.sdk.inputs import EPOCH

# The types whose bounds in a Parquet footer mean the same in the log.
BOUNDED = (T.IntegralType, T.DateType, T.StringType)
MAX_BOUND_CHARACTERS, COLUMNS_WITH_STATISTICS = 32, 32
# From 1970 into the year 9999, in which all calendars agree.
USUAL_MICROSECONDS = range(253_400_000_000 * 10**6)


def statistics_of(footer: Any, schema: T.StructType) -> str:
    """A file's bounds and null counts as Delta's log holds them, so that other readers can skip it."""
    kinds = {field.name: field.dataType for field in schema.fields[:COLUMNS_WITH_STATISTICS] if "." not in field.name}
    found: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for column, parts in column_statistics(footer, kinds):
        name = column.path
        found["nullCount"][name] = sum(part.null_count for part in parts)
        if not all(part.has_min_max for part in parts):
            continue
        if kinds[name] == T.TimestampType() and "microseconds" in str(column.logical_type):
            ends = min(part.min_raw for part in parts), max(part.max_raw for part in parts)
            if all(end in USUAL_MICROSECONDS for end in ends):
                found["minValues"][name], found["maxValues"][name] = map(_in_milliseconds, ends)
        elif isinstance(kinds[name], BOUNDED):
            with suppress(OverflowError, ValueError):  # A date that Python has no year for.
                low, high = min(part.min for part in parts), max(part.max for part in parts)
                if max(len(str(low)), len(str(high))) <= MAX_BOUND_CHARACTERS:
                    found["minValues"][name], found["maxValues"][name] = low, high
    return json.dumps(found, default=date.isoformat)


def _in_milliseconds(microseconds: int) -> str:
    """The log cuts a time off, and its readers allow for that."""
    return (EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
