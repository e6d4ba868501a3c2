"""Measuring a data set, and proposing the metrics and checks that it passes today."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.quoting import quoted
from envelope_engine.quality.measuring import measure
from envelope_engine.quality.metrics.scan import MetricSettings
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.metrics import Metric

# A column of so few values, each so often on average, is taken for a fixed list.
MAX_DOMAIN, ROWS_A_VALUE = 12, 5
# In fewer rows, values differ by chance.
MIN_ROWS_FOR_A_KEY = 20
MAX_COLUMNS = 250


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    type: T.DataType
    # By metric's name.
    values: Mapping[str, float | None]
    domain: list[str] | None = None


@dataclass(frozen=True)
class Profile:
    step: str
    rows: int
    columns: list[ColumnProfile]


def profile(context: Context, step: str, rows: DataFrame) -> Profile:
    fields = [field for field in rows.schema if isinstance(field.dataType, T.AtomicType)][:MAX_COLUMNS]
    asked = [(None, "ROW_COUNT"), *((field.name, name) for field in fields for name in _worth_measuring(field))]
    metrics = [Metric.read(_metric(str(n), name, step, field)) for n, (field, name) in enumerate(asked)]
    measured = measure(context, rows, metrics, MetricSettings())
    values: dict[str | None, dict[str, float | None]] = {}
    for n, (field_name, name) in enumerate(asked):
        values.setdefault(field_name, {})[name] = measured[str(n)].value
    count, columns = int(values[None]["ROW_COUNT"] or 0), []
    for field in fields:
        own, domain = values[field.name], None
        distinct, filled = own["APPROXIMATE_DISTINCT_VALUES"] or 0, count - (own["NULL_VALUES"] or 0)
        if field.dataType == T.StringType() and 0 < distinct <= min(MAX_DOMAIN, filled / ROWS_A_VALUE):
            present = rows.select(column(field.name)).where(column(field.name).isNotNull())
            domain = sorted(value for [value] in present.distinct().collect())
        elif isinstance(field.dataType, T.StringType | T.IntegralType) and distinct > 0.95 * count and filled == count:
            repeated = Metric.read(_metric("repeated", "DUPLICATE_VALUES", step, field.name))
            own["DUPLICATE_VALUES"] = measure(context, rows, [repeated], MetricSettings())["repeated"].value
        columns.append(ColumnProfile(field.name, field.dataType, own, domain))
    return Profile(step, count, columns)


def _worth_measuring(field: T.StructField) -> list[str]:
    numbers = ["MIN_NUMBER", "MAX_NUMBER"] if isinstance(field.dataType, T.NumericType) else []
    return ["NULL_VALUES", "APPROXIMATE_DISTINCT_VALUES", *numbers]


def _metric(identifier: str, name: str, step: str, field: str | None, **config: object) -> Tree:
    return {"id": identifier, "name": name, "config": {"file": step} | ({"columns": [field]} if field else {}) | config}


def proposal(found: Profile) -> list[Tree]:
    """A step's `checks`. Only the one for rows blocks: the others are guesses, for a person to review."""
    filled = [each.name for each in found.columns if found.rows and each.values["NULL_VALUES"] == 0]
    guesses: list[Tree] = [{"unique": [each.name]} for each in found.columns if _is_key(each, found.rows)]
    guesses += [{"not_null": filled}] if filled else []
    guesses += [{"accepted": {each.name: each.domain}} for each in found.columns if each.domain]
    guesses += [{"every_row": bounds} for each in found.columns if (bounds := _bounds(each, found.rows))]
    return [{"rows": {"min": 1}}, *(guess | {"blocking": False} for guess in guesses)]


def _is_key(each: ColumnProfile, rows: int) -> bool:
    return each.values.get("DUPLICATE_VALUES") == 0 and rows >= MIN_ROWS_FOR_A_KEY


def _bounds(each: ColumnProfile, rows: int) -> str | None:
    least, most = each.values.get("MIN_NUMBER"), each.values.get("MAX_NUMBER")
    if least is None or most is None or _is_key(each, rows):
        return None
    name = each.name if re.fullmatch(r"[a-z]+(?:_[a-z0-9]+)+", each.name, re.IGNORECASE) else quoted(each.name)
    bounds = [f"{name} {'>' if least else '>='} 0"] * (least >= 0)
    bounds += [f"{name} < {10 ** math.ceil(math.log10(2 * most))}"] if 0 < most < 1e15 else []
    return f"{name} IS NULL OR " * bool(each.values["NULL_VALUES"]) + " AND ".join(bounds) if bounds else None
