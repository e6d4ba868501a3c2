"""Repetitions: when a step that no stream feeds is loaded again."""

import time

from envelope_engine.core.errors import RunError
from envelope_engine.fs.storage import Storage
from envelope_engine.sdk.repetitions import Repetition
from envelope_engine.spec.options.reloading import FlagFileOptions, ScheduledOptions
from envelope_engine.spec.options.values import seconds_of


class ScheduledRepetition(Repetition[ScheduledOptions]):
    def is_triggered(self) -> bool:
        return time.monotonic() - self.loaded_at >= seconds_of(self.options.every)


class FlagFileRepetition(Repetition[FlagFileOptions]):
    default_min_interval = "60s"

    def start(self, storage: Storage) -> None:
        self._file = storage.locate(self.options.file)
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
                    f"the flag file {self._file} cannot be used: {self._file.explain(error) or error}"
                ) from None
            return False
        self._failures = 0
        return is_raised

    def _look(self) -> bool:
        before, self._modified = self._modified, self._file.status().modified
        if self.options.trigger == "present":
            self._file.remove()
        return self.options.trigger == "present" or self._modified != before
