"""What a pipeline's incremental inputs have taken. In its folder:

state.json   each input's cursor, and the range that a run has begun to publish
rows/<id>/   for a cursor on a column, the rows within its lookback, as Parquet with the columns c0, c1 and so on
lock         held by the one run that may use it
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date as Date
from typing import Literal

from pydantic import AwareDatetime, ValidationError

from envelope_engine.core.errors import RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Confirm, Location
from envelope_engine.fs.storage import Storage
from envelope_engine.spec.model.pipeline import STATE_PATH, Pipeline


class TakenFile(StoredModel):
    listed: str
    content: str
    # Of the run that took it.
    date: Date


class Cursor(StoredModel):
    """A position is a number as text, which for a time counts microseconds."""

    # The step as written, since a loop's copies each have a cursor.
    step: str
    column: str | None = None
    is_time: bool = False
    # The greatest position taken that was not in the future, the least that is still read, and the greatest of all.
    value: str | None = None
    floor: str | None = None
    top: str | None = None
    # In `rows`: the folder with all that was taken from the floor on.
    seen: str | None = None
    # Of those rows, or of the files last read, as Spark's JSON.
    columns: str | None = None
    # By the runs' date, the cursor before and after them.
    ranges: dict[Date, tuple[str | None, str | None]] = {}
    files: dict[str, TakenFile] = {}


class PendingRange(StoredModel):
    """Recorded just before a run's first commit. Whichever run comes next repeats it under the same key."""

    key: str
    run_id: str
    logical_time: AwareDatetime
    parameters: dict[str, str]
    accepted: list[str]
    # As they will be.
    cursors: dict[str, Cursor]


class FinishedRun(StoredModel):
    date: Date
    published: list[str]


class CursorState(StoredModel):
    format_version: Literal[1]
    # Of the latest run that has published.
    date: Date | None = None
    # Those that decide what it reads and where it writes.
    parameters: dict[str, str] = {}
    cursors: dict[str, Cursor] = {}
    pending: PendingRange | None = None
    # The latest runs by id, so that a retry of one takes nothing more.
    runs: dict[str, FinishedRun] = {}


class StateFolder:
    def __init__(self, pipeline: Pipeline, storage: Storage) -> None:
        self.path = storage.absolute(pipeline.folders[STATE_PATH])
        self.file, self.rows = self.path / "state.json", self.path / "rows"
        self._confirm: Confirm = lambda: None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Waits for any other run. At its end, rows that no cursor needs are removed."""
        with (self.path / "lock").locked() as self._confirm:
            try:
                yield
            finally:
                with suppress(OSError, RunError):  # The next run tries again.
                    self._tidy()

    def read(self) -> CursorState:
        if not self.file.exists():
            return CursorState(format_version=1)
        try:
            return CursorState.model_validate_json(self.file.read_bytes())
        except ValidationError:
            raise RunError(f"{self.file} is damaged or from a later version") from None

    def write(self, state: CursorState) -> None:
        self._confirm()
        self.file.save(state.model_dump_json(indent=1).encode(), STATE_PATH)
        self.path.flush()

    def folder_for_rows(self, name: str) -> Location:
        """They are a copy of the source's, so others may not read them."""
        if self.rows.local and not self.rows.exists():
            self.rows.make_folder()
            self.rows.local.chmod(0o770)
        return self.rows / name

    def _tidy(self) -> None:
        self._confirm()
        state = self.read()
        needed = {
            cursor.seen
            for cursor in (*state.cursors.values(), *(state.pending.cursors.values() if state.pending else ()))
        }
        for name in set(self.rows.names()) - needed:
            (self.rows / name).remove_tree()
        self.rows.remove_if_empty()
