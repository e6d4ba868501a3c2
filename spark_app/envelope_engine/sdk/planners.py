"""What a planner implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
    # How many rows there are, if the planner knows that each changes one row of the table.
    count: int | None = None
    # For an overwrite of a slice: the SQL condition of the stored rows that it replaces.
    where: str | None = None
    # For an update of key columns: for each, the column of `rows` with the value that the stored row has now.
    moved_from: Mapping[str, str] = field(default_factory=dict)
    # It is for the table's memory, and not for the table.
    is_for_memory: bool = False

    @property
    def columns(self) -> list[str]:
        """Those that it writes."""
        return [name for name in self.rows.columns if name not in self.moved_from.values()]

    @property
    def found_by(self) -> dict[str, str]:
        """For each column of the table's key, the column of `rows` that it must equal."""
        return {name: self.moved_from.get(name, name) for name in self.key}

    @property
    def is_edit(self) -> bool:
        """Whether it finds stored rows by their key."""
        return self.mutation in (Mutation.UPDATE, Mutation.UPSERT, Mutation.DELETE)


class Planner(Component[OptionsT], ABC):
    @abstractmethod
    def plan(self, context: Context, rows: DataFrame) -> list[Change]:
        """The changes to make, of the kinds in the options' `emits`."""
