"""What an event handler implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, TypeVar

from envelope_engine.core.events import FREE_EVENT_TYPES, Event, EventType
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.registry import Component

if TYPE_CHECKING:
    from envelope_engine.sdk.context import Context

OptionsT = TypeVar("OptionsT", bound=HandlerOptions)


class EventHandler(Component[OptionsT], ABC):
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
