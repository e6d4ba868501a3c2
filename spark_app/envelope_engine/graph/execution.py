"""One attempt at a pipeline's steps on one runtime, up to the point where the outputs are staged."""

import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated
from envelope_engine.errors import Blocked, EmptyInput, RunError
from envelope_engine.events.recorder import Recorder
from envelope_engine.events.types import EventType
from envelope_engine.expressions import F
from envelope_engine.graph import shaping
from envelope_engine.graph.decisions import decide, rejected_by
from envelope_engine.graph.failures import blaming
from envelope_engine.graph.live_graph import LiveGraph, Node
from envelope_engine.graph.loops import Iteration, iterations_of, unroll
from envelope_engine.graph.progress import StepProgress
from envelope_engine.graph.publisher import Publisher
from envelope_engine.graph.retries import Retry
from envelope_engine.graph.scheduler import Job, run_graph
from envelope_engine.graph.sources import Sources, must_have_rows
from envelope_engine.planners.base import Change
from envelope_engine.quality.gate import Gate
from envelope_engine.quality.postprocessing import stage_reports
from envelope_engine.spec.graph_rules import check_paths
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.steps import ERRORED, DataStep, DecisionStep, LoopStep, TaskStep
from envelope_engine.udfs.registration import register_udfs


class Execution:
    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, gate: Gate) -> None:
        self.pipeline = pipeline
        self.session = context.session
        self.recorder = recorder
        self.gate = gate
        self.graph = LiveGraph(pipeline.graph, pipeline.step_trees, pipeline.base)
        self.progress = StepProgress(recorder, self.graph.nodes)
        # The tables that it has made from something new.
        self.fresh: set[str] = set()
        self.tables: dict[str, DataFrame] = {}
        self.base_context = replace(context, steps=self.tables)
        self.publisher = Publisher(self.graph, recorder, self.base_context)
        self.sources = Sources(self.graph, self.tables, self.base_context)
        self.retry = Retry(pipeline, self.base_context, self.sources)
        self.queries: dict[str, str] = {}
        self._emptied: Blocked | None = None
        self.errored_counts: dict[str, Callable[[], int]] = {}
        self.counts_rows = recorder.counts_rows or recorder.wants(EventType.DATA_STEP_DATA_GENERATED)
        self.readers = shaping.count_readers(pipeline.graph)
        self.overwritten = shaping.Overwritten()
        self.replaced_early = shaping.replaced_early(pipeline.graph)

    def stage_all(self) -> None:
        self._repair(list(self.graph.nodes.values()))
        self._prepare()
        run_graph(self.graph, self, self.pipeline.spec.application.threads)
        for name, count in self.errored_counts.items():
            with blaming(name, self.session):
                self.progress.count_errored(name, count())
        self.gate.measure_across_steps(self.base_context, self.fresh)
        self.gate.note_absent(self.graph, self.tables)
        self._review(self.publisher.due_at_the_end())

    def _review(self, steps: Sequence[str]) -> None:
        """All that may yet need Spark comes before the first publish."""
        self.publisher.check_chains(steps)
        staged = self.publisher.staged(steps)
        if not self.base_context.stream_id:  # A stream's checkpoint gives a repeated batch the same rows.
            self.retry.review(staged)
        for step, each in staged.items():
            if each.replaces == "all" and each.rows == 0 and step not in self.retry.published:
                with blaming(step, self.session):
                    if each.has_stored_rows():
                        self._emptied = self._emptied or self.sources.emptied_by_an_input(step, each.location)

    def stage_reports(self) -> None:
        for name, staged in stage_reports(
            self.base_context, self.gate.quality.postprocessing, self.recorder.snapshot()
        ):
            self.publisher.hold_last(name, staged)

    def publish_all(self) -> None:
        self._publish(self.publisher.due_at_the_end())

    def waits_for_publishing(self, node: Node) -> bool:
        return node.step.needs_published_data and self.publisher.follows_unpublished(node)

    def publish_before(self, nodes: Sequence[Node]) -> None:
        self.gate.measure_across_steps(self.base_context, self.fresh)
        self.gate.stop_if_blocked()
        self._review(due := self.publisher.due_before(nodes))
        self._publish(due)

    def cancel(self) -> None:
        self.session.cancel()

    def start(self, node: Node, submit: Callable[[Job], None]) -> None:
        self.publisher.note(node, node.step.writes)
        dependencies = {view: self.tables[view] for view in node.views if view in self.tables}
        aliases = {name: self.tables[view] for name, view in node.aliases.items() if view in self.tables}
        context = replace(
            self.base_context,
            step=node.name,
            dependencies=dependencies,
            steps=ChainMap(aliases, self.tables),
        )
        submit(self._job(node, partial(self._run, node, context, submit)))

    def _prepare(self) -> None:
        register_udfs(self.session, self.pipeline.spec.udfs)

    def _is_idle(self, node: Node) -> bool:
        """Then it becomes a table, and is neither written, measured nor printed."""
        return False

    def _confirm(self) -> None:
        """Raises unless this process still has the right to publish."""

    def _job(self, node: Node, work: Job) -> Job:
        self.progress.expect(node.name)

        def job() -> Callable[[], None]:
            with blaming(node.name, self.session, self.queries), self.progress.working(node.name):
                then = work()

            def finish() -> None:
                with blaming(node.name, self.session):
                    if then:
                        then()
                self.progress.done(node.name)

            return finish

        return job

    def _run(self, node: Node, context: Context, submit: Callable[[Job], None]) -> Callable[[], None]:
        step = node.step
        if isinstance(step, LoopStep):
            return partial(self._unroll, node, iterations_of(step, context))
        if isinstance(step, DecisionStep):
            return partial(self._prune, node, step, decide(step, context))
        is_idle = self._is_idle(node)
        if isinstance(step, TaskStep):
            if not is_idle:
                step.task.create().run(context)
            return partial(self.graph.finish, node.name)
        assert isinstance(step, DataStep)
        self._make_rows(node, step, context)

        def then() -> None:
            # Later steps need only the table, so they run while this one is written and measured.
            self.graph.finish(node.name)
            if is_idle:
                return
            self.fresh |= {node.name, node.name + ERRORED}
            if step.output:
                submit(self._job(node, partial(self._stage, step, context)))
            for view in (node.name, node.name + ERRORED):
                if view in self.tables and self.gate.measures(view):
                    submit(self._job(node, partial(self.gate.measure, self.base_context, view)))

        return then

    def _make_rows(self, node: Node, step: DataStep, context: Context) -> None:
        started = time.perf_counter_ns()
        if isinstance(step.deriver, SqlDeriverOptions) and step.deriver.literal:
            self.queries[node.name] = step.deriver.literal
        try:
            made = self._source(step, context)
        except EmptyInput as error:
            outputs = shaping.overwritten_from(self.pipeline.graph, node.written_name) if must_have_rows(step) else []
            if any(not each.is_opaque and each.create().version(context) not in (None, []) for each in outputs):
                raise Blocked(
                    f"the input '{node.name}' feeds an overwrite, and {error.cause}. "
                    "To let it empty a table, it also needs allow-empty: true"
                ) from error
            raise
        if not isinstance(made, (self.session.rows_type, Translated)):
            raise RunError(f"its source gave {type(made).__name__} instead of a DataFrame")
        rows = shaping.partition(
            step, self._split(node, made) if isinstance(made, Translated) else cast(DataFrame, made)
        )
        if self._should_pin(node, step, rows):
            if step.deriver and self.readers[node.written_name] and self.session.varies(rows):
                self.sources.varying.add(node.name)
            rows = self.session.pin(rows, step.storage_level)
        self._register(node.name, rows.hint("broadcast") if step.small else rows)
        if self._is_idle(node):
            return
        if self.counts_rows:
            self.progress.generated(node.name, rows.count(), time.perf_counter_ns() - started)
        shaping.print_step(step, rows, context)

    def _source(self, step: DataStep, context: Context) -> object:
        self.gate.check_files(context)
        if step.input:
            self.gate.check_files_behind(context, self.graph)
        for output in self.overwritten.read_by(step):
            context.versions_read.setdefault(output.addresses()[0], output.create().version(context))
        return (
            step.input.create().read(context) if step.input else step.deriver and step.deriver.create().derive(context)
        )

    def _split(self, node: Node, made: Translated) -> DataFrame:
        """Translates once: the rows are kept for several uses, and for a single one errors are counted on the way."""
        count: Callable[[], int]
        if not made.can_fail or made.failures is not None:
            both, count = made.rows, partial(int, made.failures or 0)
        elif not self._counts_in_passing(node) or self.session.varies(made.rows):
            both, found = self.session.pin_and_measure(made.rows, [F.count_if(made.failed).alias("failed")])
            count = partial(int, found.get("failed", 0))
        else:
            both, count = self.session.count_in_passing(made.rows, made.failed)
        self.errored_counts[node.name] = count
        self._register(node.name + ERRORED, both.where(made.failed).select(*made.errored))
        return both.where(~made.failed).select(*made.kept)

    def _counts_in_passing(self, node: Node) -> bool:
        return self._uses(node) <= 1 and not self.replaced_early

    def _uses(self, node: Node) -> int:
        measured = self.gate.reads_of(node.name)
        printed = isinstance(node.step, DataStep) and node.step.print_data
        return (
            self.readers[node.written_name] + shaping.reads_to_write(node.step) + printed + measured + self.counts_rows
        )

    def _should_pin(self, node: Node, step: DataStep, rows: DataFrame) -> bool:
        if step.cache or shaping.reads_from(step, self.replaced_early):
            return True
        uses = self._uses(node)
        # One reader is enough: a query may read a table twice.
        if (self.readers[node.written_name] or uses > 1) and self.session.varies(rows):
            return True
        return step.cache is None and uses > 0 and self.session.worth_keeping(rows, uses)

    def _register(self, name: str, rows: DataFrame) -> None:
        self.session.register(name, rows)
        self.tables[name] = rows
        self.gate.check_columns(name, rows)
        self.gate.check_files_behind(replace(self.base_context, step=name), self.graph)

    def _stage(self, step: DataStep, context: Context) -> None:
        assert step.planner
        assert step.output
        started = time.perf_counter_ns()
        planner, rows = step.planner.create(), self.tables[context.step]

        def plan(within: Context) -> list[Change]:
            return [shaping.spread(step, change) for change in planner.plan(within, rows)]

        staged = step.output.create().stage_plan(context, plan)
        self.publisher.hold(context.step, staged, time.perf_counter_ns() - started)
        self.progress.staged(context.step, staged.rows, staged.location)

    def _unroll(self, loop: Node, iterations: list[Iteration]) -> None:
        gone, copies = unroll(self.graph, loop, iterations)
        self.progress.replace(gone, [copy.name for copy in copies])
        if any(copy.step.writes for copy in copies):
            check_paths(self.graph.as_it_stands(), self.pipeline.folders, str(Path.cwd()), follows_links=True)
        self._repair(copies)
        self.graph.finish(loop.name)

    def _prune(self, node: Node, decision: DecisionStep, result: bool) -> None:
        skipped = self.graph.skip(rejected_by(self.graph, node.name, decision, result))
        for name in skipped:
            self.publisher.note(self.graph.nodes[name], writes=False)
        self.progress.skip(skipped)
        self.graph.finish(node.name)

    def _repair(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if isinstance(node.step, DataStep) and node.step.output and not node.step.output.is_opaque:
                if self.base_context.may_repeat:
                    with blaming(node.name, self.session):
                        node.step.output.create().repair()
                self.overwritten.note(node.step)

    def _publish(self, steps: Sequence[str]) -> None:
        if self._emptied:
            raise self._emptied
        # Ctrl-C reaches only the main thread, which then waits here. So it never leaves some outputs behind.
        with ThreadPoolExecutor(1) as worker:
            worker.submit(self.publisher.publish, steps, self.retry.published, self._confirm).result()
