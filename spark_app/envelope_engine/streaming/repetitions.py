"""Repetitions: when a step that no stream feeds is loaded again."""

import time
from abc import ABC, abstractmethod
from typing import TypeVar

from envelope_engine import storage
from envelope_engine.errors import RunError
from envelope_engine.spec.options.reloading import FlagFileOptions, RepetitionOptions, ScheduledOptions
from envelope_engine.spec.options.values import seconds_of
from envelope_engine.spec.registry import Component

OptionsT = TypeVar("OptionsT", bound=RepetitionOptions)


class Repetition(Component[OptionsT], ABC):
    """One lives as long as its stream. It is made just before its step is first loaded."""

    default_min_interval = "0s"

    def __init__(self, options: OptionsT) -> None:
        super().__init__(options)
        self.loaded_at = time.monotonic()
        self._may_repeat_at = 0.0

    @abstractmethod
    def is_triggered(self) -> bool:
        """Called between micro-batches, several times a second."""

    def is_due(self) -> bool:
        if time.monotonic() < self._may_repeat_at or not self.is_triggered():
            return False
        self.loaded_at = time.monotonic()
        self._may_repeat_at = self.loaded_at + seconds_of(self.options.min_interval or self.default_min_interval)
        return True


class ScheduledRepetition(Repetition[ScheduledOptions]):
    def is_triggered(self) -> bool:
        return time.monotonic() - self.loaded_at >= seconds_of(self.options.every)


class FlagFileRepetition(Repetition[FlagFileOptions]):
    default_min_interval = "60s"

    def __init__(self, options: FlagFileOptions) -> None:
        super().__init__(options)
        self._file = storage.locate(options.file)
        self._next_look, self._failures = 0.0, 0
        self._modified: float | None = None
        self.is_triggered()  # The first load answers a flag that is there already.

    def is_triggered(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + seconds_of(self.options.poll_interval)
        try:
            is_raised = self._look()
        except FileNotFoundError:
            is_raised = False
        except Exception as error:
            self._failures += 1
            if self._failures > self.options.max_failures:
                raise RunError(
                    f"the flag file {self._file} cannot be used: {storage.explain(error) or error}"
                ) from None
            return False
        self._failures = 0
        return is_raised

    def _look(self) -> bool:
        before, self._modified = self._modified, self._file.stat().st_mtime
        if self.options.trigger == "present":
            storage.remove(self._file)
        return self.options.trigger == "present" or self._modified != before
