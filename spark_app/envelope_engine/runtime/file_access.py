"""The part of a session that reads and writes data files."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import DataType, StructType

from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location

FileOptions = Mapping[str, str | bool | int]
# By a field's name: its id, and those within it. A list has an `element`, and a map a `key` and a `value`.
FieldIds = Mapping[str, tuple[int, "FieldIds"]]


@dataclass(frozen=True)
class FileSet:
    """The files of an input, listed once so that every reader sees the same ones."""

    paths: list[Location]
    # The folder whose `column=value` subfolders hold the files, and the values of each such column.
    base: Location | None = None
    partitions: dict[str, set[str]] = field(default_factory=dict)
    # Of CSV: each line that is neither empty nor a comment holds one whole row, with no stray quote. Unless there may
    # be comments, so does the first.
    has_regular_rows: bool = False


class FileAccess(ABC):
    """Turns files into rows and rows into files, in the formats that Spark knows."""

    # Whether whatever reads the rows can read this machine's files.
    is_local = True
    # Whether the methods for a table's files take `partition_by`. Each file then lies in folders named `column=value`.
    has_table_partitions = False
    # Whether it has the two methods for tables that know their columns by id.
    has_field_ids = False

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._short_lived: list[LocalLocation] | None = None

    def new_folder(self) -> LocalLocation:
        """A private one, which lasts as long as the session or, in a stream, the batch."""
        folder = LocalLocation(Path(tempfile.mkdtemp(dir=self._scratch)))
        if self._short_lived is not None:
            self._short_lived.append(folder)
        return folder

    @contextmanager
    def keeping_no_folders(self) -> Iterator[None]:
        """The new folders that are made within it are removed at its end."""
        self._short_lived = folders = list[LocalLocation]()
        try:
            yield
        finally:
            self._short_lived = None
        for folder in folders:
            folder.remove_tree()

    def unpack(self, files: FileSet) -> None:  # noqa: B027
        """A runtime that reads compressed text from copies makes them now, so that checks can read those too."""

    def unpacked(self, path: Location) -> Location:
        """A file with the same text."""
        return path

    @abstractmethod
    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        """`options` are Spark's."""

    @abstractmethod
    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        """Writes into a new folder, and gives the number of rows. Files sort by name into the rows' order."""

    @abstractmethod
    def read_parquet(
        self, files: Sequence[Location], schema: StructType, partition_by: Sequence[str] = ()
    ) -> DataFrame:
        """The files of a table. A column that a file lacks is null."""

    @abstractmethod
    def write_parquet(
        self, rows: DataFrame, folder: Location, files: int | None = None, partition_by: Sequence[str] = ()
    ) -> None:
        """Into a new folder, in any order, and if it would write one for each task, in at most so many files."""

    @abstractmethod
    def holding_rows(
        self,
        files: Sequence[Location],
        schema: StructType,
        narrow: Callable[[DataFrame], DataFrame],
        partition_by: Sequence[str] = (),
    ) -> list[Location]:
        """The table's files of which `narrow` keeps a row, and perhaps others."""

    def read_by_field_id(self, files: Sequence[Location], schema: StructType, ids: FieldIds) -> DataFrame:
        raise NotImplementedError

    def write_with_field_ids(
        self, rows: DataFrame, folder: Location, partition_by: Sequence[str], ids: FieldIds
    ) -> None:
        """As `write_parquet`."""
        raise NotImplementedError

    def usual_value(self, text: Column, kind: DataType) -> Column:
        """A cast of a file's text that is known to be a usual spelling of the type, and so needs no check."""
        return text.cast(kind)

    @property
    def overwrites_dynamically(self) -> bool:
        """Whether Spark's `partitionOverwriteMode` is dynamic."""
        return False
