"""JSON that Spark would read under a schema without complaint, and wrongly."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from pyspark.sql import types as T

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.connectors.filesystem.json_keys import suspects
from envelope_engine.core.errors import RunError
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.session import Session
from envelope_engine.transforms.translators.json_fit import WRAPPED_BYTE


def refuse_wrappers(session: Session, path: Location, schema: T.StructType, is_document: bool) -> None:
    """Such as `{"data": [...]}`, which would be one row of nulls. The first object that fits settles it."""
    names, first = {name.lower() for name in schema.names}, None
    for record in _objects(session, path, is_document):
        own = names.intersection(map(str.lower, record))
        inner = (
            key
            for key, value in record.items()
            if key.lower() not in names and isinstance(value, list) and value and isinstance(value[0], dict)
            if len(names.intersection(map(str.lower, value[0])) - own) > len(own)
        )
        if wrapper := next(inner, None):
            raise RunError(
                f"{path}: the schema's fields are in the objects of the array '{wrapper}', not at the top; "
                f"read the file without a schema, and use inline({wrapper}) in a sql step"
            )
        if own:
            return
        first = first or record
    if first:
        raise RunError(f"{path} has none of the schema's fields; its objects have {', '.join(list(first)[:10])}")


def _objects(session: Session, path: Location, is_document: bool) -> Iterator[dict[str, Any]]:
    with text_files.reading(path):
        lines = text_lines.lines(session, path, errors="replace")
        for text in ["".join(lines)] if is_document else lines:
            value = None
            with suppress(ValueError, RecursionError):  # What is not JSON is reported elsewhere.
                value = json.loads(text)
            yield from (each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict))


def refuse_altered_numbers(
    session: Session, paths: Sequence[Location], schema: T.StructType, are_documents: bool, may_round: bool
) -> None:
    patterns = sorted(set(_altered_numbers(schema, None, may_round)))
    for path, values in suspects(session, paths, patterns, are_documents) if patterns else ():
        for name, number, kind in _numbers_at_risk(values, schema, ""):
            if not isinstance(kind, T.DecimalType):
                raise RunError(f"{path}: {number} in the field '{name}' does not fit the type tinyint; choose short")
            if may_round:
                continue
            with suppress(InvalidOperation):
                _, digits, exponent = Decimal(str(number)).as_tuple()
                if isinstance(exponent, int) and exponent + kind.scale < 0 and any(digits[exponent + kind.scale :]):
                    raise RunError(
                        f"{path}: {number} in the field '{name}' does not fit the type {kind.simpleString()}; "
                        "choose a type with more decimals, and round in a sql step"
                    )


def _altered_numbers(kind: T.DataType, key: str | None, may_round: bool) -> Iterator[str]:
    """Patterns for text that may hold a number that Spark would round or wrap. Only that text is parsed."""
    start = rf'(?i)"{key}"\s*:\s*"?-?' if key and key.isascii() and key.isidentifier() else ""
    if isinstance(kind, T.StructType):
        for field in kind:
            yield from _altered_numbers(field.dataType, field.name, may_round)
    elif isinstance(kind, T.ArrayType | T.MapType):
        inner = kind.elementType if isinstance(kind, T.ArrayType) else kind.valueType
        yield from _altered_numbers(inner, None, may_round)
    elif isinstance(kind, T.ByteType):
        yield f"{start}(?:{WRAPPED_BYTE})"
    elif isinstance(kind, T.DecimalType) and not may_round:
        yield rf"{start}[0-9]+(?:\.[0-9]{{{kind.scale},}}[1-9]|[.0-9]*[eE])"


def _numbers_at_risk(value: Any, kind: T.DataType, name: str) -> Iterator[tuple[str, Any, T.DataType]]:
    if isinstance(value, list):
        for each in value:
            yield from _numbers_at_risk(each, kind.elementType if isinstance(kind, T.ArrayType) else kind, name)
    elif isinstance(value, dict) and isinstance(kind, T.MapType):
        yield from _numbers_at_risk(list(value.values()), kind.valueType, name)
    elif isinstance(value, dict) and isinstance(kind, T.StructType):
        for field in kind:
            yield from _numbers_at_risk(value.get(field.name), field.dataType, field.name)
    elif (isinstance(kind, T.DecimalType) and isinstance(value, Decimal | str)) or (
        kind == T.ByteType() and isinstance(value, int) and 127 < value < 256
    ):
        yield name, value, kind
