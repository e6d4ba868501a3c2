"""The run report: what `--report` writes, and what a driver hands to the operator."""

from datetime import UTC, datetime
from datetime import date as Date
from typing import Any, Literal

from pydantic import AwareDatetime, Field

from envelope_engine.core.events import EventType
from envelope_engine.core.stored_model import StoredModel

FORMAT_VERSION: Literal[1] = 1
SUCCEEDED, FAILED, INVALID, BLOCKED = 0, 1, 2, 3

# Keys of the ConfigMap through which a driver and the operator talk.
REPORT_KEY = "report.json"
TARGETS_KEY = "targets.json"
# The presence of this key asks a stream to stop after its current batch.
STOP_KEY = "stop"
MAX_REPORT_BYTES = 700_000


def now() -> datetime:
    return datetime.now(UTC)


class ReportedEvent(StoredModel):
    # Its place among all the run's events, which a bounded report may not hold in full.
    number: int = Field(ge=1)
    type: EventType
    time: AwareDatetime
    message: str
    metadata: dict[str, Any] = {}


class RowChanges(StoredModel):
    inserted: int = Field(default=0, ge=0)
    updated: int = Field(default=0, ge=0)
    deleted: int = Field(default=0, ge=0)

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self if count) or "no change"


class StepReport(StoredModel):
    status: Literal["Pending", "Running", "Succeeded", "Skipped", "Failed"] = "Pending"
    seconds: float = 0
    rows: int | None = None
    errored_rows: int | None = None
    output: str | None = None
    # In a table, if the plan tells them or `<step>_changes` is read.
    changes: RowChanges | None = None


# NotJudged is for a check that never ran, and for a trend with no history.
Verdict = Literal["Success", "Failure", "NotJudged"]


class CheckResult(StoredModel):
    status: Verdict
    message: str
    subtype: str = ""
    description: str = ""
    step: str = ""
    compared_metric: str | None = None
    compared_threshold: float | None = None
    # Set for a load check alone.
    expected: str | None = None
    blocking: bool = False
    # It failed, and `--accept` let the run publish all the same.
    accepted: bool = False
    # The groups that its message names, with their values.
    failed_groups: dict[str, float | None] = {}

    @property
    def passed(self) -> bool:
        return self.status == "Success"

    @property
    def blocks(self) -> bool:
        return self.blocking and self.failed and not self.accepted

    @property
    def failed(self) -> bool:
        return self.status == "Failure"


def verdict(passed: bool | None) -> Verdict:
    return "NotJudged" if passed is None else "Success" if passed else "Failure"


class MetricDetails(StoredModel):
    name: str
    step: str
    columns: list[str] = []
    params: dict[str, Any] = {}
    formula: str | None = None
    # Why there is no value, or what the value leaves out.
    note: str = ""
    # The value that a rank of TOP_N stands for.
    label: str | None = None
    # The key fields of some failing rows.
    samples: list[dict[str, str | None]] = []


class Progress(StoredModel):
    done: int = 0
    total: int = 0


class StreamReport(StoredModel):
    # False under the trigger available-now.
    is_endless: bool
    # The latest micro-batch, and how fast it was worked through.
    batch: int | None = None
    batch_ended_at: AwareDatetime | None = None
    rows_per_second: float | None = None
    # The messages that this run has taken, and those that waited when that batch began and were not in it.
    rows: int = 0
    lag: int | None = None


class RunReport(StoredModel):
    """All that is known of one attempt at a run. It is written while the run goes on, and once more at its end."""

    format_version: Literal[1] = FORMAT_VERSION
    pipeline: str | None = None
    run_id: str
    status: Literal["Running", "Succeeded", "Failed", "Blocked"] = "Running"
    exit_code: int | None = None
    runtime: Literal["spark", "native"] | None = None
    runtime_reason: str | None = None
    # What the native attempt took before Spark took over.
    fallback_seconds: float | None = None
    started_at: AwareDatetime = Field(default_factory=now)
    date: Date | None = None
    # The instant from which freshness is measured.
    reference_time: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None
    error: str | None = None
    failed_step: str | None = None
    progress: Progress = Field(default_factory=Progress)
    stream: StreamReport | None = None
    steps: dict[str, StepReport] = {}
    metrics: dict[str, float | None] = {}
    metric_details: dict[str, MetricDetails] = {}
    checks: dict[str, CheckResult] = {}
    # The steps whose outputs were published, in order.
    published: list[str] = []
    # The published steps that an earlier attempt had published, and this one left alone.
    already_published: list[str] = []
    # The file that each target wrote.
    targets: dict[str, str] = {}
    warnings: list[str] = []
    events: list[ReportedEvent] = []

    def finish(self, exit_code: int, error: str | None = None, step: str | None = None) -> None:
        self.status = "Succeeded" if exit_code == SUCCEEDED else "Blocked" if exit_code == BLOCKED else "Failed"
        self.exit_code, self.error, self.failed_step, self.finished_at = exit_code, error, step, now()
