"""What an event handler implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from envelope_engine.core.events import FREE_EVENT_TYPES, Event, EventType
from envelope_engine.core.report import RunReport
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.registry import Component, Options

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

    from envelope_engine.sdk.context import Context

OptionsT = TypeVar("OptionsT", bound=HandlerOptions)


@dataclass(frozen=True)
class Transfer:
    """An input that was read, or an output that was published."""

    options: Options
    schema: "StructType | None"
    # Of an output. In a stream, those of the latest batch.
    rows: int | None = None
    replaces_all: bool = False


@dataclass(frozen=True)
class RunSoFar:
    pipeline: Pipeline
    report: RunReport
    # By step.
    inputs: Mapping[str, Transfer]
    outputs: Mapping[str, Transfer]


class EventHandler(Component[OptionsT], ABC):
    # Set before the first event.
    run_so_far: Callable[[], RunSoFar]

    @property
    def event_types(self) -> Collection[EventType]:
        """The types that this handler takes."""
        return frozenset(EventType) if self.options.log_all_events else FREE_EVENT_TYPES

    @abstractmethod
    def handle(self, event: Event) -> None:
        """Called for one event at a time, in order."""

    def flush(self, context: Callable[[], "Context"]) -> None:
        """Called each minute of a stream. `context()` starts a runtime if the run has none."""

    def close(self, context: Callable[[], "Context"]) -> None:
        """Called after the last event."""
        self.flush(context)
