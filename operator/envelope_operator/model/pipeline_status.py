"""The status of an EnvelopePipeline."""

from typing import Literal

from pydantic import Field

from envelope_operator.model.resources import attempt_name
from envelope_operator.model.status import MAX_MESSAGE, Part, Status, about

Phase = Literal[
    "Scheduled", "Waiting", "Suspended",
    "Queued", "Pending", "Running", "Retrying", "Stopping",
    "Succeeded", "Failed", "Blocked", "Invalid", "Cancelled",
]  # fmt: skip
Trigger = Literal["Edit", "Schedule", "After", "RunNow", "Request"]
TroubleKind = Literal["Invalid", "Missing", "Missed", "Overdue"]
GapReason = Literal["Failed", "FailedAgain", "Cancelled", "Skipped", "Missed", "NoInput", "Several"]
# A run in one of these may have pods.
HOLDS_A_SLOT = ("Pending", "Running", "Stopping")


class RunStatus(Part):
    """A run. It has one id, and may take several attempts."""

    name: str = about("The run id, which is also the name of its first attempt's SparkApplication or Job.", ...)
    sequence: int = about("Counts this pipeline's runs, from 1.", ...)
    trigger: Trigger = about("What started it: Edit, Schedule, After, RunNow or Request.", "Edit")
    logical_time: str = about("The time that it stands for, in the pipeline's time zone.", ...)
    spec_hash: str = about("A hash of the specification that it runs.", ...)
    work_hash: str | None = about("The same, without what only shapes its pods.")
    tick: str | None = about("The tick that its result counts for.")
    publish_id: str | None = about("What marks its publishes, if not its id. All runs of one tick share it.")
    request: str | None = about("The EnvelopeRun that it serves.")
    request_origin: str | None = about("That EnvelopeRun's origin.")
    parameters: dict[str, str] | None = about("That EnvelopeRun's parameters.")
    accepted: list[str] = about("The checks in spite of which it publishes.", [])
    account: str | None = about("The service account of its attempt's driver.")
    executors_need: list[str] | None = about("The kinds that its driver may create, if it has executors.")
    is_restored: bool | None = about("Whether it had ended before a restore from a backup.")
    log_tail: str | None = about("The end of the log of an attempt that failed, with secrets hidden.")
    launcher: str = about("sparkapplication or job.", "sparkapplication")
    is_stream: bool = about("Whether it is a stream that runs until it is stopped.", False)
    failures: int = about("How many attempts in a row have failed.", 0)
    attempt: int = about("Counts its attempts, from 1. A later one's objects end in -r and this number.", 1)
    phase: Phase = about("How far it has come.", "Queued")
    reason: str = about("Its state or outcome, in one word.", "RunQueued")
    message: str = about("The same for people.", "")
    created_at: str = about("When it became due.", ...)
    submitted_at: str | None = about("When its attempt was submitted.")
    first_submitted_at: str | None = about("When its first attempt was, if that failed.")
    started_at: str | None = about("When that attempt's driver started.")
    stop_asked_at: str | None = about("When its stream was asked to stop.")
    retry_at: str | None = about("When its next attempt starts.")
    finished_at: str | None = about("When it ended.")
    finish_number: int | None = about("Counts this pipeline's runs in the order in which they ended.")
    runtime: str | None = about("spark or native.")
    runtime_reason: str | None = about("Why that runtime.")
    events_seen: int = about("The number of its attempt's last lifecycle event that became a Kubernetes Event.", 0)
    events_posted: int = about("How many did.", 0)

    @property
    def attempt_name(self) -> str:
        return attempt_name(self.name, self.attempt)

    def enter(self, phase: Phase, reason: str, message: str) -> None:
        self.phase, self.reason, self.message = phase, reason, message[:MAX_MESSAGE]

    def stop(self, reason: str, message: str) -> None:
        self.enter("Stopping", reason, message)


class ScheduleStatus(Part):
    """Where the schedule stands: its own or, with `after` alone, that of its slowest upstream."""

    rule: str = about("The schedule and the time zone that these times follow from.", ...)
    next_run: str = about("The first tick that is not in the record yet.", ...)
    last_tick: str | None = about("The last tick that started a run.")


class Span(Part):
    """One tick, or several in a row."""

    first: str = Field(alias="from", description="The first.")
    last: str = Field(alias="to", description="The last.")
    reason: GapReason | None = about("Of a gap: Failed, FailedAgain, Cancelled, Skipped, Missed, NoInput or Several.")

    def __str__(self) -> str:
        return self.first if self.first == self.last else f"{self.first} to {self.last}"


class Ticks(Part):
    """What became of each tick. Times are in UTC."""

    since: str | None = about("The first tick that came due.")
    open: list[str] = about("Those that run, or wait for their turn or an upstream, at most 100.", [])
    held: list[str] = about("Those of them whose input an upstream has passed over. They run once it is there.", [])
    succeeded: list[Span] = about("The latest 100 spans that have succeeded.", [])
    gaps: list[Span] = about("Those that ended otherwise. Past 100 spans, the oldest are joined as Several.", [])
    recovers_at: str | None = about("After a missed tick, the first whose success ends that trouble.")


class Trouble(Part):
    """Something that keeps the pipeline from running as it should. Its targets hear of its start and of its end."""

    kind: TroubleKind = about("Invalid, Missing, Missed or Overdue.", ...)
    message: str = about("The same for people.", "")
    since: str = about("When it began.", ...)
    number: int | None = about("Its start's number among the pipeline's news, once it is news.")
    ended_at: str | None = about("When it ended.")
    end_number: int | None = about("Its end's number.")


class StreamStatus(Part):
    """How the latest run's stream is doing."""

    batch: int | None = about("The number of its latest micro-batch.")
    batch_ended_at: str | None = about("When that ended.")
    rows_per_second: int | None = about("How fast that batch was worked through.")
    rows: int = about("The messages that this attempt has taken.", 0)
    lag: int | None = about("The messages that waited when that batch began, and were not in it.")


class Success(Part):
    """A run that succeeded."""

    run: str = about("The run id.", ...)
    logical_time: str = about("The time that it stands for.", ...)
    time: str = about("When it ended.", ...)
    is_requested: bool | None = about("Whether an EnvelopeRun asked for it.")


class CheckStatus(Part):
    """One check's result."""

    id: str = about("The check's id.", ...)
    status: Literal["Success", "Failure", "NotJudged"] = about("Its result.", ...)
    message: str = about("The value and what it was compared with.", "")


class Failure(Part):
    """Why the latest run failed."""

    step: str | None = about("The step, if the failure belongs to one.")
    cause: str = about("What went wrong.", "")
    exit_code: int | None = about("The engine's exit status.")
    logical_time: str | None = about("The time that the run stands for.")
    log_tail: str | None = about("The end of its log, with secrets hidden.")
    commands: dict[str, str] = about("What shows more, and what runs it again.", {})


class StepChanges(Part):
    """What a step planned for its table."""

    step: str = about("The step.", ...)
    inserted: int = about("Rows inserted.", 0)
    updated: int = about("Rows updated.", 0)
    deleted: int = about("Rows deleted.", 0)


class PipelineStatus(Status):
    """What the operator last saw."""

    phase: Phase | None = about("That of its latest run, or Scheduled, Waiting, Suspended or Invalid.")
    run: RunStatus | None = about("The latest run.")
    earlier_runs: list[RunStatus] = about("The runs before it that are still active or kept, oldest first.", [])
    finished_runs: int = about("How many runs have ended.", 0)
    last_success: Success | None = about("The latest run that succeeded.")
    schedule: ScheduleStatus | None = about("Where the schedule stands.")
    ticks: Ticks | None = about("What became of each tick.")
    gaps: str | None = about("The latest gaps, in short.")
    successes: list[Success] = about("The latest 50 successes that count for no tick, for downstream pipelines.", [])
    troubles: list[Trouble] = about("What keeps it from running as it should, and the last 10 that have ended.", [])
    news: int = about("How many starts and ends of troubles there have been.", 0)
    cancel_token: str | None = about("The value of the annotation envelope.dev/cancel that was last acted on.")
    run_now_token: str | None = about("The value of the annotation envelope.dev/run-now that last started a run.")
    accept_token: str | None = about("The value of the annotation envelope.dev/accept that a run last took.")
    after: dict[str, str] = about(
        "For each pipeline of `after`, the last of its `successes` that a run here followed.", {}
    )
    stream: StreamStatus | None = about("How the latest run's stream is doing.")
    progress: str | None = about("Steps done out of all steps, such as 2/3.")
    checks_passed: str | None = about("Checks passed out of those that were judged, such as 4/5.")
    checks: list[CheckStatus] = about("The latest run's checks, failed ones first, at most 100.", [])
    published: list[str] = about("The steps whose outputs the latest run published, at most 100.", [])
    already_published: list[str] = about("Those of them that an earlier attempt had already published.", [])
    changes: list[StepChanges] = about("The latest run's changes to tables, where known, at most 100.", [])
    warnings: list[str] = about("The latest run's warnings, at most 10.", [])
    failure: Failure | None = about("Why the latest run failed.")
    targets: list[str] = about("The DQTargets whose results this pipeline writes.", [])

    @property
    def runs(self) -> list[RunStatus]:
        return [*self.earlier_runs, *filter(None, [self.run])]

    @property
    def active(self) -> list[RunStatus]:
        return [run for run in self.runs if run.finish_number is None]

    @property
    def own_run(self) -> RunStatus | None:
        """The latest that no EnvelopeRun started."""
        return next((run for run in reversed(self.runs) if run.trigger != "Request"), None)

    def add_run(self, run: RunStatus) -> None:
        self.earlier_runs, self.run = self.runs, run
        self.forget_details()

    def forget_details(self) -> None:
        self.stream = self.progress = self.checks_passed = self.failure = None
        self.checks, self.published, self.already_published, self.changes, self.warnings = [], [], [], [], []
