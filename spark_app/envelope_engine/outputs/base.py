"""What an output implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from envelope_engine.context import Context
from envelope_engine.planners.base import Change
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.registry import Component

OptionsT = TypeVar("OptionsT", bound=OutputOptions)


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

    @abstractmethod
    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        """Do all that can fail because of the data, and change nothing that readers see."""
