"""Comparing times and sequences that have several parts."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_, or_

from pyspark.sql import Column

from envelope_engine.runtime.expressions import F


def everything(conditions: Iterable[Column]) -> Column:
    return reduce(and_, conditions, F.lit(True))


def anything(conditions: Iterable[Column]) -> Column:
    return reduce(or_, conditions, F.lit(False))


def same_instant(one: Sequence[Column], other: Sequence[Column]) -> Column:
    """False, not null, where one is missing."""
    return everything(a.eqNullSafe(b) for a, b in zip(one, other, strict=True))


def earlier(one: Sequence[Column], other: Sequence[Column]) -> Column:
    """Null where a part is."""
    before = one[0] < other[0]
    return before | ((one[0] == other[0]) & earlier(one[1:], other[1:])) if one[1:] else before


def sorts_before(one: Sequence[Column], other: Sequence[Column]) -> Column:
    """Never null, since null comes first."""
    if not one:
        return F.lit(False)
    before = F.coalesce(one[0] < other[0], one[0].isNull() & other[0].isNotNull())
    return before | (one[0].eqNullSafe(other[0]) & sorts_before(one[1:], other[1:]))
