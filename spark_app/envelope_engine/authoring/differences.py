"""How a step's rows differ from the expected ones."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import zip_longest

from pyspark.sql import types as T

from envelope_engine.spec.formats.tree import as_text

Row = Sequence[str | None]
MAX_SHOWN = 20
# Sums of doubles differ in their last digits from run to run.
DIGITS = 12


@dataclass(frozen=True)
class Difference:
    """A row that is missing, one that is not expected, or one of each that look alike."""

    expected: Row | None
    found: Row | None
    differing: set[int]


def meaning(text: str | None, kind: T.DataType) -> object:
    """Equal for two spellings of one value, such as 2 and 2.0."""
    if text is None or isinstance(kind, T.StringType):
        return text
    with suppress(ValueError, ArithmeticError):
        if not isinstance(kind, T.AtomicType):
            return _nested(json.loads(text, parse_float=str), kind)
        if isinstance(kind, T.DoubleType | T.FloatType):
            return f"{float(text) + 0.0:.{DIGITS}g}"
        if isinstance(kind, T.NumericType) and Decimal(text).is_finite():
            return Decimal(text)
        if isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    return text.lower() if isinstance(kind, T.BooleanType) else text


def _nested(value: object, kind: T.DataType) -> object:
    """A field that is left out is null."""
    if isinstance(value, list) and isinstance(kind, T.ArrayType):
        return tuple(_nested(each, kind.elementType) for each in value)
    if isinstance(value, dict) and isinstance(kind, T.MapType):
        return frozenset((name, _nested(each, kind.valueType)) for name, each in value.items())
    if isinstance(value, dict) and isinstance(kind, T.StructType):
        kinds = {field.name.lower(): field.dataType for field in kind}
        known = ((name.lower(), each) for name, each in value.items() if each is not None)
        return frozenset((name, _nested(each, kinds.get(name, T.StringType()))) for name, each in known)
    text = None if value is None else str(as_text(value))
    return meaning(text, kind) if isinstance(kind, T.AtomicType) else text


def differences(
    expected: Sequence[Row], found: Sequence[Row], types: Sequence[T.DataType], ordered: bool
) -> list[Difference]:
    def meant(row: Row) -> tuple[object, ...]:
        return tuple(map(meaning, row, types))

    def compared(one: Row | None, other: Row | None) -> Difference:
        if one is None or other is None:
            return Difference(one, other, set(range(len(types))))
        return Difference(
            one, other, {n for n, (a, b) in enumerate(zip(meant(one), meant(other), strict=True)) if a != b}
        )

    def beyond(rows: Sequence[Row], others: Sequence[Row]) -> Iterator[Row]:
        left = Counter(map(meant, others))
        for row in rows:
            left[meant(row)] -= 1
            if left[meant(row)] < 0:
                yield row

    if ordered:
        return [each for pair in zip_longest(expected, found) if (each := compared(*pair)).differing]
    missing, spare, result = list(beyond(expected, found)), list(beyond(found, expected)), list[Difference]()
    for row in missing:
        candidates = (compared(row, other) for other in spare) if len(result) < MAX_SHOWN else ()
        nearest = min(candidates, key=lambda each: len(each.differing), default=None)
        if nearest and nearest.found and len(nearest.differing) < len(types):
            spare.remove(nearest.found)
            result.append(nearest)
        else:
            result.append(compared(row, None))
    return result + [compared(None, row) for row in spare]
