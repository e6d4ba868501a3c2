"""What an output implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.planners.base import Change
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.registry import Component

OptionsT = TypeVar("OptionsT", bound=OutputOptions)
Plan = Callable[[Context], Sequence[Change]]


class Staged(ABC):
    """Changes that are computed and stored, but that no reader sees yet."""

    # For people: where the rows go, and how many there are.
    location: str
    rows: int | None = None

    @abstractmethod
    def publish(self) -> None:
        """Make the changes visible. An earlier attempt at the same run and step may have done so already."""

    @abstractmethod
    def close(self) -> None:
        """Drop whatever is left, published or not."""


class Output(Component[OptionsT], ABC):
    def repair(self) -> None:
        """Finish or undo what a killed run left. Called before any input is read."""

    def version(self, context: Context) -> object:
        """Something that differs whenever what the output holds does."""

    @abstractmethod
    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        """Do all that can fail because of the data, and change nothing that readers see."""

    def stage_plan(self, context: Context, plan: Plan) -> Staged:
        return self.stage(context, plan(context))


def refuse_lost_update(context: Context, options: OutputOptions, version: Callable[[], object]) -> None:
    """Before an overwrite, while no other run can write."""
    for address in options.addresses():
        if address in context.versions_read and context.versions_read[address] != version():
            raise RunError(
                "another writer changed its output after this run had read it, and an overwrite would lose that; "
                "nothing was published, so run it again"
            )
