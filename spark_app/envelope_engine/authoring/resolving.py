"""Finding every step's columns while computing as few rows as possible, and going on past a step that fails."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import DataFrame

from envelope_engine.authoring.rehearsal import Rehearsal, Scope, Trial
from envelope_engine.columns import find_names
from envelope_engine.context import Context
from envelope_engine.errors import NeedsSpark, RunError, RuntimeFailure
from envelope_engine.graph.failures import blaming
from envelope_engine.graph.live_graph import Node
from envelope_engine.graph.scheduler import Job
from envelope_engine.quality.measuring import plan_metrics
from envelope_engine.quality.scan import Rules, Scan
from envelope_engine.runtime.choice import Choice, spark_because
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.queries import only_reads
from envelope_engine.spec.steps import DataStep, DecisionStep, TaskStep

# The options of planners that name columns of the step.
COLUMN_LISTS = ("time_fields", "value_fields", "key_fields")


class Resolution(Rehearsal):
    def stage_all(self) -> None:
        self.problems: list[str] = []
        self._late = self.pipeline.graph.after_early_publish()
        super().stage_all()
        quality = self.pipeline.spec.quality
        for index, metric in enumerate(quality.metrics):
            if all(view in self.tables for view in metric.steps):
                self._noting(f"quality.metrics[{index}]", partial(self._plan_metric, index))
        for index, check in enumerate(quality.checks):
            if (query := check.config.query) and check.config.source in self.tables and only_reads(query):
                self._noting(f"quality.checks[{index}].config.query", partial(self.session.sql, query))

    def _plan_metric(self, index: int) -> None:
        metric = self.pipeline.spec.quality.metrics[index]
        _, unsuited = plan_metrics(Scan(self.base_context, self.tables[metric.config.file], Rules()), [metric])
        for found in unsuited.values():
            raise RunError(found.note)

    def _noting(self, key: str, work: Callable[[], object], only_warns: bool = False) -> bool:
        """Whether it worked."""
        try:
            with blaming("", self.session):
                work()
        except RunError as error:
            if isinstance(error, NeedsSpark | RuntimeFailure) and self.session.runtime == "native":
                raise
            if only_warns:
                self.recorder.warn(f"{key} and what follows it were not resolved: {error.cause}")
            else:
                self.problems.append(f"{key}: {error.cause}")
            return False
        return True

    def _run(self, node: Node, context: Context, submit: Callable[[Job], None]) -> Callable[[], None]:
        if isinstance(node.step, DecisionStep | TaskStep):  # Both branches of a decision are resolved.
            return partial(self.graph.finish, node.name)
        then: list[Callable[[], None]] = []

        def resolve() -> None:
            then.append(super(Resolution, self)._run(node, context, submit))
            written = self.graph.nodes[node.name].step
            if isinstance(written, DataStep) and written.planner and written.planner.emits != {Mutation.INSERT}:
                find_names(
                    self.tables[node.name],
                    [n for key in COLUMN_LISTS for n in getattr(written.planner, key, None) or ()],
                )

        def give_up() -> None:
            self.graph.skip([node.name])

        # What an earlier step of the run is to write may not be there yet.
        may_be_absent = isinstance(node.step, DataStep) and node.step.input and node.written_name in self._late
        return then[0] if self._noting(f"steps.{node.written_name}", resolve, bool(may_be_absent)) else give_up

    def _should_pin(self, node: Node, step: DataStep, rows: DataFrame) -> bool:
        return False


class _Resolving(Trial[list[str]]):
    rehearsal = Resolution


def problems_of(pipeline: Pipeline, choice: Choice) -> list[str]:
    """Each as `key: cause`."""

    def look(done: Rehearsal) -> list[str]:
        assert isinstance(done, Resolution)
        return sorted(done.problems)

    return _Resolving(pipeline, choice, Scope(), look).result()


def likely_choice(pipeline: Pipeline, choice: Choice) -> tuple[Choice, list[str]]:
    """With the real columns and queries, but never starting Spark. Also what kept it from looking at them all."""
    if choice.runtime == "spark":
        return choice, []
    try:
        return choice, problems_of(pipeline, Choice("native", choice.reason))
    except ConfigError as error:
        if not (choice.may_fall_back and isinstance(error.__cause__, NeedsSpark)):
            raise
        return spark_because(str(error.__cause__)), []
    except RuntimeFailure as failure:
        return Choice("spark", f"the native runtime failed, so Spark decides: {failure}"), []
