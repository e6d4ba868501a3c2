"""A stream's progress. In its folder:

stream.json   the stream's id, which keys every publish, and its sources in the order in which Spark knows them
spark/        Structured Streaming's own checkpoint
windows/      the messages that are still within a window: <source>/<batch>-<milliseconds>/
files/        the size, time and digest of each file that was read: <source>/<number>.json
lock          held by the one driver that may use it
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Literal

from pydantic import ValidationError
from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.errors import RunError
from envelope_engine.events.report import Record
from envelope_engine.inputs.read_files import ReadFiles
from envelope_engine.outputs.locks import locked
from envelope_engine.outputs.single_file import write_whole
from envelope_engine.runtime.session import Session
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.options.inputs import InputOptions


class Source(Record):
    step: str
    # Its type, and the path of files.
    reads: str


class State(Record):
    format_version: Literal[1]
    id: str
    sources: list[Source]
    # Whether a clock comes after the sources, so that windows move while nothing arrives.
    ticks: bool


class Checkpoint:
    def __init__(self, path: str) -> None:
        self.folder = storage.absolute(path)
        self.spark_folder = self.folder / "spark"

    @contextmanager
    def opened(self, streams: Mapping[str, InputOptions]) -> Iterator[None]:
        with ExitStack() as held:
            try:
                self.confirm = held.enter_context(locked(self.folder / "lock", wait=False))
            except BlockingIOError:
                raise RunError(f"another driver is using the checkpoint {self.folder}") from None
            self.state = self._state(streams)
            # Spark fixes where a stream starts when it plans its first batch.
            self.is_new = not (self.spark_folder / "offsets").is_dir() or not storage.entries(
                self.spark_folder / "offsets"
            )
            yield

    def _state(self, streams: Mapping[str, InputOptions]) -> State:
        file = self.folder / "stream.json"
        sources = [
            Source(step=name, reads=" ".join([each.type, *each.files().values()])) for name, each in streams.items()
        ]
        ticks = any(each.window_millis for each in streams.values())
        # Batches count from the start again without Spark's part, and must not be taken for published ones.
        if not self.spark_folder.is_dir():
            storage.remove_tree(self.folder / "windows")
            storage.remove_tree(self.folder / "files")
            write_whole(
                file,
                State(format_version=1, id=secrets.token_hex(16), sources=sources, ticks=ticks)
                .model_dump_json()
                .encode(),
            )
        try:
            state = State.model_validate_json(file.read_bytes())
        except (ValidationError, FileNotFoundError):
            raise RunError(f"{file} is missing, damaged or from a later version") from None
        if sorted(map(str, state.sources)) != sorted(map(str, sources)) or state.ticks != ticks:
            known = ", ".join(f"{source.step} ({source.reads})" for source in state.sources)
            raise ConfigError(
                f"application.checkpoint.path: {self.folder} belongs to the streams {known}, "
                f"{'with' if state.ticks else 'without'} windows; keep those, or start anew with another path"
            )
        return state

    def read_files(self, source: int) -> ReadFiles:
        def latest(part: str) -> int:
            names = (file.name for file in storage.sizes_under(self.spark_folder / part))
            return max((int(name) for name in names if name.isdecimal()), default=-1)

        files = ReadFiles(self.folder / "files" / str(source))
        files.adopt(self.spark_folder / "sources" / str(source), is_last_pending=latest("offsets") > latest("commits"))
        return files

    def window(
        self, session: Session, source: int, messages: DataFrame | None, batch: int, millis: int, length: int
    ) -> list[storage.Location]:
        """Adds a batch's messages, and gives the files of all that arrived within the last `length` milliseconds."""
        folder = self.folder / "windows" / str(source)
        own = folder / f"{batch}-{millis}"
        storage.remove_tree(own)
        if messages is not None:
            session.write_parquet(messages, own)
        files = []
        for name in storage.entries(folder) if folder.is_dir() else ():
            if int(name.partition("-")[2]) > millis - length:
                files += [file for file in storage.sizes_under(folder / name) if file.suffix == ".parquet"]
            else:
                storage.remove_tree(folder / name)
        return sorted(files, key=str)
