"""Noticing new content under a name that a file stream has read. Spark goes by the name, and would pass it over."""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal
from urllib.parse import unquote

from pydantic import ValidationError

from envelope_engine.core.errors import RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.fs.stamps import content_mark, listed_mark
from envelope_engine.fs.storage import Storage
from envelope_engine.spec.options.values import any_path

LEAST_PAUSE_SECONDS = 5
# A look at all the files is followed by a pause of so many times its length.
PAUSE_FACTOR = 20
BATCHES_A_FILE = 100


class Marks(StoredModel):
    format_version: Literal[1]
    # By path: what a listing says of the file, and a digest of its content.
    files: dict[str, tuple[str, str]]


class ReadFiles:
    def __init__(self, storage: Storage, folder: Location) -> None:
        self.storage, self.folder, self._next_look = storage, folder, 0.0
        self._parts: dict[str, dict[str, tuple[str, str]]] = {}
        for file in folder.sizes_under():
            try:
                if file.suffix == ".json":
                    self._parts[file.name] = Marks.model_validate_json(file.read_bytes()).files
            except ValidationError:
                raise RunError(f"{file} is damaged or from a later version") from None

    @staticmethod
    def marks_of(paths: Iterable[Location]) -> dict[str, tuple[str, str]]:
        return dict(in_parallel(lambda path: (str(path), (listed_mark(path.status()), content_mark(path))), paths))

    def add(self, batch: int, marks: Mapping[str, tuple[str, str]]) -> None:
        """Once they are published. Until then, a file may be mended where it lies."""
        if marks:
            self._parts.setdefault(name := f"{batch // BATCHES_A_FILE}.json", {}).update(marks)
            (self.folder / name).write_whole(
                Marks(format_version=1, files=self._parts[name]).model_dump_json().encode()
            )

    def adopt(self, sparks_log: Location, is_last_pending: bool) -> None:
        """For a checkpoint that has no marks yet: the files that Spark lists count as read as they are now."""
        if self._parts:
            return
        logs = (file for file in sparks_log.sizes_under() if not file.name.startswith("."))
        entries = [json.loads(line) for file in logs for line in file.read_bytes().splitlines()[1:]]
        pending = max((entry["batchId"] for entry in entries), default=None) if is_last_pending else None
        paths = {
            self.storage.locate(any_path(unquote(entry["path"]))) for entry in entries if entry["batchId"] != pending
        }
        self.add(0, self.marks_of([path for path in paths if path.exists()]))

    def refuse_changed(self) -> None:
        if (started := time.monotonic()) < self._next_look:
            return
        for part in self._parts.values():
            in_parallel(lambda name: self._check(part, name), list(part))  # noqa: B023
        self._next_look = time.monotonic() + max(LEAST_PAUSE_SECONDS, PAUSE_FACTOR * (time.monotonic() - started))

    def _check(self, part: dict[str, tuple[str, str]], name: str) -> None:
        path, (listed, content) = self.storage.locate(name), part[name]
        with suppress(FileNotFoundError):
            if (now := listed_mark(path.status())) != listed:
                if content_mark(path) != content:
                    raise RunError(
                        f"{name} has changed since this stream read it, and a stream reads each name once; "
                        "rename it to have all of it read, or move it away"
                    )
                part[name] = (now, content)
