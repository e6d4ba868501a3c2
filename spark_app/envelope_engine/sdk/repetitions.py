"""What a repetition implements."""

import time
from abc import ABC, abstractmethod
from typing import TypeVar

from envelope_engine.fs.storage import Storage
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.reloading import RepetitionOptions
from envelope_engine.spec.options.values import seconds_of

OptionsT = TypeVar("OptionsT", bound=RepetitionOptions)


class Repetition(Component[OptionsT], ABC):
    """One lives as long as its stream. It is made just before its step is first loaded."""

    default_min_interval = "0s"

    def __init__(self, options: OptionsT) -> None:
        super().__init__(options)
        self.loaded_at = time.monotonic()
        self._may_repeat_at = 0.0

    def start(self, storage: Storage) -> None:
        """Called once, before its step is first loaded."""

    @abstractmethod
    def is_triggered(self) -> bool:
        """Called between micro-batches, several times a second."""

    def is_due(self) -> bool:
        if time.monotonic() < self._may_repeat_at or not self.is_triggered():
            return False
        self.loaded_at = time.monotonic()
        self._may_repeat_at = self.loaded_at + seconds_of(self.options.min_interval or self.default_min_interval)
        return True
