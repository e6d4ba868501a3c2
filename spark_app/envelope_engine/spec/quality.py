"""Metrics and checks, in DataQuality's shapes."""

from collections import Counter
from typing import Literal, Self

from pydantic import model_validator

from envelope_engine.spec.errors import suggest
from envelope_engine.spec.limits import MAX_CHECKS, MAX_METRICS
from envelope_engine.spec.model import Model, Name, Names, Number, Text, is_deferred, key

MetricName = Literal["ROW_COUNT", "NULL_VALUES", "AVG_NUMBER"]


class MetricConfig(Model):
    """What a metric measures."""

    file: Name = key(None, "The step.")
    columns: list[Name] = key(None, "The column, for a column metric.", [])


class Metric(Model):
    """One number measured on a step."""

    id: Name = key(None, "The name that checks use.", max_length=200)
    name: MetricName = key(None, "What to measure.")
    type: Literal["FILE", "COLUMN"] | None = key(None, "Follows from the name, so it may be left out.", None)
    description: Text = key(None, "For people.", "")
    config: MetricConfig = key(None, "The step and columns.")

    @model_validator(mode="after")
    def _columns_fit(self) -> Self:
        wanted, kind = (0, "FILE") if self.name == "ROW_COUNT" else (1, "COLUMN")
        if is_deferred(self.name):
            return self
        if len(self.config.columns) != wanted:
            raise ValueError(f"{self.name} takes {wanted} of 'config.columns', not {len(self.config.columns)}")
        if self.type not in (None, kind):
            raise ValueError(f"{self.name} is a {kind} metric, not {self.type}")
        return self


class CheckParams(Model):
    """What a check compares with."""

    threshold: Number | None = key(None, "The number to compare with, or the largest relative difference.", None)
    compare_metric: Name | None = key("compareMetric", "The metric to compare with.", None)


class CheckConfig(Model):
    """What a check looks at."""

    metrics: Names = key(None, "The metric, and the one to compare it with, if any.")
    params: CheckParams = key(None, "What to compare with.")


class Check(Model):
    """A condition on a metric."""

    written_id: Name | None = key("id", "The name in results and in `checkList`.", None, max_length=200)
    type: Literal["snapshot"] = key(None, "A snapshot check looks at this run alone.")
    subtype: Literal["GREATER_THAN", "LESS_THAN", "EQUAL_TO", "DIFFER_BY_LT"] = key(None, "The comparison.")
    name: Text = key(None, "For people.", "")
    description: Text = key(None, "For people. It appears in results and alerts.", "")
    blocking: bool = key(None, "On failure, publish no output and exit with status 3.", False)
    config: CheckConfig = key(None, "The metrics and what they are compared with.")

    @property
    def id(self) -> str:
        params = self.config.params
        values = ",".join(str(value) for value in (params.threshold, params.compare_metric) if value is not None)
        return self.written_id or f"{self.subtype}:{self.type}:{'+'.join(self.config.metrics)}:{values}"

    @property
    def subjects(self) -> list[str]:
        return [metric for metric in self.config.metrics if metric != self.config.params.compare_metric]

    @property
    def metric_ids(self) -> list[str]:
        other = self.config.params.compare_metric
        return [*self.subjects, other] if other else self.subjects

    @model_validator(mode="after")
    def _comparison_is_complete(self) -> Self:
        if self.subtype == "DIFFER_BY_LT":
            self.config.params.require("by DIFFER_BY_LT", "threshold", "compare_metric")
        elif not is_deferred(self.subtype):
            self.config.params.exactly_one("threshold", "compare_metric")
        if len(self.subjects) != 1:
            raise ValueError("'config.metrics' must name one metric besides 'compareMetric'")
        return self


class Quality(Model):
    """Metrics and the checks on them."""

    metrics: list[Metric] = key(None, "Numbers to measure on steps.", [], max_length=MAX_METRICS)
    checks: list[Check] = key(None, "Conditions on the metrics.", [], max_length=MAX_CHECKS)
    allow_early_publish: bool = key(
        "allowEarlyPublish", "Accept blocking checks that are judged only after some outputs are published.", False
    )

    @model_validator(mode="after")
    def _ids_resolve(self) -> Self:
        metric_ids = Counter(metric.id for metric in self.metrics)
        for what, ids in (("metric", metric_ids), ("check", Counter(check.id for check in self.checks))):
            if repeated := [name for name, count in ids.items() if count > 1]:
                raise ValueError(f"two {what}s have the id '{repeated[0]}'")
        for check in self.checks:
            for metric in check.metric_ids:
                if metric not in metric_ids and not is_deferred(metric):
                    raise ValueError(
                        f"check '{check.id}' names an unknown metric '{metric}'{suggest(metric, metric_ids)}"
                    )
        return self
