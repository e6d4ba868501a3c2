"""The sinks of a real run: outputs, tasks and printing."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame

from envelope_engine.core.errors import Blocked, EmptyInput
from envelope_engine.engine.graph import places
from envelope_engine.engine.graph.foresight import foreseen, plan_of
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.printing import print_step
from envelope_engine.engine.graph.roles import Sinks, Sources
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.engine.publishing.handover import Handover
from envelope_engine.engine.publishing.lineage import Lineage, must_have_rows
from envelope_engine.engine.publishing.publisher import Publisher
from envelope_engine.engine.publishing.retries import Retry
from envelope_engine.quality.postprocessing import stage_reports
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.foresight import KIND
from envelope_engine.sdk.outputs import Staged
from envelope_engine.sdk.table_output import TablePlan, counted
from envelope_engine.spec.model.steps import CHANGES, DataStep, TaskStep


class Publishing(Sinks):
    """Stages each output as its step runs. The run then calls `review`, judges its checks, and calls `publish`."""

    def __init__(
        self, state: GraphState, echo: Callable[[Iterable[str]], None], confirm: Callable[[], None] = lambda: None
    ) -> None:
        """`confirm` raises unless this process still has the right to publish."""
        self.state, self._echo, self._confirm = state, echo, confirm
        self._publisher = Publisher(state.graph, state.recorder, state.context)
        self._lineage = Lineage(state)
        self.retry = Retry(state.pipeline, state.context, self._lineage)
        self._overwritten = places.Overwritten()
        self._emptied: Blocked | None = None
        # Set while Spark may yet take over.
        self.handover: Handover | None = None
        self._passed_over: set[str] = set()

    def take_over(self, earlier: "Publishing", sources: Sources) -> Sources:
        """From a native attempt, if that has published. Gives the sources to use in place of these."""
        if not (earlier.handover and earlier.handover.published):
            return sources
        self.retry, self._passed_over = earlier.retry, earlier.handover.published
        self.retry.context, self.retry.lineage = self.state.context, self._lineage
        return earlier.handover.resume_in(self.state, sources)

    def prepare(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if isinstance(node.step, DataStep) and node.step.output and not node.step.output.is_opaque:
                if self.state.context.attempt.may_repeat:
                    with blaming(node.name, self.state.session):
                        node.step.output.create().repair(self.state.context)
                self._overwritten.note(node.step)

    def note(self, node: Node, is_skipped: bool) -> None:
        self._publisher.note(node, node.step.writes and not is_skipped)

    def must_wait(self, node: Node) -> bool:
        reads = node.step.needs_published_data or node.written_name in self.state.pipeline.graph.reading_after_a_write
        return reads and self._publisher.follows_unpublished(node)

    def publish_before(self, nodes: Sequence[Node]) -> None:
        self._review(due := self._publisher.due_before(nodes))
        if self.handover and due:
            self.handover.save_before(due)
        self._publish(due)

    def before_reading(self, step: DataStep, context: Context) -> None:
        for output in self._overwritten.read_by(step):
            context.versions.of_outputs.setdefault(output.addresses()[0], output.create().version(context))

    def on_empty_input(self, node: Node, error: EmptyInput, context: Context) -> None:
        outputs = places.overwritten_from(self.state.pipeline.graph, node.written_name)
        if (
            isinstance(node.step, DataStep)
            and must_have_rows(node.step)
            and any(not each.is_opaque and each.create().version(context) not in (None, []) for each in outputs)
        ):
            raise Blocked(
                f"the input '{node.name}' feeds an overwrite, and {error.cause}. "
                "To let it empty a table, it also needs allow-empty: true"
            ) from error

    def show(self, step: DataStep, rows: DataFrame, context: Context) -> None:
        print_step(step, rows, context, self._echo)

    def run_task(self, step: TaskStep, context: Context) -> None:
        step.task.create().run(context)

    def stage(self, step: DataStep, context: Context) -> None:
        if context.step not in self._passed_over:
            self._note_staged(context.step, self._stage(step, context))

    def foresee(self, step: DataStep, context: Context, suffixes: Sequence[str]) -> dict[str, DataFrame]:
        staged = self._stage(step, context)
        assert isinstance(staged, TablePlan)
        tables = foreseen(context, staged.planned, suffixes)
        if CHANGES in tables:
            staged.counts = counted(map(tuple, tables[CHANGES].groupBy(column(KIND)).count().collect()))
        self._note_staged(context.step, staged)
        return tables

    def _stage(self, step: DataStep, context: Context) -> Staged:
        assert step.planner
        assert step.output
        started, rows = time.perf_counter_ns(), self.state.tables[context.step]
        staged: Staged = step.output.create().stage_plan(context, plan_of(step, rows))
        self._publisher.hold(context.step, staged, time.perf_counter_ns() - started)
        if step.planner.takes_snapshots and staged.rows and rows.isEmpty():
            self._emptied = self._emptied or self._lineage.empty_snapshot(context.step, staged.location)
        if step.planner.takes_snapshots and staged.rows and staged.has_stored_rows():
            self._emptied = self._emptied or self._lineage.partial_snapshot(context.step, staged.location)
        return staged

    def _note_staged(self, step: str, staged: Staged) -> None:
        self.state.progress.staged(step, staged.rows, staged.location, staged.counts)

    def review(self) -> None:
        """Once all steps have run. It does all that may yet need Spark, so that nothing does after a publish."""
        self._review(self._publisher.due_at_the_end())

    def _review(self, steps: Sequence[str]) -> None:
        self._publisher.check_chains(steps)
        staged = self._publisher.staged(steps)
        if not self.state.context.attempt.publish_key:  # A checkpoint or a cursor repeats the same rows.
            self.retry.review(staged)
        for step, each in staged.items():
            if each.replaces in ("all", "slice") and each.rows == 0 and step not in self.retry.published:
                with blaming(step, self.state.session):
                    if each.has_stored_rows():
                        self._emptied = self._emptied or self._lineage.emptied_by_an_input(step, each.location)

    def stage_reports(self) -> None:
        """DataQuality's postprocessors, once the checks are judged."""
        state = self.state
        for name, staged in stage_reports(state.context, state.gate.quality.postprocessing, state.recorder.snapshot()):
            self._publisher.hold_last(name, staged)

    def publish(self) -> None:
        self._publish(self._publisher.due_at_the_end())

    def _publish(self, steps: Sequence[str]) -> None:
        if self._emptied:
            raise self._emptied
        # Ctrl-C reaches only the main thread, which then waits here. So it never leaves some outputs behind.
        with ThreadPoolExecutor(1) as worker:
            worker.submit(
                self._publisher.publish, self._changes_first(steps), self.retry.published, self._confirm
            ).result()

    def _changes_first(self, steps: Sequence[str]) -> list[str]:
        """What is made from `<step>_changes` is published before that step, after which a retry would find none."""
        order, staged = list(steps), self._publisher.staged(steps)
        nodes = self.state.graph.nodes
        for step in (step for step in steps if step in nodes and CHANGES in self.state.foreseen_of(nodes[step])):
            at, joint = order.index(step), staged[step].joint
            apart = (s for s in order[at + 1 :] if s in nodes and (joint is None or staged[s].joint is not joint))
            early = [each for each in apart if self._lineage.reads_changes(each, step)]
            order[at:] = [*early, *(each for each in order[at:] if each not in early)]
        return order

    def discard(self) -> None:
        if self.handover:
            self.handover.end_attempt()
        self._publisher.discard()
