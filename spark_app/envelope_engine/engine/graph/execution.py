"""One pass over a pipeline's steps on one runtime, up to the point where the outputs are staged."""

import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pyspark.sql import DataFrame

from envelope_engine.core.errors import EmptyInput, RunError
from envelope_engine.engine.graph.decisions import decide, rejected_by
from envelope_engine.engine.graph.foresight import foreseen_without_staging
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.loops import Iteration, iterations_of, unroll
from envelope_engine.engine.graph.partitioning import partition
from envelope_engine.engine.graph.quarantine import quarantined
from envelope_engine.engine.graph.roles import Caching, Selection, Sinks, Sources, SplitRows, Treatment
from envelope_engine.engine.graph.scheduler import Job, run_graph
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.event_handlers import Transfer
from envelope_engine.sdk.failures import blaming
from envelope_engine.spec.model.steps import ERRORED, DataStep, DecisionStep, LoopStep, TaskStep
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.validation.path_rules import check_paths


@dataclass
class Execution:
    """Turns steps into tables, unrolls loops, makes decisions and has the gate measure. It writes nothing itself."""

    state: GraphState
    selection: Selection
    sources: Sources
    sinks: Sinks
    caching: Caching

    def __post_init__(self) -> None:
        self._graph, self._progress, self._session = self.state.graph, self.state.progress, self.state.session
        self._failure_counts: dict[str, Callable[[], int]] = {}

    def run(self) -> None:
        state = self.state
        self.sinks.prepare(list(self._graph.nodes.values()))
        run_graph(self._graph, self, state.pipeline.spec.application.threads)
        for name, count in self._failure_counts.items():
            with blaming(name, self._session):
                self._progress.count_errored(name, count())
        state.gate.measure_across_steps(state.context, state.fresh)
        state.gate.note_absent(self._graph.nodes.keys(), state.tables)

    def waits_for_publishing(self, node: Node) -> bool:
        runs = self.selection.treatment_of(node) in (Treatment.RUN, Treatment.TABLE_ONLY)
        return runs and self.sinks.must_wait(node)

    def publish_before(self, nodes: Sequence[Node]) -> None:
        self.state.gate.measure_across_steps(self.state.context, self.state.fresh)
        self.state.gate.stop_if_blocked()
        self.sinks.publish_before(nodes)

    def cancel(self) -> None:
        self._session.cancel()

    def start(self, node: Node, submit: Callable[[Job], None]) -> None:
        match treatment := self.selection.treatment_of(node):
            case Treatment.POSTPONE:
                self._progress.wait(self._graph.skip([node.name]))
            case Treatment.PASS_OVER:
                self._graph.finish(node.name)
            case Treatment.REUSE:
                earlier = self.selection.earlier_tables
                self.state.tables |= {view: earlier[view] for view in self._views(node) if view in earlier}
                self._progress.expect(node.name)
                self._progress.done(node.name)
                self._graph.finish(node.name)
            case _:
                self.state.ran.append(node)
                self.sinks.note(node, is_skipped=False)
                acts = treatment is Treatment.RUN
                submit(self._job(node, partial(self._run_step, node, self._context_of(node), acts, submit)))

    def _context_of(self, node: Node) -> Context:
        tables = self.state.tables
        dependencies = {view: tables[view] for view in node.views if view in tables}
        aliases = {name: tables[view] for name, view in node.aliases.items() if view in tables}
        return replace(self.state.context, step=node.name, dependencies=dependencies, steps=ChainMap(aliases, tables))

    def _job(self, node: Node, work: Job) -> Job:
        self._progress.expect(node.name)

        def give_up() -> None:
            if not self._graph.is_finished(node.name):
                self._graph.skip([node.name])

        def job() -> Callable[[], None]:
            try:
                with blaming(node.name, self._session, self.state.queries), self._progress.working(node.name):
                    then = work()
            except RunError as error:
                if not self.selection.tolerates(node, error):
                    raise
                return give_up

            def finish() -> None:
                with blaming(node.name, self._session):
                    if then:
                        then()
                self._progress.done(node.name)

            return finish

        return job

    def _run_step(self, node: Node, context: Context, acts: bool, submit: Callable[[Job], None]) -> Callable[[], None]:
        step, state = node.step, self.state
        if isinstance(step, LoopStep):
            return partial(self._unroll, node, iterations_of(step, context))
        if isinstance(step, DecisionStep):
            return partial(self._prune, node, step, decide(step, context))
        if isinstance(step, TaskStep):
            if acts:
                self.sinks.run_task(step, context)
            return partial(self._graph.finish, node.name)
        assert isinstance(step, DataStep)
        started = time.perf_counter_ns()
        rows = self._make_table(node, step, context)
        if acts and state.counts_rows:
            self._progress.generated(node.name, rows.count(), time.perf_counter_ns() - started)
        if suffixes := state.foreseen_of(node):
            self._foresee(step, replace(context, foresees=True), suffixes, acts)
        if not acts:
            return partial(self._graph.finish, node.name)
        self.sinks.show(step, rows, context)

        def then() -> None:
            # Later steps need only the table, so they run while this one is written and measured.
            self._graph.finish(node.name)
            state.fresh.update(self._views(node))
            if step.output and not suffixes:
                submit(self._job(node, partial(self.sinks.stage, step, context)))
            for view in self._views(node):
                if view in state.tables and state.gate.measures(view):
                    submit(self._job(node, partial(state.gate.measure, state.context, view)))

        return then

    def _foresee(self, step: DataStep, context: Context, suffixes: Sequence[str], acts: bool) -> None:
        if acts:
            tables = self.sinks.foresee(step, context, suffixes)
        else:
            tables = foreseen_without_staging(step, context, suffixes, lambda _: [])
        for suffix, rows in tables.items():
            self._register(context.step + suffix, rows)

    def _make_table(self, node: Node, step: DataStep, context: Context) -> DataFrame:
        if isinstance(step.deriver, SqlDeriverOptions) and step.deriver.literal:
            self.state.queries[node.name] = step.deriver.literal
        self.sinks.before_reading(step, context)
        try:
            made = self.sources.read(node, step, context)
        except EmptyInput as error:
            self.sinks.on_empty_input(node, error, context)
            raise
        if not isinstance(made, Translated | SplitRows):
            made = quarantined(context, step, made)
        if isinstance(made, Translated):
            both, self._failure_counts[node.name] = self.caching.counting_failures(node, made)
            made = SplitRows(both.where(~made.failed).select(*made.kept), both.where(made.failed).select(*made.errored))
        if isinstance(made, SplitRows):
            self._register(node.name + ERRORED, made.errored)
            made = made.rows
        rows = self.caching.kept(node, step, partition(step, made))
        if step.input:
            self.state.recorder.inputs[node.name] = Transfer(step.input, rows.schema)
        self._register(node.name, rows.hint("broadcast") if step.small else rows)
        return rows

    def _register(self, name: str, rows: DataFrame) -> None:
        self._session.register(name, rows)
        self.state.tables[name] = rows
        self.state.gate.check_columns(name, rows)
        self.state.gate.check_files_behind(replace(self.state.context, step=name), self._graph.as_it_stands)

    def _unroll(self, loop: Node, iterations: list[Iteration]) -> None:
        gone, copies = unroll(self._graph, loop, iterations)
        self._progress.replace(gone, [copy.name for copy in copies])
        if any(copy.step.writes for copy in copies):
            check_paths(self._graph.as_it_stands(), self.state.pipeline.folders, str(Path.cwd()), follows_links=True)
        self.sinks.prepare(copies)
        self._graph.finish(loop.name)

    def _prune(self, node: Node, decision: DecisionStep, result: bool) -> None:
        skipped = self._graph.skip(rejected_by(self._graph, node.name, decision, result))
        for name in skipped:
            self.sinks.note(self._graph.nodes[name], is_skipped=True)
        self._progress.skip(skipped)
        self._graph.finish(node.name)

    def _views(self, node: Node) -> list[str]:
        return [node.name + suffix for suffix in ("", ERRORED, *self.state.foreseen_of(node))]
