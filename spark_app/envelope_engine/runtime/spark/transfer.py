"""Rows between Spark and Python."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.file_access import FileAccess
from envelope_engine.runtime.spark import executor_work, plans
from envelope_engine.runtime.transfer import RowTransfer


class SparkTransfer(RowTransfer):
    def __init__(self, files: FileAccess, spark: SparkSession) -> None:
        super().__init__(files)
        self.spark = spark

    def batches(self, rows: DataFrame) -> Iterator[Any]:
        if plans.is_small(rows):  # Starting a Python worker would take longer than the work.
            yield from rows.toArrow().to_batches()
            return
        for [packed] in rows.mapInArrow(executor_work.pack, "packed binary").toLocalIterator(True):
            yield from pa.ipc.open_stream(bytes(packed))

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        unique = (rows.limit(limit) if limit else rows).toDF(*(f"c{index}" for index in range(len(rows.columns))))
        return unique.select(*(F.col(name).cast("string") for name in unique.columns)).toLocalIterator()

    def each_partition(self, rows: DataFrame, work: Callable[[int, Iterator[Any]], int]) -> dict[int, int]:
        if plans.is_small(rows):
            return super().each_partition(rows, work)
        results = rows.mapInArrow(partial(executor_work.attempt, work), "attempt long, result long")
        return {row["attempt"]: row["result"] for row in results.collect()}

    def from_batches(self, schema: StructType, batches: Iterable[Any]) -> DataFrame:
        if self._files.is_local:
            return super().from_batches(schema, batches)
        # Executors cannot read the driver's disk.
        return self.spark.createDataFrame(pa.Table.from_batches(batches, to_arrow_schema(schema.toNullable())))
