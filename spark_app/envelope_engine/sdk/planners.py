"""What a planner implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.planners import Mutation, PlannerOptions
from envelope_engine.spec.options.registry import Component

OptionsT = TypeVar("OptionsT", bound=PlannerOptions)


@dataclass(frozen=True)
class Change:
    mutation: Mutation
    rows: DataFrame
    # The columns that identify a row. They are never null, and no two of these rows agree in all of them.
    key: Sequence[str] = ()


class Planner(Component[OptionsT], ABC):
    @abstractmethod
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        """The changes to make, of the kinds in the options' `emits`."""
