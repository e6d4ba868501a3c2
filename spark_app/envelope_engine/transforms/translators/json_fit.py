"""Messages that Spark's `from_json` would read without complaint, and wrongly."""

import re
from collections.abc import Iterable, Iterator, Mapping

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F


def misreading(message: Column, fields: Column, schema: T.StructType, options: Mapping[str, str]) -> Column:
    """The cause, or null, given the `fields` that were read. Only a suspect message is parsed again."""
    names = {name: re.escape(name) for name in dict.fromkeys(field_names(schema))}
    causes = [
        F.when(
            message.rlike(_in_another_case([name])) & ~message.rlike(rf'"{pattern}"\s*:'),
            f"the key of the field '{name}' is in another letter case",
        )
        for name, pattern in names.items()
        if _cases_of(name) != pattern
    ]
    is_flat = not any(isinstance(field.dataType, T.StructType | T.ArrayType | T.MapType) for field in schema)
    has_null = F.greatest(F.lit(False), *(fields[name].isNull() for name in schema.names))
    cause = F.when(
        (has_null if is_flat else F.lit(True)) & message.rlike(_in_another_case(names)),
        F.coalesce(*causes, F.lit(None).cast("string")),
    )
    if not (scales := [kind.scale for kind in _types(schema) if isinstance(kind, T.DecimalType)]):
        return cause
    finer = _with_all_decimals(schema)
    assert isinstance(finer, T.StructType)
    as_read, as_written = F.from_json(message, schema, options).cast(finer), F.from_json(message, finer, options)
    is_rounded = message.rlike(rf"\.[0-9]{{{min(scales)},}}[1-9]|[0-9][eE]-") & (
        F.to_json(as_read) != F.to_json(as_written)
    )
    return F.coalesce(cause, F.when(is_rounded, "a number has more decimals than its field's type"))


def _cases_of(text: str) -> str:
    return "".join(f"[{each}{each.swapcase()}]" if _has_cases(each) else re.escape(each) for each in text)


def _has_cases(letter: str) -> bool:
    return letter != letter.swapcase() and len(letter.swapcase()) == 1


def _in_another_case(names: Iterable[str]) -> str:
    """A pattern for a key that is one of the names but for the case of some letter."""

    def differing(name: str) -> str | None:
        pattern = None
        for at, letter in reversed(list(enumerate(name))):
            here = letter.swapcase() + _cases_of(name[at + 1 :]) if _has_cases(letter) else None
            later = pattern and re.escape(letter) + pattern
            pattern = f"(?:{here}|{later})" if here and later else here or later
        return pattern

    # No JSON holds a bare line break in a key.
    keys = "|".join(filter(None, map(differing, names))) or r"\n"
    return rf'"(?:{keys})"\s*:'


def _types(kind: T.DataType) -> Iterator[T.DataType]:
    yield kind
    if isinstance(kind, T.StructType):
        for field in kind:
            yield from _types(field.dataType)
    elif isinstance(kind, T.ArrayType | T.MapType):
        yield from _types(kind.elementType if isinstance(kind, T.ArrayType) else kind.valueType)


def field_names(schema: T.StructType) -> Iterator[str]:
    """At any depth."""
    return (name for kind in _types(schema) if isinstance(kind, T.StructType) for name in kind.names)


def _with_all_decimals(kind: T.DataType) -> T.DataType:
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, _with_all_decimals(field.dataType)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_with_all_decimals(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(kind.keyType, _with_all_decimals(kind.valueType))
    return T.DecimalType(38, 38 - kind.precision + kind.scale) if isinstance(kind, T.DecimalType) else kind
