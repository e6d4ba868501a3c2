"""What a rule of the `dq` deriver implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.rules import RuleOptions

OptionsT = TypeVar("OptionsT", bound=RuleOptions)


class DatasetRule(Component[OptionsT], ABC):
    @abstractmethod
    def holds(self, context: Context, rows: DataFrame) -> Column:
        """A boolean aggregate or literal, so that all the rules share one scan. Null fails."""


class RowRule(DatasetRule[OptionsT], ABC):
    @abstractmethod
    def passes(self, context: Context, rows: DataFrame) -> Column:
        """A boolean for each row. Null fails."""

    def holds(self, context: Context, rows: DataFrame) -> Column:
        return F.count_if(~self.passes(context, rows).eqNullSafe(True)) == 0
