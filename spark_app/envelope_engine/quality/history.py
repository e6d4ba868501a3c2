"""The metric history: `<path>/<pipeline>/<date>.json`, one file for each reference date, so a rerun counts once.

The metrics that are judged against earlier runs are also in `<path>/<pipeline>.runs/<date>T<hour><minute>.json`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from itertools import islice
from statistics import median
from typing import Literal, Self

from pydantic import Field, ValidationError

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.model.checks import Check
from envelope_engine.spec.model.pipeline import Pipeline

FILE_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")
RUN_NAME = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})T([0-9]{2})([0-9]{2})\.json")
# Two runs on different days stand for the same time of day if they are this close.
SAME_HOUR_MINUTES = 30
# Runs on a laptop may name no namespace.
DAYS_ASKED_FOR_AN_OWNER = 10


class StoredMetric(StoredModel):
    value: float | None
    # The value that a rank of TOP_N stands for.
    label: str | None = None
    groups: dict[str, float | None] | None = Field(None, exclude_if=lambda groups: groups is None)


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
        self._read, self._runs_folder = cache(_read), folder.with_name(f"{folder.name}.runs")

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

    def at_this_hour(self, check: Check, moment: datetime) -> Iterator[tuple[date, StoredMetric]]:
        """For each earlier date, newest first. If most have several runs, it is that of the same time of day."""
        name, hours = check.subjects[0], [len({minute // 60 for minute in runs}) for runs in self._runs.values()]
        for written, day in self._days(date.min, moment.date() - timedelta(days=1)):
            record: StoredDay | None = day if day.published else None
            if hours and median(hours[-14:]) > 1:
                runs = self._runs.get(written, {})
                near = {abs(minute - moment.hour * 60 - moment.minute): file for minute, file in runs.items()}
                record = self._read(near[min(near)]) if near and min(near) <= SAME_HOUR_MINUTES else None
            if record and name in record.metrics:
                yield date.fromisoformat(written), record.metrics[name]
            if day.published and check.id in day.accepted:
                return

    def latest(self, name: str, moment: datetime) -> StoredMetric | None:
        """Of the latest published run up to then."""
        files = (file for runs in self._runs.values() for file in runs.values() if file.name <= _run_name(moment))
        file = max(files, key=lambda each: each.name, default=None)
        return self._read(file).metrics.get(name) if file else None

    @cached_property
    def _runs(self) -> dict[str, dict[int, Location]]:
        """By date, oldest first, and by minute of the day."""
        found: dict[str, dict[int, Location]] = defaultdict(dict)
        for file in self._runs_folder.sizes_under():
            if parts := RUN_NAME.fullmatch(file.name):
                found[parts[1]][int(parts[2]) * 60 + int(parts[3])] = file
        return dict(found)

    def record_run(self, moment: datetime, record: StoredDay, names: Collection[str]) -> None:
        own = record.model_copy(
            update={"published": True, "metrics": {name: record.metrics[name] for name in sorted(names)}}
        )
        (self._runs_folder / _run_name(moment)).save(own.model_dump_json().encode(), "quality.history.path")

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
        metrics = {name: _stored_metric(found) for name, found in measurements.items()}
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


def _stored_metric(found: Measurement) -> StoredMetric:
    groups = None if found.groups is None else {name: each.value for name, each in found.groups.items()}
    return StoredMetric(value=found.value, label=found.label, groups=groups)


def _run_name(moment: datetime) -> str:
    return f"{moment.date().isoformat()}T{moment:%H%M}.json"


def _read(path: Location) -> StoredDay:
    try:
        return StoredDay.model_validate_json(path.read_bytes())
    except (ValidationError, OSError):
        raise RunError(f"the history file {path} is damaged, unreadable or from a later version") from None
