"""What a task implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.tasks import TaskOptions

OptionsT = TypeVar("OptionsT", bound=TaskOptions)


class Task(Component[OptionsT], ABC):
    @abstractmethod
    def run(self, context: Context) -> None:
        """Called once the outputs of the steps before it are published."""
