"""Taking a micro-batch's messages from their sources, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated
from envelope_engine.expressions import F
from envelope_engine.inputs.base import StreamInput
from envelope_engine.streaming.checkpoint import Checkpoint
from envelope_engine.streaming.query import TICK, Batch, Query


@dataclass(frozen=True)
class Taken:
    # By step, what gives its rows.
    rows: Mapping[str, Callable[[Context], DataFrame | Translated]]
    # The steps that have no messages.
    idle: set[str]
    # Without those that a window still holds.
    arrived: int


def take(
    context: Context, batch: Batch, inputs: Mapping[str, StreamInput[Any]], checkpoint: Checkpoint, interval: int
) -> Taken:
    session, [(first, source), *others] = context.session, inputs.items()
    if source.translates_lazily and not (others or checkpoint.state.ticks):
        return _translated(replace(context, step=first), source, batch)
    counts = [F.count(f"s{n}").alias(f"s{n}") for n in range(len(inputs))]
    rows, found = session.pin_and_measure(batch.rows, counts + [F.max(TICK).alias(TICK)] * checkpoint.state.ticks)
    readers, idle, arrived = {}, set(), 0
    for n, (name, source) in enumerate(inputs.items()):
        messages, size = Query.messages_of(rows, n), found.get(f"s{n}", 0)
        arrived += size
        if length := source.options.window_millis:
            millis = found[TICK] // interval * interval
            files = checkpoint.window(session, n, messages if size else None, batch.number, millis, length)
            messages, size = session.read_parquet(files, messages.schema), len(files)
        readers[name] = partial(source.read_batch, messages=messages)
        idle |= set() if size else {name}
    return Taken(readers, idle, arrived)


def _translated(context: Context, source: StreamInput[Any], batch: Batch) -> Taken:
    """A lone stream is translated as it is read, so its raw messages are never kept."""
    made = source.read_batch(context, Query.messages_of(batch.rows, 0))
    assert isinstance(made, Translated)
    counts = [F.count(F.lit(1)).alias("all"), F.count_if(made.failed).alias("failed")]
    rows, found = context.session.pin_and_measure(made.rows, counts)
    pinned, size = replace(made, rows=rows, failures=found.get("failed", 0)), found.get("all", 0)
    return Taken({context.step: lambda _: pinned}, set() if size else {context.step}, size)
