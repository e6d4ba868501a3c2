"""The metric history: `<path>/<pipeline>/<date>.json`, one file for each reference date, so a rerun counts once."""

import re
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache
from typing import Literal

from pydantic import ValidationError

from envelope_engine.errors import RunError
from envelope_engine.events.report import Record
from envelope_engine.outputs.single_file import replace_file
from envelope_engine.quality.measurement import Measurement
from envelope_engine.storage import Location, locate, sizes_under

FILE_NAME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\.json")


class Stored(Record):
    value: float | None
    # The value that a rank of TOP_N stands for.
    label: str | None = None


class Day(Record):
    format_version: Literal[1]
    run_id: str
    metrics: dict[str, Stored]


class History:
    def __init__(self, path: str, pipeline: str) -> None:
        self.folder = locate(path) / pipeline
        self._read = cache(_read)

    def days(self, first: date, last: date) -> Iterator[Mapping[str, Stored]]:
        return (metrics for _, metrics in self.dated(first, last))

    def dated(self, first: date, last: date) -> Iterator[tuple[str, Mapping[str, Stored]]]:
        """Newest first. A file is read only when it is reached."""
        names = (path.name for path in sizes_under(self.folder) if FILE_NAME.fullmatch(path.name))
        for name in sorted(names, reverse=True):
            if first.isoformat() <= name.removesuffix(".json") <= last.isoformat():
                yield name.removesuffix(".json"), self._read(self.folder / name)

    def record(self, day: date, run_id: str, measurements: Mapping[str, Measurement]) -> None:
        metrics = {name: Stored(value=found.value, label=found.label) for name, found in measurements.items()}
        text = Day(format_version=1, run_id=run_id, metrics=metrics).model_dump_json(indent=1)
        replace_file(self.folder / f"{day.isoformat()}.json", text.encode(), "quality.history.path")


def _read(path: Location) -> Mapping[str, Stored]:
    try:
        return Day.model_validate_json(path.read_bytes()).metrics
    except (ValidationError, OSError):
        raise RunError(f"the history file {path} is damaged, unreadable or from a later version") from None
