"""Finding every step's columns while computing as few rows as possible, and going on past a step that fails."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame

from envelope_engine.authoring.dry_run import NoCaching, read_only, require_output_login
from envelope_engine.authoring.schema_drift import compare_with_table
from envelope_engine.core.errors import ConfigError, NeedsSpark, RunError, RuntimeFailure
from envelope_engine.engine.graph.execution import Execution
from envelope_engine.engine.graph.foresight import foreseen_without_staging, plan_of
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.roles import Selection, Sinks, Treatment
from envelope_engine.engine.graph.sources import OwnSources
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.quality.measuring import plan_metrics
from envelope_engine.quality.metrics.scan import MetricSettings, Scan
from envelope_engine.runtime.choice import RuntimeChoice, all_of, spark_because, spark_decides
from envelope_engine.sdk.columns import find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.spec.formats.queries import only_reads
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import DataStep, DecisionStep, TaskStep
from envelope_engine.spec.options.planners import Mutation

# The options of planners that name columns of the step.
COLUMN_LISTS = ("time_fields", "value_fields", "key_fields", "sequence_fields")


class Problem(NamedTuple):
    key: str
    cause: str
    # The step's columns are known, and do not fit its output.
    is_of_output: bool = False

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


class ProblemCollector(Selection):
    """Takes both branches of every decision, and notes each failure."""

    def __init__(self, state: GraphState, obstacles: list[str] | None) -> None:
        """With `obstacles`, what needs Spark goes there, and the other steps are still tried."""
        self._obstacles = obstacles
        self._state, self._late = state, state.pipeline.graph.after_early_publish()
        self.problems: list[Problem] = []

    def treatment_of(self, node: Node) -> Treatment:
        return Treatment.PASS_OVER if isinstance(node.step, DecisionStep | TaskStep) else Treatment.RUN

    def tolerates(self, node: Node, error: RunError) -> bool:
        key = f"steps.{node.written_name}"
        if self._is_for_spark(error):
            return self._notes_obstacle(key, error)
        # What an earlier step of the run is to write may not be there yet.
        if isinstance(node.step, DataStep) and node.step.input and node.written_name in self._late:
            self._state.recorder.warn(f"{key} and what follows it were not resolved: {error.cause}")
        else:
            self.problems.append(Problem(key, error.cause))
        return True

    def _is_for_spark(self, error: RunError) -> bool:
        return isinstance(error, NeedsSpark | RuntimeFailure) and self._state.session.runtime == "native"

    def _notes_obstacle(self, key: str, error: RunError) -> bool:
        if self._obstacles is None or not isinstance(error, NeedsSpark):
            return False
        self._obstacles.append(f"{key}: {error.cause}")
        return True

    @contextmanager
    def noting(self, key: str, is_of_output: bool = False) -> Iterator[None]:
        try:
            with blaming("", self._state.session):
                yield
        except RunError as error:
            if not self._is_for_spark(error):
                self.problems.append(Problem(key, error.cause, is_of_output))
            elif not self._notes_obstacle(key, error):
                raise


class OutputColumns(Sinks):
    """In place of staging an output, looks for the columns that its planner names, and compares with its table's."""

    def __init__(self, state: GraphState, found: ProblemCollector) -> None:
        self._found, self._require_login = found, partial(require_output_login, state)

    def stage(self, step: DataStep, context: Context) -> None:
        if step.planner and step.planner.emits != {Mutation.INSERT}:
            named = [name for key in COLUMN_LISTS for name in getattr(step.planner, key, None) or ()]
            find_names(context.steps[context.step], named)
        with self._found.noting(f"steps.{context.step}.output", is_of_output=True):
            compare_with_table(step, context, self._require_login)

    def foresee(self, step: DataStep, context: Context, suffixes: Sequence[str]) -> dict[str, DataFrame]:
        """No rows are planned, since only the columns matter."""
        self.stage(step, context)
        self._require_login(context)
        return foreseen_without_staging(step, context, suffixes, plan_of(step, context.steps[context.step].limit(0)))


def _problems(state: GraphState, obstacles: list[str] | None = None) -> list[Problem]:
    found, quality = ProblemCollector(state, obstacles), state.pipeline.spec.quality
    Execution(state, found, OwnSources(state), OutputColumns(state, found), NoCaching()).run()
    for index, metric in enumerate(quality.metrics):
        if all(view in state.tables for view in metric.steps):
            with found.noting(f"quality.metrics[{index}]"):
                _, unsuited = plan_metrics(
                    Scan(state.context, state.tables[metric.config.file], MetricSettings()), [metric]
                )
                for measurement in unsuited.values():
                    raise RunError(measurement.note)
    for index, check in enumerate(quality.checks):
        if (query := check.config.query) and check.config.source in state.tables and only_reads(query):
            with found.noting(f"quality.checks[{index}].config.query"):
                state.session.sql(query)
    return sorted(found.problems)


def problems_of(pipeline: Pipeline, choice: RuntimeChoice) -> list[Problem]:
    return read_only(pipeline, choice, _problems)


def likely_choice(pipeline: Pipeline, choice: RuntimeChoice) -> tuple[RuntimeChoice, list[Problem]]:
    """With the real columns and queries, but never starting Spark. Also what kept it from looking at them all."""
    if choice.runtime == "spark":
        return choice, []
    obstacles: list[str] | None = [] if choice.may_fall_back else None
    try:
        problems = read_only(pipeline, RuntimeChoice("native", choice.reason), partial(_problems, obstacles=obstacles))
        return (spark_because(all_of(sorted(set(obstacles)))), []) if obstacles else (choice, problems)
    except ConfigError as error:
        if not (choice.may_fall_back and isinstance(error.__cause__, NeedsSpark)):
            raise
        return spark_because(str(error.__cause__)), []
    except RuntimeFailure as failure:
        return spark_decides(str(failure)), []
