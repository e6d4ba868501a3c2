"""Reading Parquet. The footers give Spark's types, and DuckDB only decodes the values."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.file_access import FieldIds
from envelope_engine.runtime.native.damage import Chunk, check_decimal_types, check_parquet, chunks_of, rows_in
from envelope_engine.runtime.native.database import Database, QueryFailed
from envelope_engine.runtime.native.files import FILE, listed, naming_files
from envelope_engine.runtime.native.sql.casts import FARTHEST_MICROS, timestamp_at
from envelope_engine.runtime.native.sql.rules import plain_cast, unless
from envelope_engine.runtime.native.sql.tables import Relation, projection, schema_of
from envelope_engine.runtime.native.types import (
    BINARY,
    BOOLEAN,
    BYTE,
    DATE,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    MAX_PRECISION,
    NULL,
    SHORT,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    check_schema,
    nullable,
)

# By physical and logical type.
TYPES: dict[tuple[str, str], T.DataType] = {
    ("BOOLEAN", "None"): BOOLEAN,
    ("DOUBLE", "None"): DOUBLE,
    ("FLOAT", "None"): FLOAT,
    ("BYTE_ARRAY", "None"): BINARY,
    ("BYTE_ARRAY", "String"): STRING,
    ("INT32", "None"): INT,
    ("INT64", "None"): LONG,
    ("INT32", "Int(bitWidth=8, isSigned=true)"): BYTE,
    ("INT32", "Int(bitWidth=16, isSigned=true)"): SHORT,
    ("INT32", "Int(bitWidth=32, isSigned=true)"): INT,
    ("INT64", "Int(bitWidth=64, isSigned=true)"): LONG,
    ("INT32", "Date"): DATE,
    ("INT96", "None"): TIMESTAMP,
}
STANDARD_LIST = re.compile(r"\.(?:list\.(?:element|item)|key_value\.(?:key|value))(?=\.|$)")
SPARK = b"org.apache.spark."
# No column's name starts with it.
DROPPED = "\0"
MICROS_A_DAY = 86_400 * 10**6
Columns = tuple[tuple[str, T.DataType], ...]
Groups = dict[Columns, dict[Location, Sequence[Chunk]]]


def read(database: Database, paths: Sequence[Location], names_files: bool) -> Relation:
    """With the columns of all files, as Spark merges them: in the order of the files' names."""
    groups, kinds = _by_columns(database, paths), dict[str, T.DataType]()
    for columns in sorted(groups, key=lambda columns: min(map(str, groups[columns]))):
        if any(kinds.setdefault(name, kind) != kind for name, kind in columns):
            raise NeedsSpark("Parquet files whose columns differ in type")
    return _union(database, groups, schema_of(kinds, kinds.values()), names_files)


def read_table(database: Database, paths: Sequence[Location], declared: T.StructType, names_files: bool) -> Relation:
    """With `names_files`, a last column has the `address` of each row's file."""
    return _union(database, _by_columns(database, paths), declared, names_files)


def read_by_field_id(database: Database, paths: Sequence[Location], declared: T.StructType, ids: FieldIds) -> Relation:
    """A file may have a column under an earlier name, and columns that were dropped."""
    by_id = {number: name for name, (number, _) in ids.items()}

    def names_in(footer: Any) -> dict[str, str]:
        own = _field_ids(footer.schema.to_arrow_schema())
        if any(found[0] < 0 or (found[0] in by_id and found != ids[by_id[found[0]]]) for found in own.values()):
            raise NeedsSpark("a table whose nested fields have changed, or with files that have no field ids")
        return {name: by_id.get(number, f"{DROPPED}{number}") for name, (number, _) in own.items()}

    return _union(database, _by_columns(database, paths, names_in), declared, names_files=False)


def _field_ids(fields: Iterable[Any]) -> FieldIds:
    def within(kind: Any) -> Iterable[Any]:
        if pa.types.is_map(kind):
            return kind.key_field, kind.item_field
        return map(kind.field, range(kind.num_fields))

    return {
        field.name: (int((field.metadata or {}).get(b"PARQUET:field_id", -1)), _field_ids(within(field.type)))
        for field in fields
    }


def _union(database: Database, groups: Groups, wanted: T.StructType, names_files: bool) -> Relation:
    check_schema(wanted)
    kinds = {field.name: field.dataType for field in wanted}
    parts = []
    for columns, files in groups.items():
        for name, kind in (each for each in columns if not each[0].startswith(DROPPED)):
            if nullable(kinds.get(name, NULL)) != kind or len(dict(columns)) < len(columns):
                raise NeedsSpark(f"a data file whose column '{name}' differs from the table's")
        parts.append(_select(database, files, columns, wanted, names_files))
    kinds |= {FILE: STRING} if names_files else {}
    no_rows = f"SELECT {', '.join(projection(plain_cast('NULL', kind).sql for kind in kinds.values()))} WHERE false"
    count = sum(rows_in(chunks) for files in groups.values() for chunks in files.values())
    return Relation(" UNION ALL ".join(parts) or no_rows, schema_of(kinds, kinds.values()), most_rows=count)


def _by_columns(
    database: Database, paths: Sequence[Location], names_in: Callable[[Any], Mapping[str, str]] = lambda footer: {}
) -> Groups:
    try:
        footers = dict(zip(paths, in_parallel(lambda path: path.parquet_footer(), paths), strict=True))
        columns = {path: _columns_of(footer) for path, footer in footers.items()}
        check_parquet(footers, chunks := chunks_of(database, paths))
        check_decimal_types(database, footers)
    except (pa.ArrowException, OSError, UnicodeError, QueryFailed):
        raise NeedsSpark("a file that does not look like Parquet") from None
    found: Groups = defaultdict(dict)
    for path in paths:
        names = names_in(footers[path])
        own = tuple((names.get(name, name), kind) for name, kind in columns[path])
        found[own][path] = [each._replace(column=names.get(each.column, each.column)) for each in chunks[path]]
    return found


def _columns_of(footer: Any) -> Columns:
    notes, stored = footer.metadata or {}, list(footer.schema)
    leaves = iter(stored)
    columns = tuple((field.name, _nested_type(field.type, leaves)) for field in footer.schema.to_arrow_schema())
    has_int96 = any(column.physical_type == "INT96" for column in stored)
    is_old = notes.get(SPARK + b"version", b"4") < (b"3.1" if has_int96 else b"3")
    if is_old or SPARK + b"legacyDateTime" in notes or (has_int96 and SPARK + b"legacyINT96" in notes):
        raise NeedsSpark("Parquet in the calendar of Spark 2")
    if (noted := notes.get(SPARK + b"sql.parquet.row.metadata")) and not _spark_agrees(noted, columns):
        raise NeedsSpark("Parquet whose footer gives Spark other types than its columns have")
    return columns


def _nested_type(kind: Any, leaves: Iterator[Any], lists: int = 0) -> T.DataType:
    """Arrow tells how the leaves nest. Readers differ on lists and maps in the layouts from before the standard one."""
    if pa.types.is_struct(kind):
        return T.StructType([T.StructField(field.name, _nested_type(field.type, leaves, lists)) for field in kind])
    if pa.types.is_map(kind):
        return T.MapType(*(_nested_type(each, leaves, lists + 1) for each in (kind.key_type, kind.item_type)))  # type: ignore[arg-type]
    if pa.types.is_nested(kind):
        return T.ArrayType(_nested_type(kind.value_type, leaves, lists + 1))
    leaf = next(leaves)
    if not leaf.max_repetition_level == lists == len(STANDARD_LIST.findall(leaf.path)):
        raise NeedsSpark(f"the nested Parquet column '{leaf.path.partition('.')[0]}'")
    return _type_of(leaf)


def _type_of(column: Any) -> T.DataType:
    logical = json.loads(column.logical_type.to_json())
    if logical["Type"] == "Decimal" and column.precision <= MAX_PRECISION:
        return T.DecimalType(column.precision, column.scale)
    if logical["Type"] == "Timestamp" and logical["timeUnit"] != "nanoseconds":
        return TIMESTAMP if logical["isAdjustedToUTC"] else TIMESTAMP_NTZ
    if kind := TYPES.get((column.physical_type, str(column.logical_type))):
        return kind
    described = column.physical_type if logical["Type"] == "None" else logical["Type"]
    raise NeedsSpark(f"the Parquet column '{column.name}' of type {described.lower()}")


def _spark_agrees(noted: bytes, columns: Columns) -> bool:
    """Spark reads a file that it wrote by this note, which alone tells of a collation or an interval."""
    try:
        if re.search(rb'"__\w+":|"udt"', noted):  # Reading a user's own type would import its module.
            return False
        noted_type = T.StructType.fromJson(json.loads(noted))
        return [(f.name, nullable(f.dataType)) for f in noted_type] == list(columns)
    except (ValueError, KeyError, TypeError):
        return False


def _select(
    database: Database,
    files: Mapping[Location, Sequence[Chunk]],
    columns: Columns,
    wanted: T.StructType,
    names_files: bool,
) -> str:
    positions = {name: index for index, (name, _) in enumerate(columns)}
    values = [
        _value(
            positions[field.name],
            field.dataType,
            (chunk for own in files.values() for chunk in own if chunk.column == field.name),
        )
        if field.name in positions
        else plain_cast("NULL", field.dataType).sql
        for field in wanted
    ]
    names = [f"p{index}" for index in range(len(columns) + names_files)]
    values += [f"p.{names[-1]}"] * names_files
    # A writer leaves NaN out of a column's bounds.
    options = f"can_have_nan = true, {naming_files(names_files)}"
    source = f"read_parquet({listed(database, list(files))}, {options}) AS p({', '.join(names)})"
    return f"SELECT {', '.join(projection(values))} FROM {source}"


def _value(position: int, kind: T.DataType, chunks: Iterable[Chunk]) -> str:
    stored = f"p.p{position}"
    if kind in (TIMESTAMP, TIMESTAMP_NTZ):
        # epoch_us gives null for infinity.
        micros = f"CASE WHEN isinf({stored}) THEN {FARTHEST_MICROS + 1} ELSE epoch_us({stored}) END"
        return timestamp_at(micros)
    days = FARTHEST_MICROS // MICROS_A_DAY
    if kind == DATE and not all(map(_has_near_dates, chunks)):
        is_far = f"{stored} NOT BETWEEN DATE '1970-01-01' - {days} AND DATE '1970-01-01' + {days}"
        return unless(is_far, "so distant a date", stored, DATE)
    return plain_cast(stored, kind).sql


def _has_near_dates(chunk: Chunk) -> bool:
    """If all dates are near, none needs a check, which would keep a filter from skipping row groups."""
    return all(re.fullmatch(r"[0-9]{4}-[0-9-]+", bound or "") for bound in (chunk.least, chunk.most))
