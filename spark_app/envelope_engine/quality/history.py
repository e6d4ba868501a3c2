"""The metric history: `<path>/<pipeline>/<date>.json`, one file for each reference date, so a rerun counts once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from itertools import islice
from typing import Literal, Self

from pydantic import ValidationError

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.model.pipeline import Pipeline

FILE_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")
# Runs on a laptop may name no namespace.
DAYS_ASKED_FOR_AN_OWNER = 10


class StoredMetric(StoredModel):
    value: float | None
    # The value that a rank of TOP_N stands for.
    label: str | None = None


class StoredDay(StoredModel):
    format_version: Literal[1]
    run_id: str
    metrics: dict[str, StoredMetric]
    namespace: str | None = None
    # Only then is it part of a trend's baseline.
    published: bool = True
    # The checks in spite of which it was published. Their baselines start here.
    accepted: Sequence[str] = ()


class History:
    """One pipeline's past metrics, for trend checks and charts."""

    def __init__(self, folder: Location, namespace: str | None) -> None:
        self.folder, self.namespace = folder, namespace
        self._read = cache(_read)

    @classmethod
    def of(cls, pipeline: Pipeline, storage: Storage) -> Self | None:
        path = pipeline.spec.quality.history
        return cls(storage.locate(path) / pipeline.name, pipeline.manifest.namespace) if path else None

    def baseline(self, check: str, first: date, last: date) -> Iterator[Mapping[str, StoredMetric]]:
        for _, day in self._days(first, last):
            if day.published:
                yield day.metrics
                if check in day.accepted:
                    return

    def dated(self, first: date, last: date) -> Iterator[tuple[str, Mapping[str, StoredMetric]]]:
        return ((name, day.metrics) for name, day in self._days(first, last))

    def _days(self, first: date, last: date) -> Iterator[tuple[str, StoredDay]]:
        """Newest first. A file is read only when it is reached."""
        names = (path.name for path in self.folder.sizes_under() if FILE_NAME.fullmatch(path.name))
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

    def _stored(self, day: date) -> StoredDay | None:
        with suppress(RunError):
            return _read(self._path(day))
        return None

    def _path(self, day: date) -> Location:
        return self.folder / f"{day.isoformat()}.json"

    def record(self, day: date, run_id: str, measurements: Mapping[str, Measurement], accepted: list[str]) -> StoredDay:
        """Before publishing, so as yet unpublished. It never takes the place of a run that was."""
        stored = self._stored(day)
        # A rerun of the day on which a new level was accepted may pass by then, and still starts the baseline.
        accepted = sorted({*accepted, *(stored.accepted if stored and stored.published else ())})
        metrics = {name: StoredMetric(value=found.value, label=found.label) for name, found in measurements.items()}
        own = StoredDay(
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

    def mark_published(self, day: date, record: StoredDay) -> None:
        self._write(day, record.model_copy(update={"published": True}))

    def complete(self, day: date, run_id: str) -> None:
        """For a run that an earlier attempt published, which may have been killed before it could say so."""
        if (stored := self._stored(day)) and stored.run_id == run_id and not stored.published:
            self.mark_published(day, stored)

    def _write(self, day: date, record: StoredDay) -> None:
        self._path(day).save(record.model_dump_json(indent=1).encode(), "quality.history.path")


def _read(path: Location) -> StoredDay:
    try:
        return StoredDay.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        raise RunError(f"the history file {path} is damaged, unreadable or from a later version") from None
