"""The part of a session that moves rows between the runtime and Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructField, StructType

from envelope_engine.runtime.file_access import FileAccess

# For a passing Parquet file. Encoding it well would only cost time.
READ_AT_ONCE = {"store_schema": False, "use_dictionary": False, "write_statistics": False, "compression": "none"}


class RowTransfer(ABC):
    """Rows go a batch at a time, so that memory does not grow with them."""

    def __init__(self, files: FileAccess) -> None:
        self._files = files

    @abstractmethod
    def batches(self, rows: DataFrame) -> Iterator[Any]:
        """As Arrow batches."""

    @abstractmethod
    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        """With values as Spark casts them to strings."""

    def fingerprint(self, rows: DataFrame) -> tuple[object, ...]:
        """The same for the same rows in any order, on one runtime."""
        digest = "sum(CAST(xxhash64(CAST(struct(*) AS STRING)) AS DECIMAL(20, 0)))"
        return tuple(rows.selectExpr("count(*)", digest).collect()[0])

    def each_partition(self, rows: DataFrame, work: Callable[[int, Iterator[Any]], int]) -> dict[int, int]:
        """Calls `work` with a task attempt's number and its batches. Gives the results of the attempts that count."""
        return {0: work(0, self.batches(rows))}

    def from_some_columns(self, schema: StructType, is_given: Sequence[bool], batches: Iterable[Any]) -> DataFrame:
        """As `from_batches`, where those hold only some of the columns. A query that uses another one fails."""
        if not all(is_given):
            raise NotImplementedError("only the native runtime leaves columns unread")
        return self.from_batches(schema, batches)

    def from_batches(self, schema: StructType, batches: Iterable[Any]) -> DataFrame:
        """Rows from Arrow batches, which pass through a file and not through memory."""
        file = self._files.new_folder() / "rows.parquet"
        positional = StructType([StructField(f"c{n}", field.dataType) for n, field in enumerate(schema)])
        with pq.ParquetWriter(file.path, to_arrow_schema(positional), **READ_AT_ONCE) as writer:
            for batch in batches:
                writer.write_batch(batch.rename_columns(positional.names))
        return self._files.read_parquet([file], positional).toDF(*schema.names)
