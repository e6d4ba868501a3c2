"""Messages that Spark's `from_json` would read without complaint, and wrongly."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F

# Spark reads 128 to 255 as a negative tinyint.
WRAPPED_BYTE = "12[89]|1[3-9][0-9]|2[0-5][0-9]"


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

    def changes_with(wider: Callable[[T.DataType], T.DataType]) -> Column:
        other = _with_leaves(schema, wider)
        assert isinstance(other, T.StructType)
        as_read, as_written = F.from_json(message, schema, options).cast(other), F.from_json(message, other, options)
        return F.to_json(as_read) != F.to_json(as_written)

    if scales := [kind.scale for kind in _types(schema) if isinstance(kind, T.DecimalType)]:
        is_rounded = message.rlike(rf"\.[0-9]{{{min(scales)},}}[1-9]|[0-9][eE]-") & changes_with(_with_all_decimals)
        cause = F.coalesce(cause, F.when(is_rounded, "a number has more decimals than its field's type"))
    if T.ByteType() in _types(schema):
        is_wrapped = message.rlike(WRAPPED_BYTE) & changes_with(lambda k: T.ShortType() if k == T.ByteType() else k)
        cause = F.coalesce(cause, F.when(is_wrapped, "a number is too large for the type tinyint"))
    return cause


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


def _with_leaves(kind: T.DataType, change: Callable[[T.DataType], T.DataType]) -> T.DataType:
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(field.name, _with_leaves(field.dataType, change)) for field in kind])
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_with_leaves(kind.elementType, change))
    return (
        T.MapType(kind.keyType, _with_leaves(kind.valueType, change)) if isinstance(kind, T.MapType) else change(kind)
    )


def _with_all_decimals(kind: T.DataType) -> T.DataType:
    return T.DecimalType(38, 38 - kind.precision + kind.scale) if isinstance(kind, T.DecimalType) else kind
