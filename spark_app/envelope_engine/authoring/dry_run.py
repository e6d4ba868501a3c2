"""Running a pipeline's steps so that nothing can be written.

A dry run stages nothing, and has no targets, handlers or checkpoint to call. Its storage and databases are read-only,
and its session refuses SQL that is not a query.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pyspark.sql import DataFrame

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.graph.caching import may_differ
from envelope_engine.engine.graph.execution import Execution
from envelope_engine.engine.graph.foresight import foreseen_without_staging, plan_of
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.readers import count_readers
from envelope_engine.engine.graph.roles import Selection, Sinks, SplitRows, Treatment
from envelope_engine.engine.graph.sources import OwnSources
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.engine.incremental.cursors import Cursors
from envelope_engine.engine.incremental.state import StateFolder
from envelope_engine.engine.runtime_attempts import RuntimeAttempts
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.gate import Gate
from envelope_engine.runtime.choice import RuntimeChoice
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.rows_table import RowsTable
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import ERRORED, DataStep, TaskStep
from envelope_engine.spec.model.streams import incremental_inputs
from envelope_engine.spec.options.tasks import ExceptionTaskOptions
from envelope_engine.transforms.udfs.registration import register_udfs

T = TypeVar("T")
STORED = "_stored"
Given = Mapping[str, Callable[[Context], DataFrame]]


@dataclass(frozen=True)
class DryRunScope:
    # The tables to make, with all that they need.
    wanted: Collection[str]
    # Tables that are not computed, but made by these functions.
    given: Given = field(default_factory=dict)
    measures: bool = False
    # Whether incremental inputs give what the next run would take, and not all their rows.
    takes_new_rows: bool = False
    # A test case opens no output. A table holds what is given for `<step>_stored`, or does not exist yet.
    is_a_case: bool = False

    def steps(self, graph: StepGraph) -> set[str]:
        """As they are written, before loops add suffixes."""
        needed = [written_step(view, graph) for view in self.wanted]
        found = set(needed)
        for name in needed:
            parents = () if name in self.given else set(graph.parents[name]) - found
            found.update(parents)
            needed += parents
        return found


def written_step(view: str, graph: StepGraph) -> str:
    if found := graph.written_step(view):
        return found
    raise ConfigError(graph.no_such_step(view))


def dry_run(
    pipeline: Pipeline, choice: RuntimeChoice, scope: DryRunScope, look: Callable[[GraphState], T], blamed: str = ""
) -> T:
    """What `look` makes of the tables. A failure in it is that of the step `blamed`."""
    selection = NeededSteps(scope.steps(pipeline.graph))  # A misspelt step need not wait for a runtime.

    def work(state: GraphState) -> T:
        caching = SampleCaching(state, scope.measures)
        state.foreseen |= {view.lower() for view in scope.wanted}
        cursors = None
        if scope.takes_new_rows and incremental_inputs(pipeline.spec.steps):
            cursors = Cursors(pipeline, StateFolder(pipeline, state.context.storage), state.context.run_id)
        sinks = CaseSinks(scope.given) if scope.is_a_case else PreviewSinks(state)
        Execution(state, selection, GivenSources(state, scope.given, cursors), sinks, caching).run()
        with blaming(blamed, state.session, state.queries):
            return look(state)

    return read_only(pipeline, choice, work, scope.measures)


def read_only(pipeline: Pipeline, choice: RuntimeChoice, work: Callable[[GraphState], T], measures: bool = False) -> T:
    """Calls `work` on the runtime that a run would get, and again if Spark has to take over."""
    recorder, storage = Recorder("dry-run", pipeline.redactor), Storage(pipeline, is_read_only=True)
    judged = pipeline if measures else replace(pipeline, spec=pipeline.spec.model_copy(update={"quality": Quality()}))

    def attempt() -> T:
        context = runtimes.context()
        register_udfs(context.session, pipeline.spec.udfs)
        return work(GraphState(pipeline, context, recorder, Gate(judged, storage)))

    with closing(RuntimeAttempts(pipeline, choice, recorder, storage)) as runtimes:
        return runtimes.with_fallback(attempt)


def table_of(state: GraphState, view: str) -> DataFrame:
    if view in state.tables:
        return state.tables[view]
    if view in state.graph.skipped:
        raise RunError("a decision skips it", view)
    raise RunError(f"it has no rows of its own{suggest(view, state.tables)}", view)


class NeededSteps(Selection):
    def __init__(self, needed: Collection[str]) -> None:
        self._needed = needed

    def treatment_of(self, node: Node) -> Treatment:
        return Treatment.RUN if node.written_name in self._needed else Treatment.PASS_OVER


class ExceptionTasks(Sinks):
    """The one task that changes nothing, so that a test case can expect its error."""

    def run_task(self, step: TaskStep, context: Context) -> None:
        if isinstance(step.task, ExceptionTaskOptions):
            step.task.create().run(context)


def require_output_login(state: GraphState, context: Context) -> None:
    state.pipeline.require_login(f"steps.{state.graph.nodes[context.step].written_name}.output")


class PreviewSinks(ExceptionTasks):
    def __init__(self, state: GraphState) -> None:
        self._state = state

    def foresee(self, step: DataStep, context: Context, suffixes: Sequence[str]) -> dict[str, DataFrame]:
        require_output_login(self._state, context)
        return super().foresee(step, context, suffixes)


class CaseSinks(ExceptionTasks):
    def __init__(self, given: Given) -> None:
        self._given = given

    def foresee(self, step: DataStep, context: Context, suffixes: Sequence[str]) -> dict[str, DataFrame]:
        stored, plan = self._given.get(context.step + STORED), plan_of(step, context.steps[context.step])
        table = RowsTable(context, stored(context) if stored else None)
        return foreseen_without_staging(step, context, suffixes, plan, lambda _: table)


class GivenSources:
    def __init__(self, state: GraphState, given: Given, cursors: Cursors | None) -> None:
        self._others, self._given = OwnSources(state, cursors), given

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated | SplitRows:
        if (name := node.written_name) not in self._given:
            return self._others.read(node, step, context)
        if not (step.input or step.deriver or step).has_errored:
            return self._given[name](context)
        no_rows = "SELECT CAST(NULL AS STRING) AS value, CAST(NULL AS STRING) AS _error LIMIT 0"
        errored = self._given.get(name + ERRORED, lambda _: context.session.sql(no_rows))
        return SplitRows(self._given[name](context), errored(context))


class NoCaching:
    """Computes no rows."""

    def kept(self, node: Node, step: DataStep, rows: DataFrame) -> DataFrame:
        return rows

    def counting_failures(self, node: Node, made: Translated) -> tuple[DataFrame, Callable[[], int]]:
        return made.rows, int


class SampleCaching(NoCaching):
    """Pins only so that all readers see the same rows, since few rows are wanted, or few are given."""

    def __init__(self, state: GraphState, measures: bool) -> None:
        self._state, self._measures, self._readers = state, measures, count_readers(state.pipeline.graph)

    def kept(self, node: Node, step: DataStep, rows: DataFrame) -> DataFrame:
        is_shared = self._readers[node.written_name] > 0 or self._measures
        return self._state.session.pinning.pin(rows) if is_shared and may_differ(self._state, node, rows) else rows
