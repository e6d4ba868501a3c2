"""What components may ask of a runtime, beyond DataFrame expressions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from envelope_engine.columns import column

FileOptions = Mapping[str, str | bool | int]


@dataclass(frozen=True)
class FileSet:
    """The files of an input, listed once so that every reader sees the same ones."""

    paths: list[Path]
    # The folder whose `column=value` subfolders hold the files, and the values of each such column.
    base: Path | None = None
    partitions: dict[str, set[str]] = field(default_factory=dict)


class Session(ABC):
    runtime: ClassVar[Literal["spark", "native"]]
    spark: SparkSession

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
        self, rows: DataFrame, file_format: str, folder: Path, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        """Write into a new folder, and give the number of rows. Files sort by name into the rows' order."""

    def text_of(self, field: StructField) -> Column:
        """As Spark casts the column to a string."""
        return column(field.name).cast("string")

    def regex(self, java_pattern: str) -> str:
        """The pattern for `rlike` that matches the same whole values."""
        return java_pattern

    def quantile(self, value: Column, fraction: float, error: float) -> Column:
        """An aggregate: one of the values, whose rank is within `error` of the fraction."""
        return F.percentile_approx(value, fraction, max(10_000, math.ceil(1 / error)))

    def approximate_distinct(self, value: Column, error: float) -> Column:
        """An aggregate whose relative standard deviation is at most `error`."""
        # A finer sketch needs thousands of columns, and is then slower than an exact count.
        return F.approx_count_distinct(value, error) if error >= 0.01 else F.count_distinct(value)

    @abstractmethod
    def sql(self, query: str) -> DataFrame: ...

    @abstractmethod
    def register(self, name: str, rows: DataFrame) -> None:
        """Make the rows a table for later queries."""

    @abstractmethod
    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        """Compute the rows now and keep them, so that they never change."""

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
