"""The rules that judge one row at a time."""

from abc import ABC, abstractmethod
from decimal import Decimal
from functools import reduce
from operator import and_
from typing import TypeVar

from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.rules import RowRule
from envelope_engine.spec.options.rules import (
    CheckNullsOptions,
    EnumOptions,
    FieldsRuleOptions,
    RangeOptions,
    RegexOptions,
)

OptionsT = TypeVar("OptionsT", bound=FieldsRuleOptions)


class FieldsRule(RowRule[OptionsT], ABC):
    def passes(self, context: Context, rows: DataFrame) -> Column:
        return reduce(and_, (self.field_passes(find_field(rows, name)) for name in self.options.fields))

    @abstractmethod
    def field_passes(self, field: T.StructField) -> Column: ...


class CheckForNullsRowRule(FieldsRule[CheckNullsOptions]):
    def field_passes(self, field: T.StructField) -> Column:
        return column(field.name).isNotNull()


class EnumRowRule(FieldsRule[EnumOptions]):
    def field_passes(self, field: T.StructField) -> Column:
        options, text = self.options, column(field.name).cast("string")
        if options.field_type not in ("string", "boolean"):
            return _number(field).isin([_literal(value, field) for value in options.values])
        if options.case_sensitive and options.field_type == "string":
            return text.isin(options.values)
        return F.lower(text).isin([F.lower(F.lit(value)) for value in options.values])


class RangeRowRule(FieldsRule[RangeOptions]):
    def field_passes(self, field: T.StructField) -> Column:
        within = _number(field).between(*(_literal(bound, field) for bound in self.options.bounds))
        return within | column(field.name).isNull() if self.options.ignore_nulls else within


class RegexRowRule(FieldsRule[RegexOptions]):
    def field_passes(self, field: T.StructField) -> Column:
        return column(field.name).cast("string").rlike(rf"\A(?:{self.options.regex})\z")


def _number(field: T.StructField) -> Column:
    is_text = field.dataType == T.StringType()
    return conversion.convert(column(field.name), T.DoubleType()) if is_text else column(field.name)


def _literal(text: str, field: T.StructField) -> Column:
    """In the field's own precision, so that a float 0.1 equals the 0.1 that was written."""
    number = Decimal(text)
    if isinstance(field.dataType, T.FloatType | T.DoubleType):
        return F.lit(float(number)).cast(field.dataType)
    if not number.is_finite() or field.dataType == T.StringType():
        return F.lit(float(number))
    return F.lit(int(number) if number == number.to_integral() and abs(number) < 2**63 else number)
