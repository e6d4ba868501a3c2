"""The rules that judge a whole data set."""

from pyspark.sql import Column, DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.rules import DatasetRule
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.spec.options.rules import CheckSchemaOptions, CountOptions


class CountDatasetRule(DatasetRule[CountOptions]):
    def holds(self, context: Context, rows: DataFrame) -> Column:
        expected = self.options.literal
        if expected is None:
            found = context.rows_of(self.options.dependency).limit(2).collect()
            if len(found) != 1 or len(found[0]) != 1 or type(found[0][0]) is not int:
                raise RunError(f"the step '{self.options.dependency}' must hold one row with one whole number")
            expected = found[0][0]
        return F.count(F.lit(1)) == expected


class CheckSchemaDatasetRule(DatasetRule[CheckSchemaOptions]):
    def holds(self, context: Context, rows: DataFrame) -> Column:
        required = {
            (field.name, field.dataType.simpleString()) for field in struct_of(self.options.declared_schema, context)
        }
        return F.lit(required == set(rows.dtypes) if self.options.exact_match else required <= set(rows.dtypes))
