"""Pinned rows as Spark's local checkpoints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, Observation, SparkSession

from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.pinning import Pinning
from envelope_engine.runtime.spark import plans


class SparkPinning(Pinning):
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark
        self._pins: list[DataFrame] | None = None

    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        level = StorageLevel(
            useDisk=True,  # Evicted rows cannot be computed again, since they might differ.
            useMemory=not storage_level.startswith("DISK"),
            useOffHeap=storage_level == "OFF_HEAP",
            deserialized=storage_level.startswith("MEMORY") and "SER" not in storage_level,
            replication=2 if storage_level.endswith("_2") else 1,
        )
        pinned = rows.localCheckpoint(eager=True, storageLevel=level)
        if self._pins is not None:
            self._pins.append(pinned)
        return pinned

    def pin_and_measure(self, rows: DataFrame, aggregates: Sequence[Column]) -> tuple[DataFrame, Mapping[str, Any]]:
        seen = Observation()
        return self.pin(rows.observe(seen, *aggregates)), seen.get

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """Spark would free it only at a full garbage collection."""
        self._pins = pins = list[DataFrame]()
        try:
            yield
        finally:
            self._pins = None
        for pinned in pins:
            plans.plan_of(pinned).rdd().unpersist(False)

    def count_in_passing(self, rows: DataFrame, condition: Column) -> tuple[DataFrame, Callable[[], int]]:
        seen: Any = Observation()

        def count() -> int:
            self.spark._jsc.sc().listenerBus().waitUntilEmpty()
            # A LIMIT sees fewer rows, and a sort sees some twice. Counting all rows is cheap: it needs no column.
            result = seen._jo.future().value()
            if result.isDefined() and result.get().get().size() and seen.get["all"] == rows.count():
                return int(seen.get["met"])
            return rows.where(condition).count()

        # Observing also keeps later filters from being pushed down, where each would repeat the expressions.
        return rows.observe(seen, F.count(F.lit(1)).alias("all"), F.count_if(condition).alias("met")), count

    def gathered(self, pinned: DataFrame) -> DataFrame:
        return pinned.coalesce(1) if plans.is_small(pinned) else pinned

    def varies(self, rows: DataFrame) -> bool:
        return plans.varies(rows)

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        return plans.worth_keeping(rows, uses)
