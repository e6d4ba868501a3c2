"""What a component is given to do its work."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from pyspark.sql import Column, DataFrame, SparkSession

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.destination import Destination


@dataclass(frozen=True)
class RunInfo:
    """What is the same in every attempt at one run."""

    pipeline: str
    id: str
    # The reference date: today, or `--date`. If it was given, also the instant at which it ends.
    date: date
    end_of_date: datetime | None = None
    # An Envelope or DataQuality file keeps its tool's defaults, where a manifest has safer ones.
    is_from_old_tool: bool = False
    # What marks its publishes, where that is not its id.
    publish_id: str | None = None


@dataclass(frozen=True)
class AttemptInfo:
    """This attempt at the run or, in a stream, at one micro-batch."""

    started_at: datetime
    # In a retry that is known to be one, when the first attempt started.
    first_started_at: datetime | None = None
    # What keys its publishes in place of the run id, if it takes a stream's batch or a cursor's range.
    publish_key: str | None = None
    # In a stream, the number of the micro-batch from 1.
    batch: int = 0
    # Whether an earlier attempt may have published this already. In a stream, only of a driver's first batch.
    may_repeat: bool = True


@dataclass(frozen=True)
class Versions:
    """What the run has read. A version is any value that differs whenever the rows do."""

    # By step. An input sets its own, if it can do so without a scan.
    of_inputs: dict[str, object] = field(default_factory=dict)
    # By address, for an output that the run overwrites after an input has read it.
    of_outputs: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """One step's view of the run."""

    session: Session
    run: RunInfo
    attempt: AttemptInfo
    warn: Callable[[str], None]
    redact: Callable[[str], str]
    versions: Versions = field(default_factory=Versions)
    step: str = ""
    # The rows of the step's own dependencies, in the order written.
    dependencies: Mapping[str, DataFrame] = field(default_factory=dict)
    # The rows of all steps so far.
    steps: Mapping[str, DataFrame] = field(default_factory=dict)
    # For a planner: the table that its output holds, if it is one.
    table: Destination | None = None
    # For an output: whether anything reads `<step>_result` or `<step>_changes`.
    foresees: bool = False
    # For an input: whether the run may use each of these columns.
    uses_columns: Callable[[Sequence[str]], Sequence[bool]] = lambda names: [True] * len(names)

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def storage(self) -> Storage:
        return self.session.storage

    @property
    def reference_time(self) -> datetime:
        """What freshness is measured from."""
        return min(self.attempt.started_at, self.run.end_of_date or self.attempt.started_at)

    @property
    def writer(self) -> str:
        """The same in every attempt at this step of this run. With the batch's number, it identifies a publish."""
        parts = (self.run.pipeline, self.attempt.publish_key or self.run.publish_id or self.run.id, self.step)
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]

    @property
    def spark(self) -> SparkSession:
        return self.session.spark

    def rows_of(self, step: str | None) -> DataFrame:
        """The rows of an earlier step or, with no name, of the only dependency."""
        if step is None:
            if len(self.dependencies) != 1:
                raise RunError(f"it has {len(self.dependencies)} dependencies with rows, so it must name one of them")
            return next(iter(self.dependencies.values()))
        if step not in self.steps:
            raise RunError(f"no step '{step}' has run before it{suggest(step, self.steps)}")
        return self.steps[step]


@dataclass(frozen=True)
class Translated:
    """Rows of which some failed. Those go to `<step>_errored`, and the others to the step."""

    rows: DataFrame
    failed: Column
    # The columns of each.
    kept: Sequence[Column]
    errored: Sequence[Column]
    # False if no row can fail, so that there is nothing to count.
    can_fail: bool = True
    # How many did, if the rows are pinned already.
    failures: int | None = None
