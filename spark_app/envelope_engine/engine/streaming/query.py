"""The one Structured Streaming query of a pipeline, whose micro-batches are handed to the caller's thread."""

import json
import queue
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.session import Session

TICK = "tick"


@dataclass
class MicroBatch:
    number: int
    rows: DataFrame
    handled: threading.Event = field(default_factory=threading.Event)
    # Only then does Spark record it as done.
    is_published: bool = False


class StreamingQuery:
    def __init__(self, session: Session, streams: Sequence[DataFrame], ticks: bool) -> None:
        self.session = session
        # `foreachBatch` serves one query, so each stream's messages travel in a column of their own.
        parts = [rows.select(F.struct("*").alias(f"s{n}")) for n, rows in enumerate(streams)]
        if ticks:
            clock = session.spark.readStream.format("rate-micro-batch").options(rowsPerBatch=1, numPartitions=1).load()
            # A batch that is repeated has the same time.
            parts.append(clock.select(F.unix_millis(F.current_timestamp()).alias(TICK)))
        self._rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), parts)
        self._batches: queue.SimpleQueue[MicroBatch] = queue.SimpleQueue()
        self._stopping = threading.Event()

    def start(self, checkpoint: str, interval_millis: int | None) -> None:
        """With no interval, it ends once it has taken all that is there now."""
        writer = self._rows.writeStream.foreachBatch(self._hand_over).option("checkpointLocation", checkpoint)
        trigger: Any = (
            {"processingTime": f"{interval_millis} milliseconds"} if interval_millis else {"availableNow": True}
        )
        self._query = writer.trigger(**trigger).start()

    def _hand_over(self, rows: DataFrame, number: int) -> None:
        batch = MicroBatch(number, rows)
        self._batches.put(batch)
        while not (batch.handled.wait(0.1) or self._stopping.is_set()):
            pass
        if not batch.is_published:
            raise InterruptedError("the micro-batch was not published")

    def next_batch(self, seconds: float) -> MicroBatch | None:
        try:
            batch = self._batches.get(timeout=seconds)
        except queue.Empty:
            return None
        batch.rows = self.session.jvm.adopt(batch.rows)
        return batch

    @staticmethod
    def messages_of(rows: DataFrame, stream: int) -> DataFrame:
        return rows.where(F.col(f"s{stream}").isNotNull()).select(f"s{stream}.*")

    @property
    def is_active(self) -> bool:
        return self._query.isActive

    def raise_if_failed(self) -> None:
        if error := self._query.exception():
            raise error

    def progress(self) -> dict[str, Any] | None:
        """Spark's own account of the latest batch that it has recorded, or of an idle trigger after that."""
        latest = self._query._jsq.lastProgress()
        return json.loads(latest.json()) if latest else None

    def stop(self) -> None:
        self._stopping.set()
        self._query.stop()
