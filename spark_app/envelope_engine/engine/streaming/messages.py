"""Taking a micro-batch's messages from their sources, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from envelope_engine.engine.streaming.checkpoint import Checkpoint
from envelope_engine.engine.streaming.query import TICK, MicroBatch, StreamingQuery
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.inputs import StreamInput
from envelope_engine.transforms.translators.applying import pinned


@dataclass(frozen=True)
class BatchMessages:
    # By step, what gives its rows.
    rows: Mapping[str, Callable[[Context], DataFrame | Translated]]
    # The steps that have no messages.
    idle: set[str]
    # Without those that a window still holds.
    arrived: int


def take(
    context: Context, batch: MicroBatch, inputs: Mapping[str, StreamInput[Any]], checkpoint: Checkpoint, interval: int
) -> BatchMessages:
    session, [(first, source), *others] = context.session, inputs.items()
    if source.translates_lazily and not (others or checkpoint.state.ticks):
        return _translated(replace(context, step=first), source, batch)
    counts = [F.count(f"s{n}").alias(f"s{n}") for n in range(len(inputs))]
    rows, found = session.pinning.pin_and_measure(
        batch.rows, counts + [F.max(TICK).alias(TICK)] * checkpoint.state.ticks
    )
    readers, idle, arrived = {}, set(), 0
    for n, (name, source) in enumerate(inputs.items()):
        messages, size = StreamingQuery.messages_of(rows, n), found.get(f"s{n}", 0)
        arrived += size
        if length := source.options.window_millis:
            millis = found[TICK] // interval * interval
            files = checkpoint.window(session, n, messages if size else None, batch.number, millis, length)
            messages, size = session.files.read_parquet(files, messages.schema), len(files)
        readers[name] = partial(source.read_batch, messages=messages)
        idle |= set() if size else {name}
    return BatchMessages(readers, idle, arrived)


def _translated(context: Context, source: StreamInput[Any], batch: MicroBatch) -> BatchMessages:
    """A lone stream is translated as it is read, so its raw messages are never kept."""
    made = source.read_batch(context, StreamingQuery.messages_of(batch.rows, 0))
    assert isinstance(made, Translated)
    kept = pinned(context, made)
    return BatchMessages({context.step: lambda _: kept}, set() if kept.size else {context.step}, kept.size)
