"""Options of tasks."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Name, key
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Ability
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in
from envelope_engine.spec.options.values import Duration


class TaskOptions(Options):
    kind = "task"
    type_key = "class"

    type: str = key("class", "The task's name.")


@built_in("exception", "transforms.tasks.exception:ExceptionTask", native=EVERY_OPTION)
class ExceptionTaskOptions(TaskOptions):
    """Fails the run. It usually follows a decision."""

    message: Name = key(None, "The error's text.")


@built_in("compact", "transforms.tasks.compact:CompactTask", native=any_value("table", "retention"))
class CompactTaskOptions(TaskOptions):
    """Joins a Delta or Iceberg table's small files, and deletes those that only old versions need."""

    table: OutputOptions = key(None, "The table, written as an output.")
    retention: Duration = key(None, "For how long old versions stay readable.", "7d")

    def files(self) -> dict[str, str]:
        return {f"table.{name}": path for name, path in self.table.files().items()}

    def connectors(self) -> set[str]:
        return self.table.connectors()

    @model_validator(mode="after")
    def _is_a_lake_table(self) -> Self:
        if not self.table.is_opaque and Ability.UPKEEP not in self.table.abilities:
            raise ValueError(f"the {self.table.type} output cannot {Ability.UPKEEP}")
        return self
