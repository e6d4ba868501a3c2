"""What an `Execution` is handed. A batch run, a stream's pass and a dry run differ only in these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from pyspark.sql import DataFrame

from envelope_engine.core.errors import EmptyInput, RunError
from envelope_engine.engine.graph.foresight import foreseen_without_staging, plan_of
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.model.steps import DataStep, TaskStep


class Treatment(Enum):
    RUN = auto()
    # It becomes a table, and is neither written, measured nor printed. A task does nothing.
    TABLE_ONLY = auto()
    # Its tables are those of an earlier execution.
    REUSE = auto()
    # It does not run, and the steps after it may.
    PASS_OVER = auto()
    # Neither it nor the steps after it run in this execution.
    POSTPONE = auto()


class Selection:
    """Which steps run. By default all do, and the first failure ends the execution."""

    earlier_tables: Mapping[str, DataFrame] = {}

    def treatment_of(self, node: Node) -> Treatment:
        return Treatment.RUN

    def tolerates(self, node: Node, error: RunError) -> bool:
        """Whether to go on after this failure, giving up only the steps that follow the failed one."""
        return False


@dataclass(frozen=True)
class SplitRows:
    """A step's rows, and those of its `<step>_errored`."""

    rows: DataFrame
    errored: DataFrame


class Sources(Protocol):
    """Where data steps get their rows."""

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated | SplitRows: ...


class Caching(Protocol):
    """Which rows are computed once and kept."""

    def kept(self, node: Node, step: DataStep, rows: DataFrame) -> DataFrame:
        """The rows that later steps get: these, or these pinned."""

    def counting_failures(self, node: Node, made: Translated) -> tuple[DataFrame, Callable[[], int]]:
        """The rows to split, and a function that tells how many failed once all steps have run."""


class Sinks:
    """All that an execution does to the world outside it. These do nothing: only `Publishing` can write."""

    def prepare(self, nodes: Sequence[Node]) -> None:
        """For the steps as written, and again for those that each loop makes."""

    def note(self, node: Node, is_skipped: bool) -> None:
        """For each step, in an order that respects dependencies."""

    def must_wait(self, node: Node) -> bool:
        """Whether the step reads what an earlier one has staged and not yet published."""
        return False

    def publish_before(self, nodes: Sequence[Node]) -> None:
        """For the steps that wait, once nothing else can run."""

    def before_reading(self, step: DataStep, context: Context) -> None:
        """Just before the step gets its rows."""

    def on_empty_input(self, node: Node, error: EmptyInput, context: Context) -> None:
        """May raise something more telling."""

    def show(self, step: DataStep, rows: DataFrame, context: Context) -> None:
        """For the step's `print` keys."""

    def stage(self, step: DataStep, context: Context) -> None:
        """For a step that has an output."""

    def foresee(self, step: DataStep, context: Context, suffixes: Sequence[str]) -> dict[str, DataFrame]:
        """In place of `stage`, if anything reads the tables with these suffixes. Gives them."""
        return foreseen_without_staging(step, context, suffixes, plan_of(step, context.steps[context.step]))

    def run_task(self, step: TaskStep, context: Context) -> None:
        """For a task step."""
