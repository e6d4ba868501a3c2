"""Functions that Spark's executors run on Arrow batches."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import TaskContext


def pack(batches: Iterable[Any]) -> Iterator[Any]:
    """Each batch as one value, so that the driver need not unpickle rows."""
    for batch in batches:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield pa.record_batch({"packed": [sink.getvalue().to_pybytes()]})


def attempt(work: Callable[[int, Iterator[Any]], int], batches: Iterable[Any]) -> Iterator[Any]:
    batches, task = iter(batches), TaskContext.get()
    if task and (first := next(batches, None)) is not None:
        number = task.taskAttemptId()
        yield pa.record_batch({"attempt": [number], "result": [work(number, chain([first], batches))]})
