"""Hostile values, and comparing what the two runtimes make of them."""

import math
import struct
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import cycle, islice

import pyarrow as pa

NEGATIVE_NAN = struct.unpack("d", struct.pack("Q", 0xFFF8 << 48))[0]
DOUBLES = [0.0, -0.0, math.nan, NEGATIVE_NAN, math.inf, -math.inf, 2.675, -2.5, 0.5, 1e7, 9999999.5, 1e-3, 9.9e-4]
DOUBLES += [1.25e-7, -123456789.125, 1e15 + 0.5, 1e300, 0.1 + 0.2, 0.00005, None, 1.005, 300.0, -0.001]
STRINGS = ["", " ", " padded ", "a", "A", "é", "e\u0301", "ß", "İ", "😀", "\uffee", "\u00a0x\u00a0", "\tx\n", None]
STRINGS += ['say "hi"', "a,b;c|d", "back\\slash", "null", "#hash"]
COLUMNS = {
    "d": (DOUBLES, pa.float64()),
    "s": (STRINGS, pa.string()),
    "i": ([0, 1, -1, 2**31 - 1, -(2**31), None, 7, 300, 46341, 7, 2], pa.int32()),
    "l": ([0, 2**63 - 1, -(2**63), 2**53 + 1, None, -7, 3037000500], pa.int64()),
    "k": ([1, 2, 3, None, 2], pa.int32()),
    "tiny": ([127, -128, None], pa.int8()),
    "small": ([32767, -32768, 0, None], pa.int16()),
    "f": ([1.5, -2.25, 100.0, None, 0.1, 7.0], pa.float64()),
    "b": ([True, False, None], pa.bool_()),
    "n": (["1", " 42 ", "-7", "+5", "007", None, "2147483647"], pa.string()),
    "r": (["1.5", "-0.0", ".5", "5.", "1e3", "NaN", "-Infinity", "Inf", None, " 2 ", "1e999"], pa.string()),
    "ds": (["2024-02-29", "2024-1-5", None, "0001-01-01", " 9999-12-31 "], pa.string()),
    "day": ([date(2024, 2, 29), date(1, 1, 1), date(1582, 10, 10), None, date(9999, 12, 31)], pa.date32()),
    "ts": (
        [
            datetime(2024, 3, 31, 1, 30, tzinfo=UTC),
            datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
            None,
            datetime(1500, 1, 1, 0, 0, 0, 120000, UTC),
        ],
        pa.timestamp("us", "UTC"),
    ),
    "m": ([Decimal("12.75"), Decimal("-0.01"), Decimal("99999999.99"), None, Decimal("0.00")], pa.decimal128(10, 2)),
}


def hostile_table(rows=69):
    return pa.table({name: pa.array(islice(cycle(values), rows), kind) for name, (values, kind) in COLUMNS.items()})


def comparable(table, digits=17):
    """Names, types and rows. Sums of doubles may differ in their last digits, so those are compared to fewer."""

    def cell(value):
        return f"{value:.{digits}g}" if isinstance(value, float) else repr(value)

    columns = (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in table.columns)
    rows = [tuple(map(cell, row)) for row in zip(*(column.to_pylist() for column in columns), strict=True)]
    kinds = [str(kind).replace("large_", "").replace("_view", "").replace("Etc/", "") for kind in table.schema.types]
    return table.schema.names, kinds, sorted(rows)
