"""Hostile values, and comparing what the two runtimes make of them."""

import math
import struct
import sys
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema

from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.native.session import NativeSession
from envelope_engine.runtime.native.types import sql_name
from envelope_engine.runtime.spark.session import JvmSession
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.loading.pipelines import read_pipeline
from envelope_engine.spec.model.manifests import read_manifest
from envelope_engine.spec.model.pipeline import Surroundings
from support.invalid import ONE, PRINT
from support.pipelines import pipeline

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


@dataclass
class Findings:
    """Of a generated round."""

    outcomes: Counter = field(default_factory=Counter)
    # What gave equal values at least once.
    proven: set = field(default_factory=set)
    never_accepted: set = field(default_factory=set)
    differences: list = field(default_factory=list)
    fallbacks: list = field(default_factory=list)

    def print_and_exit(self):
        reasons = Counter(self.fallbacks).most_common()
        print(*(f"no case of: {form}" for form in self.never_accepted), sep="\n")
        print(*(f"left to Spark ({n}): {why}" for why, n in reasons), *self.differences, dict(self.outcomes), sep="\n")
        sys.exit(bool(self.differences))


def hostile_table(rows=69):
    return pa.table({name: pa.array(islice(cycle(values), rows), kind) for name, (values, kind) in COLUMNS.items()})


def moments(*texts):
    return [datetime.fromisoformat(text).replace(tzinfo=UTC) for text in texts]


DOCUMENTS = [
    '{"a": "x", "n": 1, "t": true, "b": {"c": 7}, "l": [1, 2], "day": "2024-02-29", "m": {"k": "v"}}',
    '{"n": -2.50, "a": "é \\"q\\"\\n", "l": [], "b": null}',
    ' {"a": 12, "b": {"c": null, "z": [true]}, "l": [null, 3], "n": 1e2} ',
    '{"A": "other case", "n": 300}',
    *('{"a":"é 😀","n":-7}', '{"a": null}', '{"n": 0.10, "a": "", "t": false}', '{"n":99,"t":-999999999999999999}'),
    *("{}", "", "plain text"),
]
ODD_DOCUMENTS = [
    *('{"n": -0.0}', '{"n": 128, "t": 1}', '{"n": 999999999999999.12345678901234567}', '{"a": "x", "n": 2147483648}'),
    *('{"a": 1, "a": 2}', '{"a": null, "a": 2}', "{'a': 1}", '{"a": 1,}', '{"a": 1} x', '{"a": "x", "n":', "[1, null]"),
    *('{"n": NaN}', '{"n": "7", "t": 1, "a": true}', '{"n": -0}', '{"n": 12345678901234567890123}', "null", "12", " "),
    *('{"a": "\\ud83d"}', '{"a": "tab\there"}', '[{"a": "x"}]', '{"l": [{"x": 1.10}], "a": 1.10}', '{"n": 3000000000}'),
    *('{"n": "", "t": "", "day": ""}', '{"b": 1, "l": 2, "a": [1]}', '{"n": 01}', '{"a": "x"}{"a": "y"}', '"a"'),
]
# For each further column: ordinary values, extreme ones, and the type.
MORE_POOLS = {
    "fl": (
        [1.5, -2.25, 0.1, 2.675, 300.0, 1e-3, 1234.5677],
        [0.0, -0.0, math.nan, math.inf, 3e38, 1e-9, 1e7],
        pa.float32(),
    ),
    "bin": ([b"a", b"", "é".encode(), b"ab" * 57], [b"\xff\x00", b"\\x41"], pa.binary()),
    "ntz": (
        [datetime.fromisoformat(each) for each in ("2024-03-31 02:30", "2023-11-05 01:30:00.5")],
        [datetime.fromisoformat("0001-01-01")],
        pa.timestamp("us"),
    ),
    "ints": ([[1, 2, 7], [], [7, None, 7], [300], [None], [2, 1]], [[2**31 - 1, 1]], pa.list_(pa.int32())),
    "texts": ([["a", "é", "a"], [], [None, "b"], [""], [None]], [["😀", "\uffee", " "]], pa.list_(pa.string())),
    "reals": ([[1.5, None], [], [0.1, -2.0]], [[math.nan, -0.0, 0.0, 1e7]], pa.list_(pa.float64())),
    "st": (
        [{"n": 1, "s": "a"}, {"n": None, "s": None}, {"n": 7, "s": None}],
        [{"n": -(2**31), "s": '"\n'}],
        pa.struct({"n": pa.int32(), "s": pa.string()}),
    ),
    "sts": (
        [[{"n": 1, "at": datetime(2024, 1, 1, tzinfo=UTC)}, None], []],
        [[{"n": None, "at": None}]],
        pa.list_(pa.struct({"n": pa.int64(), "at": pa.timestamp("us", "UTC")})),
    ),
    "mp": ([[("a", 1), ("n", None)], [], [("é", 2)]], [[("", 0), ("A", 1)]], pa.map_(pa.string(), pa.int32())),
    "js": (DOCUMENTS, ODD_DOCUMENTS, pa.string()),
}


def random_table(chance, extreme, rows=12):
    """Ordinary values, with edges that no operation fails on, and that share of the extreme ones."""

    def decimals(digits, scale):
        numbers = [
            chance.randrange(-(10**size), 10**size) or 5 for size in (1, 2, scale + 1, digits // 2) for _ in "abc"
        ]
        edges = [0, 10**digits - 1, 1 - 10**digits, chance.randrange(10**digits)]
        usual, extremes = (
            [Decimal(f"{n}e-{scale}") for n in each] for each in ([*numbers, 5 * 10 ** max(0, scale - 1)], edges)
        )
        return usual, extremes, pa.decimal128(digits, scale)

    days = ["2024-02-29", "2023-01-31", "2024-12-30", "2021-01-03", "1969-12-31", "2000-03-31", "1900-02-28"]
    # Clocks change in Europe and the United States at the first three.
    times = [
        "2024-03-31 02:30",
        "2024-10-27 01:00",
        "2024-03-10 07:00",
        "2023-12-31 23:59:59.999999",
        "1960-05-05 05:05:05.5",
    ]
    usual = {
        "d": [1.5, -2.25, 0.1, 2.675, 1.005, -0.5, 300.0, 1e-3, *(chance.uniform(-999, 999) for _ in "abc")],
        "s": [*STRINGS, "ΟΔΟΣ", "Straße", "a-b-c", "ǆ", "x.y", "100%"],
        "i": [1, -1, 7, 300, 2, -13, 365],
        "l": [1, -7, 7, 3037000, 2**32],
        "tiny": [1, -3, 11],
        "small": [2, -300, 99],
        "n": ["1", " 42 ", "-7", "+5", "007"],
        "r": ["1.5", "-0.25", "12.345", "2"],
        "ds": days,
        "day": list(map(date.fromisoformat, days)),
        "ts": moments(*times),
    }
    pools = {name: (values, *COLUMNS[name]) for name, values in usual.items()}
    pools |= {name: (COLUMNS[name][0], *COLUMNS[name]) for name in "kb"}
    pools["tss"] = ([str(each)[:-6] for each in usual["ts"]], ["2024-02-30 00:00:00", "2024-01-01T1:2:3"], pa.string())
    pools |= {f"m{digits}": decimals(digits, scale) for digits, scale in [(5, 0), (9, 2), (15, 2), (26, 6), (38, 18)]}
    pools |= MORE_POOLS

    def values(ordinary, extremes):
        return [chance.choice(extremes if chance.random() < extreme else [*ordinary, None]) for _ in range(rows)]

    columns = {name: pa.array(values(ordinary, extremes), kind) for name, (ordinary, extremes, kind) in pools.items()}
    return pa.table({"id": pa.array(range(rows), pa.int32()), **columns})


def spark_session():
    manifest = read_manifest(pipeline({"a": ONE | PRINT}))
    return JvmSession(read_pipeline(manifest, Surroundings({}), Redactor()), Storage())


def native_session():
    return NativeSession(Storage())


def file_set(path):
    return FileSet([LocalLocation(Path(path).absolute())])


def arrow_of(session, rows):
    """Natively, it also checks that DuckDB's own types are those that the rules stated."""
    if session.runtime == "spark":
        # `toArrow` fails on a null struct whose fields may not be null.
        batches = rows._collect_as_arrow()
        return pa.Table.from_batches(batches) if batches else to_arrow_schema(rows.schema).empty_table()
    stated = ", ".join(f"CAST(NULL AS {sql_name(each.dataType)})" for each in rows.schema)
    own, wanted = (session.database.rows(f"DESCRIBE {query}") for query in (rows.table.text, f"SELECT {stated}"))
    assert [row[1] for row in own[: len(wanted)]] == [row[1] for row in wanted], rows.table.text
    return pa.Table.from_batches(session.transfer.batches(rows), to_arrow_schema(rows.schema.toNullable()))


def plain_columns(table):
    """Dates and times as numbers, since Python's have only the years 1 to 9999."""

    def plain(kind):
        if pa.types.is_struct(kind):
            return pa.struct({field.name: plain(field.type) for field in kind})
        if pa.types.is_map(kind):
            return pa.map_(plain(kind.key_type), plain(kind.item_type))
        if pa.types.is_string(kind):  # Spark's may hold any bytes.
            return pa.binary()
        if pa.types.is_list(kind):
            return pa.list_(plain(kind.value_type))
        return pa.type_for_alias(f"int{kind.bit_width}") if pa.types.is_temporal(kind) else kind

    return [each.cast(plain(each.type)).to_pylist() for each in table.columns]


def comparable(table, digits=17):
    """Names, types and rows. Sums of doubles may differ in their last digits, so those are compared to fewer."""

    def cell(value):
        return f"{value:.{digits}g}" if isinstance(value, float) else repr(value)

    columns = (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column for column in table.columns)
    rows = [tuple(map(cell, row)) for row in zip(*(column.to_pylist() for column in columns), strict=True)]
    kinds = [str(kind).replace("large_", "").replace("_view", "").replace("Etc/", "") for kind in table.schema.types]
    return table.schema.names, kinds, sorted(rows)
