"""What components may ask of a runtime, beyond DataFrame expressions."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructField, StructType

from envelope_engine.errors import NeedsSpark
from envelope_engine.storage import Location

FileOptions = Mapping[str, str | bool | int]


@dataclass(frozen=True)
class FileSet:
    """The files of an input, listed once so that every reader sees the same ones."""

    paths: list[Location]
    # The folder whose `column=value` subfolders hold the files, and the values of each such column.
    base: Location | None = None
    partitions: dict[str, set[str]] = field(default_factory=dict)
    # Of CSV: in each file the first line and every other that is not empty holds one whole row, with no stray quote.
    has_regular_rows: bool = False


class Session(ABC):
    runtime: ClassVar[Literal["spark", "native"]]
    # The class of what stands for a DataFrame.
    rows_type: ClassVar[type] = DataFrame

    def __init__(self) -> None:
        # Only this user can read it.
        self.scratch = tempfile.TemporaryDirectory(prefix="envelope-")

    def new_folder(self) -> Path:
        """A private one, which lasts as long as the session or, in a stream, the batch."""
        return Path(tempfile.mkdtemp(dir=self.scratch.name))

    @property
    def is_local(self) -> bool:
        """Whether whatever reads the rows can read this machine's files."""
        return True

    @property
    @abstractmethod
    def spark(self) -> SparkSession: ...

    @abstractmethod
    def needs_spark(self, what: str) -> None:
        """Say that the data holds something that only Spark is known to get right."""

    @abstractmethod
    def load_connector(self, name: str) -> None:
        """Make one of the connectors in `jars.py` usable."""

    @abstractmethod
    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        """`options` are Spark's."""

    @abstractmethod
    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        """Write into a new folder, and give the number of rows. Files sort by name into the rows' order."""

    @abstractmethod
    def read_parquet(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        """The files of a table. A column that a file lacks is null."""

    @abstractmethod
    def write_parquet(self, rows: DataFrame, folder: Location) -> None:
        """Into a new folder, in any order."""

    @abstractmethod
    def files_with_rows(
        self, files: Sequence[Location], schema: StructType, narrow: Callable[[DataFrame], DataFrame]
    ) -> list[Location]:
        """Those of a table's files of which `narrow` keeps a row, and perhaps others."""

    @abstractmethod
    def batches(self, rows: DataFrame) -> Iterator[Any]:
        """The rows in this process, as one Arrow batch at a time."""

    def each_partition(self, rows: DataFrame, work: Callable[[int, Iterator[Any]], int]) -> dict[int, int]:
        """Calls `work` with an attempt's number and its Arrow batches. Gives the results of the attempts that count."""
        return {0: work(0, self.batches(rows))}

    def from_batches(self, schema: StructType, batches: Iterable[Any]) -> DataFrame:
        """Rows from Arrow batches, which pass through a file and not through memory."""
        file = self.new_folder() / "rows.parquet"
        positional = StructType([StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
        with pq.ParquetWriter(file, to_arrow_schema(positional), store_schema=False) as writer:
            for batch in batches:
                writer.write_batch(batch.rename_columns(positional.names))
        return self.read_parquet([file], positional).toDF(*schema.names)

    def gathered(self, rows: DataFrame) -> DataFrame:
        """Few rows in one partition, where grouping them needs no shuffle."""
        return rows

    def usual_value(self, text: Column, kind: DataType) -> Column:
        """A cast of text that is known to be a usual spelling of the type."""
        return text.cast(kind)

    @property
    def overwrites_dynamically(self) -> bool:
        return False

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Only while publishing, when no other step runs."""
        before = {key: self.spark.conf.get(key, None) for key in values}
        for key, value in values.items():
            self.spark.conf.set(key, value)
        try:
            yield
        finally:
            for key, old in before.items():
                self.spark.conf.unset(key) if old is None else self.spark.conf.set(key, old)

    def java_session(self) -> Any:
        raise NeedsSpark("a Java library")

    def java_class(self, name: str) -> Any:
        raise NeedsSpark(f"the Java class {name}")

    def own_java_class(self, connector: str | None, source: Path) -> Any:
        """One of ours, which uses that connector's jars. Executors can load it too."""
        raise NeedsSpark(f"the {connector or 'JDBC'} connector")

    def map_in_java(self, rows: DataFrame, function: Any, result: StructType) -> DataFrame:
        """`function` is a MapPartitionsFunction from rows to rows."""
        raise NeedsSpark("a Java function")

    def sql_without_steps(self, query: str) -> DataFrame:
        """A query on the catalog's tables, which no step's name hides."""
        raise NeedsSpark("a query on a catalog")

    @abstractmethod
    def sql(self, query: str) -> DataFrame: ...

    @abstractmethod
    def register(self, name: str, rows: DataFrame) -> None:
        """Make the rows a table for later queries."""

    @abstractmethod
    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        """Compute the rows now and keep them, so that they never change."""

    def pin_and_measure(self, rows: DataFrame, aggregates: Sequence[Column]) -> tuple[DataFrame, Mapping[str, Any]]:
        """Also the aggregates' values by name, from the same scan. With no rows, some may be missing."""
        pinned = self.pin(rows)
        return pinned, pinned.agg(*aggregates).collect()[0].asDict()

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """What is pinned within it is freed at its end."""
        yield

    def adopt(self, rows: DataFrame) -> DataFrame:
        """Rows of another session, such as a micro-batch, in this one."""
        raise NeedsSpark("a stream")

    def count_in_passing(self, rows: DataFrame, condition: Column) -> tuple[DataFrame, Callable[[], int]]:
        """The rows to use in place of these, and a function that later tells how many of them meet the condition."""
        return rows, rows.where(condition).count

    @abstractmethod
    def varies(self, rows: DataFrame) -> bool:
        """Whether computing the rows twice may give different ones."""

    @abstractmethod
    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        """Whether pinning is cheaper than computing the rows for each use."""

    @abstractmethod
    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        """The rows, a few at a time, with values as Spark casts them to strings."""

    @abstractmethod
    def explain(self, error: Exception) -> str | None:
        """The cause of a failure that the runtime reported, or None for any other error."""

    def failing_sql(self, error: Exception) -> str | None:
        """The piece of a query that a failure points at."""
        return None

    @abstractmethod
    def cancel(self) -> None:
        """Stop what is running. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...
