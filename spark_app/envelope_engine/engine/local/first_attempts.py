"""When a run that is being retried first started. An attempt that published nothing leaves no receipt to say so."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.run_policy import FIRST_ATTEMPT

FOLDER = Path(".envelope", "unfinished")


def as_the_scheduler_says() -> datetime | None:
    if not (text := os.environ.get(FIRST_ATTEMPT)):
        return None
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment
    raise ConfigError(f"{FIRST_ATTEMPT}: '{text}' is not a time with an offset, such as 2026-03-01T02:00:00Z")


class UnfinishedRun:
    """A note under the working directory, from a run's first start until it succeeds."""

    def __init__(self, pipeline: str, run_id: str) -> None:
        self.path = FOLDER / pipeline / run_id

    def first_started_at(self, now: datetime) -> datetime | None:
        """None if this is the first attempt."""
        with suppress(OSError, ValueError):
            return datetime.fromisoformat(self.path.read_text().removeprefix("1 "))
        with suppress(OSError):  # The working directory may be read-only.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(f"1 {now.isoformat()}")
        return None

    def finish(self) -> None:
        with suppress(OSError):
            self.path.unlink()
            os.removedirs(self.path.parent)
