"""A stream's progress. In its folder:

stream.json   the stream's id, which keys every publish, and its sources in the order in which Spark knows them
spark/        Structured Streaming's own checkpoint
windows/      the messages that are still within a window: <source>/<batch>-<milliseconds>/
files/        the size, time and digest of each file that was read: <source>/<number>.json
              and where each topic stood when it was taken off the list: <source>/topics.json
publishing    the number of the latest batch that began to publish
lock          held by the one driver that may use it
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Literal

from pydantic import ValidationError
from pyspark.sql import DataFrame

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.inputs import SourceProgress
from envelope_engine.spec.options.inputs import InputOptions


class StreamSource(StoredModel):
    step: str
    # The input's type and, for files, its path.
    reads: str


class StreamState(StoredModel):
    format_version: Literal[1]
    id: str
    sources: list[StreamSource]
    # Whether a clock comes after the sources, so that windows move while nothing arrives.
    ticks: bool


class Checkpoint:
    """A stream's folder. One driver at a time has it open."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.spark_folder, self._publishing = self.folder / "spark", self.folder / "publishing"
        self._noted_batch: int | None = None

    @contextmanager
    def opened(self, streams: Mapping[str, InputOptions]) -> Iterator[None]:
        with ExitStack() as held:
            try:
                self.confirm = held.enter_context((self.folder / "lock").locked(wait=False))
            except BlockingIOError:
                raise RunError(f"another driver is using the checkpoint {self.folder}") from None
            self.state = self._state(streams)
            # Spark fixes where a stream starts when it plans its first batch.
            self.is_new = not (self.spark_folder / "offsets").names()
            yield

    def _state(self, streams: Mapping[str, InputOptions]) -> StreamState:
        file = self.folder / "stream.json"
        sources = [
            StreamSource(step=name, reads=" ".join([each.type, *each.files().values()]))
            for name, each in streams.items()
        ]
        ticks = any(each.window_millis for each in streams.values())
        # Batches count from the start again without Spark's part, and must not be taken for published ones.
        if not self.spark_folder.is_dir():
            (self.folder / "windows").remove_tree()
            (self.folder / "files").remove_tree()
            self._publishing.remove()
            file.write_whole(
                StreamState(format_version=1, id=secrets.token_hex(16), sources=sources, ticks=ticks)
                .model_dump_json()
                .encode()
            )
        try:
            state = StreamState.model_validate_json(file.read_bytes())
        except (ValidationError, FileNotFoundError):
            raise RunError(f"{file} is missing, damaged or from a later version") from None
        if sorted(map(str, state.sources)) != sorted(map(str, sources)) or state.ticks != ticks:
            known = ", ".join(f"{source.step} ({source.reads})" for source in state.sources)
            raise ConfigError(
                f"application.checkpoint.path: {self.folder} belongs to the streams {known}, "
                f"{'with' if state.ticks else 'without'} windows; keep those, or start anew with another path"
            )
        return state

    def confirm_publishing(self, batch: int) -> None:
        """Called before each commit of a batch."""
        self.confirm()
        if batch != self._noted_batch:
            self._publishing.write_whole(str(batch).encode())
            self._noted_batch = batch

    def progress_of(self, source: int) -> SourceProgress:
        def latest(part: str) -> int:
            names = (file.name for file in (self.spark_folder / part).sizes_under())
            return max((int(name) for name in names if name.isdecimal()), default=-1)

        own, sparks = self.folder / "files" / str(source), self.spark_folder / "sources" / str(source)
        last = latest("offsets")
        batches = [self.spark_folder / "offsets" / str(number) for number in (last - 1, last) if number >= 0]
        is_pending = last > latest("commits")
        has_begun = is_pending and self._publishing.exists() and self._publishing.read_bytes() == str(last).encode()
        return SourceProgress(own, sparks, is_pending, has_begun, batches, source)

    def window(
        self, session: Session, source: int, messages: DataFrame | None, batch: int, millis: int, length: int
    ) -> list[Location]:
        """Adds a batch's messages, and gives the files of all that arrived within the last `length` milliseconds."""
        folder = self.folder / "windows" / str(source)
        own = folder / f"{batch}-{millis}"
        own.remove_tree()
        if messages is not None:
            session.files.write_parquet(messages, own)
        files = []
        for name in folder.names():
            if int(name.partition("-")[2]) > millis - length:
                files += [file for file in (folder / name).sizes_under() if file.suffix == ".parquet"]
            else:
                (folder / name).remove_tree()
        return sorted(files, key=str)
