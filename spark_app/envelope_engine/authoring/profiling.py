"""Measuring a data set, and proposing the metrics and checks that it passes today."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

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


def proposal(found: Profile) -> Tree:
    """A `quality` section. Only the check for rows blocks: the others are guesses, for a person to review."""
    metrics = [_metric("rows", "ROW_COUNT", found.step, None)]
    checks = [_check("has_rows", "GREATER_THAN", "rows", 0) | {"blocking": True}]
    keys = [each.name for each in found.columns if _is_key(each, found.rows)][:1]
    stems: set[str] = set()
    for index, each in enumerate(found.columns):
        stem = re.sub(r"\W+", "_", each.name.lower()).strip("_")[:100] or "column"
        stem += f"_{index}" * (stem in stems)
        stems.add(stem)
        for suffix, name, verdict, comparison, threshold in _conditions(each, found.rows):
            config: Tree = {"params": {"domain": each.domain}} if name == "STRING_OUT_DOMAIN" else {}
            config |= {"keyFields": keys} if keys and not name.endswith("_NUMBER") else {}
            metrics.append(_metric(f"{stem}_{suffix}", name, found.step, each.name, **config))
            checks.append(_check(f"{stem}_{verdict}", comparison, f"{stem}_{suffix}", threshold))
    return {"metrics": metrics, "checks": checks}


def _is_key(each: ColumnProfile, rows: int) -> bool:
    return each.values.get("DUPLICATE_VALUES") == 0 and rows >= MIN_ROWS_FOR_A_KEY


def _conditions(each: ColumnProfile, rows: int) -> Iterator[tuple[str, str, str, str, float]]:
    """The metric's suffix and name, then the check's suffix, comparison and threshold."""
    nulls = each.values["NULL_VALUES"]
    if not rows or nulls is None:
        return
    if not nulls:
        yield "nulls", "NULL_VALUES", "is_filled", "EQUAL_TO", 0
    elif nulls < rows / 2:
        yield (
            "completeness",
            "COMPLETENESS",
            "is_mostly_filled",
            "GREATER_THAN",
            math.floor(90 - 100 * nulls / rows) / 100,
        )
    if each.domain:
        yield "unknown", "STRING_OUT_DOMAIN", "is_known", "EQUAL_TO", 0
    least, most = each.values.get("MIN_NUMBER"), each.values.get("MAX_NUMBER")
    if _is_key(each, rows):
        yield "repeats", "DUPLICATE_VALUES", "is_unique", "EQUAL_TO", 0
    elif least is not None and most is not None:
        if least > 0:
            yield "min", "MIN_NUMBER", "is_positive", "GREATER_THAN", 0
        elif least == 0:
            yield "min", "MIN_NUMBER", "is_not_negative", "GREATER_THAN", -1e-9
        if 0 < most < 1e15:
            yield "max", "MAX_NUMBER", "is_plausible", "LESS_THAN", 10 ** math.ceil(math.log10(2 * most))


def _check(identifier: str, comparison: str, metric: str, threshold: float) -> Tree:
    config = {"metrics": [metric], "params": {"threshold": threshold}}
    return {"id": identifier, "type": "snapshot", "subtype": comparison, "config": config}
