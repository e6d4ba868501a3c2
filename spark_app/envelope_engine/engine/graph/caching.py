"""Deciding which steps' rows a run pins: those that could differ between two uses, and those that are costly."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame

from envelope_engine.engine.graph import places
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.readers import count_readers, reads_to_write
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Translated
from envelope_engine.spec.model.steps import DataStep


def may_differ(state: GraphState, node: Node, rows: DataFrame) -> bool:
    """Whether two uses of the step's rows may see different ones."""
    source = node.step.input if isinstance(node.step, DataStep) else None
    is_live = source is not None and source.consistency == "live" and not (source.is_stream or source.increments)
    return is_live or state.session.pinning.varies(rows)


def pin_and_count_failures(state: GraphState, made: Translated) -> tuple[DataFrame, Callable[[], int]]:
    if not made.can_fail or made.failures is not None:
        return made.rows, partial(int, made.failures or 0)
    both, found = state.session.pinning.pin_and_measure(made.rows, [F.count_if(made.failed).alias("failed")])
    return both, partial(int, found.get("failed", 0))


class RunCaching:
    """For a run that writes and measures all its rows."""

    def __init__(self, state: GraphState) -> None:
        self.state, self.pinning = state, state.session.pinning
        self._readers = count_readers(state.pipeline.graph)
        self._written_early = places.WrittenEarly(state.pipeline.graph)

    def _uses(self, node: Node) -> int:
        own = reads_to_write(node.step) + (isinstance(node.step, DataStep) and node.step.print_data)
        return self._readers[node.written_name] + own + self.state.gate.reads_of(node.name) + self.state.counts_rows

    def kept(self, node: Node, step: DataStep, rows: DataFrame) -> DataFrame:
        if not self.should_pin(node, step, rows):
            return rows
        if may_differ(self.state, node, rows):
            self.state.unrepeatable.add(node.name)
        if step.deriver and self._readers[node.written_name] and self.pinning.varies(rows):
            self.state.varying.add(node.name)
        return self.pinning.pin(rows, step.storage_level)

    def should_pin(self, node: Node, step: DataStep, rows: DataFrame) -> bool:
        if step.cache or self._written_early.may_change(step):
            return True
        uses = self._uses(node)
        # One reader is enough: a query may read a table twice.
        if (self._readers[node.written_name] or uses > 1) and may_differ(self.state, node, rows):
            return True
        return step.cache is None and uses > 0 and self.pinning.worth_keeping(rows, uses)

    def counting_failures(self, node: Node, made: Translated) -> tuple[DataFrame, Callable[[], int]]:
        """Translates once: rows with several uses are pinned, and with a single use failures are counted on the way."""
        needs_counting = made.can_fail and made.failures is None
        has_one_use = self._uses(node) <= 1 and not self._written_early
        if may_differ(self.state, node, made.rows):
            self.state.unrepeatable.add(node.name)
        elif needs_counting and has_one_use:
            return self.pinning.count_in_passing(made.rows, made.failed)
        return pin_and_count_failures(self.state, made)
