"""Letting Spark take over a native attempt that has published early.

Spark starts from the top and passes over what is published. The rows that it could not make again are saved for it
before each such publish.
"""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.core.errors import NeedsSpark, RunError
from envelope_engine.core.report import StepReport
from envelope_engine.engine.graph import places
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.roles import Sources, SplitRows
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.fs.local import LocalLocation
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.failures import blaming
from envelope_engine.spec.model.steps import ERRORED, DataStep


class Handover:
    """What one native attempt leaves."""

    def __init__(self, state: GraphState) -> None:
        self._state, self._written = state, places.WrittenEarly(state.pipeline.graph)
        self._folders = ExitStack()
        self._saved: dict[str, tuple[LocalLocation, StructType]] = {}
        self._looked_at = 0
        # As they stood at the latest publish.
        self._versions: dict[str, object] = {}
        self._reports: dict[str, StepReport] = {}
        self.published: set[str] = set()

    def save_before(self, steps: Sequence[str]) -> None:
        state = self._state
        if foreseen := [step for step in steps if state.foreseen_of(state.graph.nodes[step])]:
            raise NeedsSpark(f"the result of '{foreseen[0]}' is read both before and after its publish")
        for node in state.ran[self._looked_at :]:
            if node.name in state.unrepeatable or (
                isinstance(node.step, DataStep) and self._written.is_read_by(node.step)
            ):
                with blaming(node.name, state.session, state.queries):
                    for view in state.tables.keys() & {node.name, node.name + ERRORED}:
                        self._save(view)
        self._looked_at, self._versions = len(state.ran), dict(state.context.versions.of_inputs)

    def _save(self, view: str) -> None:
        folder = LocalLocation(Path(self._folders.enter_context(tempfile.TemporaryDirectory(prefix="envelope-"))))
        rows = self._state.tables[view]
        self._state.session.files.write(rows, "parquet", folder, {}, ())
        self._saved[view] = folder, rows.schema

    def end_attempt(self) -> None:
        """Before the next attempt starts the steps' reports anew."""
        report = self._state.recorder.snapshot()
        self.published, self._reports = set(report.published), report.steps

    def resume_in(self, state: GraphState, sources: Sources) -> Sources:
        """Gives the sources for Spark's attempt."""
        earlier, self._state, self._sources = self._state, state, sources
        state.gate.load_results |= earlier.gate.load_results
        state.varying |= earlier.varying & self._saved.keys()
        state.context.versions.of_outputs.update(earlier.context.versions.of_outputs)
        return self

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated | SplitRows:
        versions, name = context.versions.of_inputs, node.name
        if name in self.published:
            earlier = self._reports[name]
            self._state.progress.staged(name, earlier.rows, earlier.output or "", earlier.changes)
        if name not in self._saved:
            rows = self._sources.read(node, step, context)
            if name in self._versions and versions.get(name) != self._versions[name]:
                raise RunError(
                    "its input changed while Spark took over, after an early publish, so finishing would mix two "
                    "versions; nothing more was published"
                )
            return rows
        versions |= {name: self._versions[name]} if name in self._versions else {}
        if name + ERRORED not in self._saved:
            return self._saved_rows(name)
        errored = self._saved_rows(name + ERRORED)
        self._state.progress.count_errored(name, errored.count())
        return SplitRows(self._saved_rows(name), errored)

    def _saved_rows(self, view: str) -> DataFrame:
        folder, schema = self._saved[view]
        return self._state.session.files.read_parquet(list(folder.sizes_under()), schema)

    def close(self) -> None:
        self._folders.close()
