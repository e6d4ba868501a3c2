"""Running a pipeline's steps with nothing written: no output, task, target, history, event handler or checkpoint."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.context import Context, Translated
from envelope_engine.errors import RunError
from envelope_engine.events.recorder import Recorder
from envelope_engine.graph.execution import Execution
from envelope_engine.graph.failures import blaming
from envelope_engine.graph.live_graph import Node
from envelope_engine.graph.scheduler import Job
from envelope_engine.inputs.text_files import small_text
from envelope_engine.quality.gate import Gate
from envelope_engine.run import Run
from envelope_engine.runtime.choice import Choice
from envelope_engine.spec.errors import ConfigError, suggest
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.options.tables import HiveInputOptions
from envelope_engine.spec.options.tasks import ExceptionTaskOptions
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.quality import Quality
from envelope_engine.spec.queries import only_reads
from envelope_engine.spec.step_graph import StepGraph
from envelope_engine.spec.steps import ERRORED, DataStep, TaskStep

T = TypeVar("T")


@dataclass(frozen=True)
class Scope:
    # The tables to make, with all that they need. None stands for every step.
    wanted: Collection[str] | None = None
    # Tables that are not computed, but made by these functions.
    given: Mapping[str, Callable[[Context], DataFrame]] = field(default_factory=dict)
    measures: bool = False

    def steps(self, graph: StepGraph) -> set[str]:
        """As they are written, before loops add suffixes."""
        if self.wanted is None:
            return set(graph.steps)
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


class Rehearsal(Execution):
    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, gate: Gate, scope: Scope) -> None:
        super().__init__(pipeline, context, recorder, gate)
        self.scope, self._needed = scope, scope.steps(pipeline.graph)
        self.replaced_early = []

    def rows_of(self, view: str) -> DataFrame:
        if view in self.tables:
            return self.tables[view]
        if view in self.graph.skipped:
            raise RunError("a decision skips it", view)
        raise RunError(f"it has no rows of its own{suggest(view, self.tables)}", view)

    def waits_for_publishing(self, node: Node) -> bool:
        return False

    def start(self, node: Node, submit: Callable[[Job], None]) -> None:
        is_harmless = not isinstance(node.step, TaskStep) or isinstance(node.step.task, ExceptionTaskOptions)
        if node.written_name not in self._needed or not is_harmless:
            self.graph.finish(node.name)
            return
        if isinstance(node.step, DataStep):
            quiet = {"output": None, "planner": None, "print_data": False, "print_schema": False}
            node = replace(node, step=node.step.model_copy(update=quiet))
        super().start(node, submit)

    def _repair(self, nodes: Sequence[Node]) -> None:
        pass

    def _source(self, step: DataStep, context: Context) -> object:
        name = self.graph.nodes[context.step].written_name
        if name in self.scope.given:
            if step.has_errored:
                no_rows = "CAST(NULL AS STRING) AS value", "CAST(NULL AS STRING) AS _error"
                errored = self.scope.given.get(name + ERRORED, lambda _: context.spark.range(0).selectExpr(*no_rows))
                self._register(context.step + ERRORED, errored(context))
            return self.scope.given[name](context)
        deriver = step.deriver
        query = step.input.query if isinstance(step.input, HiveInputOptions) else None
        if isinstance(deriver, SqlDeriverOptions):
            query = deriver.literal or small_text(deriver.file or "")
        if query and not only_reads(query):
            raise RunError("its SQL is a command and not a query, so only `envelope run` runs it")
        return super()._source(step, context)

    def _split(self, node: Node, made: Translated) -> DataFrame:
        """Without counting the rows that fail."""
        return super()._split(node, replace(made, can_fail=False))

    def _should_pin(self, node: Node, step: DataStep, rows: DataFrame) -> bool:
        """Only so that all readers see the same rows. A few rows are wanted, or few are given."""
        return (self.readers[node.written_name] > 0 or self.scope.measures) and self.session.varies(rows)


class Trial(Run, Generic[T]):
    """A rehearsal on the runtime that a run would get. `look` is called again if Spark has to take over."""

    rehearsal: type[Rehearsal] = Rehearsal

    def __init__(
        self, pipeline: Pipeline, choice: Choice, scope: Scope, look: Callable[[Rehearsal], T], blamed: str = ""
    ) -> None:
        super().__init__(pipeline, choice, Recorder("trial", pipeline.redactor), print)
        self.scope, self.look, self.blamed = scope, look, blamed

    def result(self) -> T:
        self.scope.steps(self.pipeline.graph)  # A misspelt step need not wait for a runtime.
        storage.configure(self.pipeline.spec.application.spark_conf)
        try:
            self._stage()
        finally:
            self._end_attempt()
        return self._seen

    def _new_execution(self) -> Execution:
        pipeline = self.pipeline
        quality = pipeline.spec.quality if self.scope.measures else Quality()
        gate = Gate(replace(pipeline, spec=pipeline.spec.model_copy(update={"quality": quality})))
        return self.rehearsal(pipeline, self._context(), self.recorder, gate, self.scope)

    def _execute(self, execution: Execution) -> Execution:
        assert isinstance(execution, Rehearsal)
        execution.stage_all()
        with blaming(self.blamed, execution.session, execution.queries):
            self._seen = self.look(execution)
        return execution
