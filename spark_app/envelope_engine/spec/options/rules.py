"""Options of the `dq` deriver's rules."""

from decimal import Decimal, InvalidOperation
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Name, Names, Text, is_deferred, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, built_in
from envelope_engine.spec.options.schemas import SchemaOptions


class RuleOptions(Options):
    kind = "rule"
    dataset_only: ClassVar[bool] = False

    quarantine: bool = key(None, "In row scope, send the rows that fail this rule to `<step>_errored`.", False)

    def steps_named(self) -> dict[str, str]:
        return {}


class FieldsRuleOptions(RuleOptions):
    fields: Names = key(None, "The fields, all of which must pass.")


@built_in("checknulls", "transforms.rules.row_rules:CheckForNullsRowRule", native=EVERY_OPTION)
class CheckNullsOptions(FieldsRuleOptions):
    """No field is null."""


@built_in("enum", "transforms.rules.row_rules:EnumRowRule", native=EVERY_OPTION)
class EnumOptions(FieldsRuleOptions):
    """Each field holds one of the values. Null fails."""

    values: list[Text] = key(None, "The allowed values.", min_length=1)
    field_type: Literal["string", "int", "long", "decimal", "float", "double", "boolean"] = key(
        "fieldtype", "How to read the values.", "string"
    )
    case_sensitive: bool = key("case-sensitive", "Whether letter case tells strings apart.", True)

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if self.field_type not in ("string", "boolean"):
            _numbers(self.values, self.field_type)
        return self


@built_in("range", "transforms.rules.row_rules:RangeRowRule", native=EVERY_OPTION)
class RangeOptions(FieldsRuleOptions):
    """Each field lies between two numbers, both included."""

    bounds: list[Text] = key("range", "The lowest and the highest.", min_length=2, max_length=2)
    field_type: Literal["int", "long", "decimal", "float", "double"] = key("fieldtype", "How to read them.", "long")
    ignore_nulls: bool = key("ignore-nulls", "Null passes.", False)

    @model_validator(mode="after")
    def _bounds_fit(self) -> Self:
        if (numbers := _numbers(self.bounds, self.field_type)) != sorted(numbers):
            raise ValueError("'range' must give the lowest number first")
        return self


@built_in("regex", "transforms.rules.row_rules:RegexRowRule", native=EVERY_OPTION)
class RegexOptions(FieldsRuleOptions):
    """Each field matches a pattern as a whole. Null fails."""

    regex: Name = key(None, "A Java regular expression.")


@built_in("count", "transforms.rules.dataset_rules:CountDatasetRule", native=EVERY_OPTION)
class CountOptions(RuleOptions):
    """The data set has this many rows. Dataset scope only."""

    dataset_only = True

    literal: int | None = key("expected.literal", "The number.", None, ge=0)
    dependency: Name | None = key("expected.dependency", "A step whose only value is the number.", None)

    def steps_named(self) -> dict[str, str]:
        return {"expected.dependency": self.dependency} if self.dependency else {}

    @model_validator(mode="after")
    def _one_expectation(self) -> Self:
        self.exactly_one("literal", "dependency")
        return self


@built_in("checkschema", "transforms.rules.dataset_rules:CheckSchemaDatasetRule", native=EVERY_OPTION)
class CheckSchemaOptions(RuleOptions):
    """The data set has these fields and types. Dataset scope only."""

    dataset_only = True

    declared_schema: SchemaOptions = key("schema", "The fields and their types.")
    exact_match: bool = key("exactmatch", "It may have no other field.", False)


def _numbers(texts: list[str], field_type: str) -> list[Decimal]:
    if is_deferred(texts):
        return []
    try:
        numbers = [Decimal(text) for text in texts]
    except InvalidOperation:
        raise ValueError(f"with fieldtype {field_type}, the values must be numbers") from None
    if any(number.is_nan() or (field_type in ("int", "long") and number != number.to_integral()) for number in numbers):
        raise ValueError(f"the values do not fit fieldtype {field_type}; for fractions, set it to double or decimal")
    return numbers
