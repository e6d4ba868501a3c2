"""A run for each of a range of dates, with a note of how far it has come."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import date as Date
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.storage import Storage
from envelope_engine.spec.model.pipeline import Pipeline

FOLDER = Path(".envelope", "backfills")
MAX_DATES = 10_000


class BackfillNote(StoredModel):
    format_version: Literal[1]
    # Starts each date's run id, so that the date that failed is retried as the same run.
    id: str
    next: Date


class Backfill:
    def __init__(self, pipeline: Pipeline, first: Date, last: Date, given_id: str | None, restarts: bool) -> None:
        if not 0 <= (last - first).days < MAX_DATES:
            raise ConfigError(f"--to: expected a date from {first} on, and at most {MAX_DATES:,} dates")
        self.first, self.last = first, last
        request = hashlib.sha256(repr((given_id, pipeline.request)).encode(errors="replace")).hexdigest()[:8]
        self._path = FOLDER / pipeline.name / f"{first}_{last}_{request}.json"
        self.note = BackfillNote(format_version=1, id=given_id or f"backfill-{secrets.token_hex(3)}", next=first)
        with suppress(FileNotFoundError, ValidationError):
            self.note = self.note if restarts else BackfillNote.model_validate_json(self._path.read_bytes())

    def remaining(self) -> Iterator[tuple[Date, str]]:
        """Each date with its run id. Asking for the next one says that this one has succeeded."""
        for days in range((self.note.next - self.first).days, (self.last - self.first).days + 1):
            self.note.next = self.first + timedelta(days)
            Storage().locate(str(self._path)).save(self.note.model_dump_json().encode(), "--from")
            yield self.note.next, f"{self.note.id}-{self.note.next}"
        self._path.unlink()
        with suppress(OSError):
            os.removedirs(self._path.parent)
