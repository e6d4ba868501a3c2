"""Folders named `column=value`, as Spark writes and reads them."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from urllib.parse import unquote

from pyspark.sql import types as T

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.spellings import NULL_PARTITION
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.native.sql.rules import plain_cast
from envelope_engine.runtime.native.sql.tables import Relation, projection
from envelope_engine.runtime.native.types import BOOLEAN, DATE, INT, INTEGERS, LONG, STRING

WRITTEN_TYPES = (STRING, DATE, BOOLEAN, *INTEGERS)
ESCAPED = re.compile(r"""[\x01-\x1f"#%'*/:=?\\\x7f{\[\]^]""")
# Whatever else Spark tries a value as, it is none of them.
SURELY_TEXT = re.compile(r"(?!NaN|Infinity)[A-Za-z_].*|[0-9]{4}-(?:[0-9]{2}|[QW][0-9]+)", re.DOTALL)


def folder_name(column: str, value: str) -> str:
    return "=".join(ESCAPED.sub(lambda letter: f"%{ord(letter[0]):02X}", each) for each in (column, value))


def columns_of(files: FileSet, declared: T.StructType | None) -> list[T.StructField]:
    """With the types that a schema declares, or that Spark infers."""
    depths = {
        tuple(each.partition("=")[0] for each in path.within(files.base).split("/")[:-1])
        for path in files.paths
        if files.base
    }
    if files.partitions and depths != {tuple(files.partitions)}:
        raise NeedsSpark("partitions that differ in their columns")
    fields = []
    for name, written in files.partitions.items():
        # Spark takes each escape for a letter, and not for a byte of one.
        if "%" in name or any(not value or re.search("%(?![0-7][0-9A-Fa-f])", value) for value in written):
            raise NeedsSpark(f"so unusual a value of the partition column '{name}'")
        values = {unquote(value) for value in written} - {NULL_PARTITION}
        kind = declared[name].dataType if declared and name in declared.names else _inferred(name, values)
        if not _all_fit(values, kind):
            raise NeedsSpark(f"the partition column '{name}' as {kind.simpleString()}")
        fields.append(T.StructField(name, kind))
    return fields


def _inferred(name: str, values: Collection[str]) -> T.DataType:
    if any(re.match("0[0-9]", value) or SURELY_TEXT.fullmatch(value) for value in values):
        return STRING
    for kind in (INT, LONG, DATE) if values else ():
        if _all_fit(values, kind):
            return kind
    raise NeedsSpark(f"the type of the partition column '{name}'")


def _all_fit(values: Iterable[str], kind: T.DataType) -> bool:
    with suppress(ValueError):
        if kind in INTEGERS:
            bits = 8 << INTEGERS.index(kind)
            return all(re.fullmatch("-?[0-9]+", value) and abs(int(value)) < 2 ** (bits - 1) for value in values)
        if kind == DATE:
            return all(date.fromisoformat(value).isoformat() == value for value in values)
    return kind == STRING or (kind == BOOLEAN and set(values) <= {"true", "false"})


def with_columns(table: Relation, fields: Sequence[T.StructField]) -> Relation:
    """In place of its last column, which has each row's file. DuckDB skips the files that a filter rules out."""
    *values, file = (value.sql for value in table.values("r"))
    for depth, field in enumerate(fields, -1 - len(fields)):
        text = f"url_decode(substring(split_part({file}, '/', {depth}), {len(field.name) + 2}))"
        values.append(plain_cast(f"nullif({text}, '{NULL_PARTITION}')", field.dataType).sql)
    text = f"SELECT {', '.join(projection(values))} FROM ({table.text}) AS r"
    return replace(table, text=text, schema=T.StructType([*table.schema.fields[:-1], *fields]))
