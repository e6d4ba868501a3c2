"""Checks, in DataQuality's shapes."""

import zlib
from datetime import date
from typing import Literal, Self

from pydantic import Field, model_validator

from envelope_engine.spec.options.base import Count, Model, Name, Number, Text, is_deferred, key
from envelope_engine.spec.options.values import known_encoding

RULES = {"GT": "GREATER_THAN", "LT": "LESS_THAN", "EQ": "EQUAL_TO"}
COMPARISONS = (*RULES.values(), "GREATER_THAN_OR_EQUAL", "LESS_THAN_OR_EQUAL", "NOT_EQUAL_TO")
TREND = ("window", "start_date")
# By subtype: its type, and the parameters that it requires and allows.
SUBTYPES: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(COMPARISONS, ("snapshot", (), ("threshold", "compare_metric"))),
    "BASIC_NUMERIC": ("snapshot", ("rule",), ("threshold", "compare_metric")),
    "DIFFER_BY_LT": ("snapshot", ("threshold", "compare_metric"), ()),
    **{f"AVERAGE_BOUND_{side}_CHECK": ("trend", ("threshold", "window"), TREND) for side in ("FULL", "UPPER", "LOWER")},
    "AVERAGE_BOUND_RANGE_CHECK": ("trend", ("upper", "lower", "window"), TREND),
    "USUAL": ("trend", (), ()),
    "TOP_N_RANK_CHECK": ("trend", ("threshold", "window", "top"), TREND),
    **dict.fromkeys(("COUNT_EQ_ZERO", "COUNT_NOT_EQ_ZERO"), ("sql", (), ())),
}
Subtype = Literal[
    "GREATER_THAN",
    "LESS_THAN",
    "EQUAL_TO",
    "GREATER_THAN_OR_EQUAL",
    "LESS_THAN_OR_EQUAL",
    "NOT_EQUAL_TO",
    "DIFFER_BY_LT",
    "BASIC_NUMERIC",
    "AVERAGE_BOUND_FULL_CHECK",
    "AVERAGE_BOUND_UPPER_CHECK",
    "AVERAGE_BOUND_LOWER_CHECK",
    "AVERAGE_BOUND_RANGE_CHECK",
    "TOP_N_RANK_CHECK",
    "USUAL",
    "COUNT_EQ_ZERO",
    "COUNT_NOT_EQ_ZERO",
]
BLOCKING = "On failure, publish no output and exit with status 3."


class CheckParams(Model):
    """What a check compares with."""

    threshold: Number | None = key(None, "The number to compare with, or the largest relative difference.", None)
    compare_metric: Name | None = key("compareMetric", "The metric to compare with.", None)
    rule: Literal["GT", "LT", "EQ"] | None = key("compRule", "BASIC_NUMERIC's comparison.", None)
    upper: Number | None = key("thresholdUpper", "The highest allowed change from the average, such as 0.2.", None)
    lower: Number | None = key("thresholdLower", "The lowest allowed change from it, such as -0.1.", None)
    window: Count | None = key("timewindow", "How many earlier records or days a trend looks at.", None)
    start_date: date | None = key("startDate", "The latest date that it looks at.", None)
    top: Count | None = key("targetNumber", "How many ranks to compare.", None, le=100)


class CheckConfig(Model):
    """What a check looks at."""

    metrics: list[Name] = key(None, "The metric, and the one to compare it with, if any.", [])
    params: CheckParams = Field(default_factory=CheckParams, description="What to compare with.")
    rule: Literal["record", "date"] | None = key(None, "Whether a trend's window counts records or days.", None)
    source: Name | None = key(None, "The step that a SQL check reads.", None)
    query: Name | None = key(None, "A SQL check's query, which gives one number.", None)


class Check(Model):
    """A condition on a metric or on a query."""

    written_id: Name | None = key("id", "The name in results and in `checkList`.", None, max_length=200)
    type: Literal["snapshot", "trend", "sql"] = key(None, "Whether it looks at this run, at history or at a query.")
    subtype: Subtype = key(None, "The condition.")
    name: Text = key(None, "For people.", "")
    description: Text = key(None, "For people. It appears in results and alerts.", "")
    unit: Text = key(None, "What follows the metric's value in messages, such as `late orders`.", "")
    blocking: bool = key(None, BLOCKING, False)
    config: CheckConfig = key(None, "The metrics and what they are compared with.")

    @property
    def id(self) -> str:
        config = self.config
        values = ",".join(str(value) for value in config.params.model_dump(exclude_none=True, warnings=False).values())
        query = f"{config.source}:{zlib.crc32(config.query.encode())}" if config.query else ""
        return self.written_id or f"{self.subtype}:{self.type}:{query or '+'.join(config.metrics) + ':' + values}"

    @property
    def comparison(self) -> str:
        return RULES.get(self.config.params.rule or "", self.subtype)

    @property
    def subjects(self) -> list[str]:
        names = [metric for metric in self.config.metrics if metric != self.config.params.compare_metric]
        top = self.config.params.top
        return [f"{names[0]}_{rank + 1}" for rank in range(top)] if names and isinstance(top, int) else names

    @property
    def metric_ids(self) -> list[str]:
        other = self.config.params.compare_metric
        return [*self.subjects, other] if other else self.subjects

    @model_validator(mode="after")
    def _config_fits_subtype(self) -> Self:
        if is_deferred(self.subtype) or is_deferred(self.type):
            return self
        config, params, why = self.config, self.config.params, f"with {self.subtype}"
        kind, required, optional = SUBTYPES[self.subtype]
        if self.type != kind:
            raise ValueError(f"{self.subtype} is a {kind} check, not {self.type}")
        own = {"snapshot": {"metrics"}, "trend": {"metrics", "rule"}, "sql": {"source", "query"}}[kind]
        own -= {"rule"} if self.subtype == "USUAL" else set()
        config.require(f"in 'config' {why}", *sorted(own))
        config.forbid(why, *sorted(config.model_fields_set - own - {"params"}))
        params.require(f"in 'config.params' {why}", *required)
        params.forbid(why, *sorted(params.model_fields_set - {*required, *optional}))
        if "compare_metric" in optional:
            params.exactly_one("threshold", "compare_metric")
        if kind != "sql" and len(set(config.metrics) - {params.compare_metric}) != 1:
            raise ValueError("'config.metrics' must name one metric besides 'compareMetric'")
        return self


class LoadCheck(Model):
    """A condition on a step's files or columns, which needs no rows."""

    id: Name = key(None, "The name in results and in `checkList`.", max_length=200)
    type: Literal["EXIST", "ENCODING", "FILE_TYPE", "EXACT_COLUMN_NUM", "MIN_COLUMN_NUM"] = key(None, "The condition.")
    source: Name = key(None, "The step.")
    option: Text = key(None, "What is expected: true or false, an encoding, a format or a number.")
    blocking: bool = key(None, BLOCKING, False)

    @property
    def is_about_files(self) -> bool:
        return not self.type.endswith("_NUM")

    @model_validator(mode="after")
    def _option_fits_type(self) -> Self:
        allowed = {"EXIST": ("true", "false"), "FILE_TYPE": ("avro", "csv", "json", "orc", "parquet", "text")}
        if is_deferred([self.type, self.option]):
            return self
        if self.option.lower() not in allowed.get(self.type, [self.option.lower()]):
            raise ValueError(f"the 'option' of {self.type} is one of {', '.join(allowed[self.type])}")
        if self.type == "ENCODING":
            known_encoding(self.option)
        if not self.is_about_files and not self.option.isdecimal():
            raise ValueError(f"the 'option' of {self.type} is a number of columns")
        return self
