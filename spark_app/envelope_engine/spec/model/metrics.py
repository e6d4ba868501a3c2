"""Metrics, in DataQuality's shapes."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.formulas import references_of
from envelope_engine.spec.model.metric_kinds import MANY, METRIC_KINDS, MetricKind
from envelope_engine.spec.options.base import Count, Model, Name, Names, Number, Text, is_deferred, key

WHOLE_ROW = "*"


def amount_of(text: str) -> tuple[float, bool]:
    """The number, and whether it is a share."""
    if not (found := re.fullmatch(r" *([0-9]+(?:\.[0-9]+)?(?:e-?[0-9]{1,2})?) *(%?) *", text)):
        raise ValueError(f"expected a number such as 5, or a share such as 2%, not '{text}'")
    return float(found[1]) / (100 if found[2] else 1), bool(found[2])


def _amount(text: str) -> str:
    if not is_deferred(text):
        amount_of(text)
    return text


Amount = Annotated[Text, AfterValidator(_amount)]


def _metric_name(name: str) -> str:
    if name.upper() not in METRIC_KINDS:
        raise ValueError(f"unknown metric '{name}'{suggest(name, METRIC_KINDS)}")
    return name.upper()


class MetricParams(Model):
    """What some metrics need."""

    other_spellings = ("domainSet",)

    accuracy: Number = key("accuracyError", "The relative error of an approximate metric.", 0.01, ge=1e-4, le=0.25)
    target: Number | None = key("targetSideNumber", "GET_QUANTILE's fraction, or GET_PERCENTILE's value.", None)
    domain: list[Text] | None = key(None, 'The allowed values. `domainSet: "a:b"` means the same.', None)
    compare_value: Text | None = key("compareValue", "The value to count.", None)
    regex: Name | None = key(None, "A Java regular expression for the whole value.", None)
    date_format: Name | None = key("dateFormat", "A Joda pattern.", None)
    precision: Count | None = key(None, "The most digits.", None)
    scale: int | None = key(None, "The most digits after the point.", None, ge=0)
    length: int | None = key(None, "The most characters.", None, ge=0)
    top: Count = key("targetNumber", "How many values TOP_N ranks.", 10, le=100)
    capacity: Count = key("maxCapacity", "Has no effect: TOP_N is exact.", 100)
    threshold: Number | None = key(None, "The distance that two columns may have.", None)
    reference_step: Name | None = key("referenceFile", "The step in which each key must exist.", None)
    reference_columns: Names | None = key("referenceColumns", "Its key. Unset, the same names.", None)
    expression: Name | None = key(None, "A SQL aggregate that gives a number or, for FAILING_ROWS, a condition.", None)
    skips_nulls: bool = key("skipNulls", "DUPLICATE_VALUES passes over keys with a null part.", False)
    compared: list[Name] | None = key(
        None, "The columns that MISMATCHED_ROWS compares. Unset, all that both have.", None
    )
    tolerances: dict[str, Amount] = key(None, "By column, or `*` for all: how far two numbers may differ.", {})
    change: Literal["insert", "update", "delete"] | None = key(None, "What CHANGED_SHARE counts.", None)

    @classmethod
    def gather(cls, data: dict[str, Any]) -> dict[str, Any]:
        if isinstance(joined := data.get("domainSet"), str) and "domain" not in data:
            data = {name: value for name, value in data.items() if name != "domainSet"} | {"domain": joined.split(":")}
        return super().gather(data)


class MetricConfig(Model):
    """What a metric measures."""

    file: Name = key(None, "The step.")
    columns: list[Name] = key(None, "The columns, for a column metric.", [])
    positions: list[Annotated[int, Field(ge=0)]] = key(
        None, "Their places from 0. Then `columns` only labels them.", []
    )
    params: MetricParams = Field(default_factory=MetricParams, description="What some metrics need.")
    key_fields: list[Name] = key("keyFields", "Columns that identify the failing rows to sample, or `*`.", [])
    by: list[Name] = key(None, "Measure each group of these columns too. Checks then judge the groups.", [])


class Metric(Model):
    """One number measured on a step."""

    id: Name = key(None, "The name that checks use.", max_length=200)
    name: Annotated[str, AfterValidator(_metric_name)] = key(
        None, "What to measure: see [quality](quality.md#metrics)."
    )
    type: Literal["FILE", "COLUMN"] | None = key(None, "Follows from the name, so it may be left out.", None)
    description: Text = key(None, "For people.", "")
    config: MetricConfig = key(None, "The step and columns.")

    @property
    def kind(self) -> MetricKind:
        return METRIC_KINDS[self.name]

    @property
    def result_ids(self) -> list[str]:
        """TOP_N gives a result for each rank."""
        top = self.config.params.top
        return (
            [f"{self.id}_{rank + 1}" for rank in range(top if isinstance(top, int) else 100)]
            if self.name == "TOP_N"
            else [self.id]
        )

    @property
    def steps(self) -> list[str]:
        return [step for step in (self.config.file, self.config.params.reference_step) if step]

    @model_validator(mode="after")
    def _config_fits_name(self) -> Self:
        if is_deferred(self.name):
            return self
        needs, params, given = self.kind, self.config.params, len(self.config.columns)
        if given != needs.columns and not (needs.columns == MANY and given):
            wanted = "one or more" if needs.columns == MANY else needs.columns
            raise ValueError(f"{self.name} takes {wanted} of 'config.columns', not {given}")
        if self.config.positions and len(self.config.positions) != given:
            raise ValueError("'config.positions' must be as many as 'config.columns'")
        if self.type not in (None, kind := "COLUMN" if given else "FILE"):
            raise ValueError(f"{self.name} is a {kind} metric, not {self.type}")
        params.require(f"in 'config.params' by {self.name}", *needs.required)
        params.forbid(f"with {self.name}", *sorted(params.model_fields_set - {*needs.required, *needs.optional}))
        if self.name == "GET_QUANTILE" and isinstance(params.target, float) and not 0 <= params.target <= 1:
            raise ValueError("GET_QUANTILE needs a 'targetSideNumber' from 0 to 1")
        if params.reference_columns and len(params.reference_columns) != given:
            raise ValueError("'referenceColumns' must be as many as 'config.columns'")
        if self.config.by and (needs.has_own_scan or params.reference_step):
            raise ValueError(f"{self.name} cannot be measured 'by' groups")
        if self.name.startswith("NUMBER_"):
            _check_numbers(params.domain or [params.compare_value or ""] * (params.domain is None))
        return self


class ComposedMetric(Model):
    """A formula over other metrics."""

    id: Name = key(None, "The name that checks and other formulas use.", max_length=200)
    name: Text = key(None, "For people.", "")
    description: Text = key(None, "For people.", "")
    formula: Text = key(None, "Numbers and `$id`s with `+ - * / ^` and brackets.", max_length=1000)

    @property
    def references(self) -> list[str]:
        return [] if is_deferred(self.formula) else references_of(self.formula)

    @model_validator(mode="after")
    def _formula_parses(self) -> Self:
        _ = self.references
        return self


def _check_numbers(texts: list[str]) -> None:
    for text in texts:
        try:
            float(0 if is_deferred(text) else text)
        except ValueError:
            raise ValueError(f"'{text}' in 'config.params' is not a number") from None
