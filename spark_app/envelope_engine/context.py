"""What a component is given to do its work."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from pyspark.sql import Column, DataFrame, SparkSession

from envelope_engine.destination import Destination
from envelope_engine.errors import RunError
from envelope_engine.runtime.session import Session
from envelope_engine.spec.errors import suggest


@dataclass(frozen=True)
class Context:
    session: Session
    pipeline: str
    # The same in every attempt at one run.
    run_id: str
    started_at: datetime
    # The reference date: today, or `--date`.
    date: date
    step: str
    warn: Callable[[str], None]
    redact: Callable[[str], str]
    # Prints lines for the user, together and with secrets redacted.
    echo: Callable[[Iterable[str]], None]
    # The rows of the step's own dependencies, in the order written.
    dependencies: Mapping[str, DataFrame] = field(default_factory=dict)
    # The rows of all steps so far.
    steps: Mapping[str, DataFrame] = field(default_factory=dict)
    # For a planner: the table that its output holds, if it is one.
    table: Destination | None = None
    # In a stream: what keys its publishes in place of the run id, and the number of the micro-batch from 1.
    stream_id: str | None = None
    batch: int = 0
    # Whether an earlier attempt may have published this already. In a stream, only of a driver's first batch.
    may_repeat: bool = True
    # By address, the version at which an input read what an output of this run overwrites.
    versions_read: dict[str, object] = field(default_factory=dict)
    # By step, something that differs whenever its input's rows do. An input sets it if it can do so without a scan.
    input_versions: dict[str, object] = field(default_factory=dict)
    # For an Envelope or DataQuality file, in which partitions mean what they do in Spark.
    is_from_old_tool: bool = False
    # With a reference date that is given, the instant at which that date ends.
    end_of_date: datetime | None = None
    # In a retry that is known to be one, when the first attempt started.
    first_started_at: datetime | None = None

    @property
    def reference_time(self) -> datetime:
        """What freshness is measured from."""
        return min(self.started_at, self.end_of_date or self.started_at)

    @property
    def writer(self) -> str:
        """The same in every attempt at this step of this run. With `batch`, it identifies a publish."""
        return hashlib.sha256(f"{self.pipeline}\0{self.stream_id or self.run_id}\0{self.step}".encode()).hexdigest()[
            :20
        ]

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
    # If not, there is nothing to count.
    can_fail: bool = True
    # How many did, if the rows are pinned already.
    failures: int | None = None
