"""The metric history: `<path>/<pipeline>/<date>.json`, one file for each reference date, so a rerun counts once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from itertools import islice
from typing import Literal

from pydantic import ValidationError

from envelope_engine.errors import RunError
from envelope_engine.events.report import Record
from envelope_engine.outputs.single_file import replace_file
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.errors import ConfigError
from envelope_engine.storage import Location, locate, sizes_under

FILE_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")
# Runs on a laptop may name no namespace.
DAYS_ASKED_FOR_AN_OWNER = 10


class Stored(Record):
    value: float | None
    # The value that a rank of TOP_N stands for.
    label: str | None = None


class Day(Record):
    format_version: Literal[1]
    run_id: str
    metrics: dict[str, Stored]
    namespace: str | None = None
    # Only then is it part of a trend's baseline.
    published: bool = True
    # The checks in spite of which it was published. Their baselines start here.
    accepted: Sequence[str] = ()


class History:
    def __init__(self, path: str, pipeline: str, namespace: str | None = None) -> None:
        self.folder, self.namespace = locate(path) / pipeline, namespace
        self._read = cache(_read)

    def baseline(self, check: str, first: date, last: date) -> Iterator[Mapping[str, Stored]]:
        for _, day in self._days(first, last):
            if day.published:
                yield day.metrics
                if check in day.accepted:
                    return

    def dated(self, first: date, last: date) -> Iterator[tuple[str, Mapping[str, Stored]]]:
        return ((name, day.metrics) for name, day in self._days(first, last))

    def _days(self, first: date, last: date) -> Iterator[tuple[str, Day]]:
        """Newest first. A file is read only when it is reached."""
        names = (path.name for path in sizes_under(self.folder) if FILE_NAME.fullmatch(path.name))
        for name in sorted(names, reverse=True):
            if first.isoformat() <= name.removesuffix(".json") <= last.isoformat():
                yield name.removesuffix(".json"), self._read(self.folder / name)

    def refuse_another_namespace(self) -> None:
        owner = None
        with suppress(RunError):  # A damaged file is the trends' concern.
            days = self._days(date.min, date.max) if self.namespace else ()
            owner = next((day.namespace for _, day in islice(days, DAYS_ASKED_FOR_AN_OWNER) if day.namespace), None)
        if owner and owner != self.namespace:
            raise ConfigError(
                f"quality.history.path: {self.folder} is the history of the pipeline of this name in the namespace "
                f"'{owner}'; give each its own path"
            )

    def _stored(self, day: date) -> Day | None:
        with suppress(RunError):
            return _read(self._path(day))
        return None

    def _path(self, day: date) -> Location:
        return self.folder / f"{day.isoformat()}.json"

    def record(self, day: date, run_id: str, measurements: Mapping[str, Measurement], accepted: list[str]) -> Day:
        """Before publishing, so as yet unpublished. It never takes the place of a run that was."""
        stored = self._stored(day)
        # A rerun of the day on which a new level was accepted may pass by then, and still starts the baseline.
        accepted = sorted({*accepted, *(stored.accepted if stored and stored.published else ())})
        metrics = {name: Stored(value=found.value, label=found.label) for name, found in measurements.items()}
        own = Day(
            format_version=1,
            run_id=run_id,
            metrics=metrics,
            namespace=self.namespace,
            published=False,
            accepted=accepted,
        )
        if not (stored and stored.published):
            self._write(day, own)
        return own

    def mark_published(self, day: date, record: Day) -> None:
        self._write(day, record.model_copy(update={"published": True}))

    def complete(self, day: date, run_id: str) -> None:
        """For a run that an earlier attempt published, which may have been killed before it could say so."""
        if (stored := self._stored(day)) and stored.run_id == run_id and not stored.published:
            self.mark_published(day, stored)

    def _write(self, day: date, record: Day) -> None:
        replace_file(self._path(day), record.model_dump_json(indent=1).encode(), "quality.history.path")


def _read(path: Location) -> Day:
    try:
        return Day.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        raise RunError(f"the history file {path} is damaged, unreadable or from a later version") from None
