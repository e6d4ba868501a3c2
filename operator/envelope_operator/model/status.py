"""The status of both kinds. These models also give the CRDs their schemas."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from envelope_engine.alerts.policy import AlertState
from envelope_operator.model.resources import Object, attempt_name

Phase = Literal[
    "Scheduled", "Waiting", "Suspended",
    "Queued", "Pending", "Running", "Retrying", "Stopping",
    "Succeeded", "Failed", "Blocked", "Invalid", "Cancelled",
]  # fmt: skip
Trigger = Literal["Edit", "Schedule", "After", "RunNow"]
# A run in one of these may have pods.
HOLDS_A_SLOT = ("Pending", "Running", "Stopping")
MAX_MESSAGE = 4000


def about(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text)


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Condition(Part):
    """A standard Kubernetes condition."""

    type: str = about("What it is about.", ...)
    status: Literal["True", "False"] = about("Whether it holds.", ...)
    reason: str = about("Why, in one word.", ...)
    message: str = about("Why, for people.", "")
    observed_generation: int = about("The generation that it describes.", 0)
    last_transition_time: str = about("When its status last changed.", "")


class Status(Part):
    # kstatus reads a resource with no status as ready, so the CRD gives this default.
    observed_generation: int = about("The generation that this status describes.", -1)
    message: str = about("What is going on, or what went wrong.", "")
    conditions: list[Condition] = about("Ready, Reconciling and Stalled, as kstatus reads them, and others.", [])

    @classmethod
    def of(cls, resource: Object) -> Self:
        return cls.model_validate(resource.get("status") or {})

    def as_object(self) -> Object:
        return self.model_dump(mode="json", exclude_none=True)

    def set_conditions(self, generation: int, wanted: Sequence[tuple[str, bool, str, str]], now: datetime) -> None:
        """Each of `wanted` is a type, whether it holds, a reason and a message."""
        since = {(old.type, old.status): old.last_transition_time for old in self.conditions}
        self.observed_generation = generation
        self.conditions = [
            Condition(
                type=kind,
                status="True" if holds else "False",
                reason=reason,
                message=message[:MAX_MESSAGE],
                observed_generation=generation,
                last_transition_time=since.get((kind, "True" if holds else "False"), timestamp(now)),
            )
            for kind, holds, reason, message in wanted
        ]


class RunStatus(Part):
    """A run. It has one id, and may take several attempts."""

    name: str = about("The run id, which is also the name of its first attempt's SparkApplication or Job.", ...)
    sequence: int = about("Counts this pipeline's runs, from 1.", ...)
    trigger: Trigger = about("What started it: Edit, Schedule, After or RunNow.", "Edit")
    logical_time: str = about("The time that it stands for, in the pipeline's time zone.", ...)
    spec_hash: str = about("A hash of the specification that it runs.", ...)
    accepted: list[str] = about("The checks in spite of which it publishes, from envelope.dev/accept.", [])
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
    """Where the schedule stands."""

    rule: str = about("The schedule and the time zone that these times follow from.", ...)
    next_run: str = about("The first tick that has not been dealt with.", ...)
    last_tick: str | None = about("The last tick that started a run.")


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
    run_now_token: str | None = about("The value of the annotation envelope.dev/run-now that last started a run.")
    accept_token: str | None = about("The value of the annotation envelope.dev/accept that a run last took.")
    after: dict[str, str] = about("For each pipeline of `after`, its run that the latest run here followed.", {})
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

    def add_run(self, run: RunStatus) -> None:
        self.earlier_runs, self.run = self.runs, run
        self.forget_details()

    def forget_details(self) -> None:
        self.stream = self.progress = self.checks_passed = self.failure = None
        self.checks, self.published, self.already_published, self.changes, self.warnings = [], [], [], [], []


class Result(Part):
    """What one run made of the watched checks."""

    pipeline: str = about("The pipeline.", ...)
    run: str = about("The run id.", ...)
    status: Literal["Success", "Failure"] = about("Failure if the run or any watched check failed.", ...)
    failed_checks: list[str] = about("The ids of the failed checks, at most 100.", [])
    time: str = about("When the run ended, or when its stream started.", "")


class Alert(Part):
    """A mail about one run."""

    pipeline: str = about("The pipeline.", ...)
    run: str = about("The run id.", ...)
    time: str | None = about("When the SMTP server took it.")
    reason: str = about("failing, still failing or recovered.", "failing")
    recipients: list[str] = about("Who it is for.", [])
    refused: list[str] = about("Recipients that the SMTP server refused.", [])
    error: str | None = about("Why it could not be sent yet.")


class Binding(Part):
    """A bound pipeline, and how far its runs have been looked at."""

    name: str = about("The pipeline.", ...)
    uid: str = about("Its uid.", ...)
    runs_seen: int = about("How many of its finished runs have been dealt with.", 0)
    told: AlertState | None = about("What people were last told about it.")
    last_result: Result | None = about("Its latest result.")
    last_alert: Alert | None = about("The latest mail about it.")
    pending_alert: Alert | None = about("An alert that waits for a channel to come back.")


class TargetStatus(Status):
    """What the operator last saw."""

    pipelines: list[Binding] = about("The bound pipelines.", [])
    pipeline_count: int = about("How many pipelines are bound.", 0)
    last_result: Result | None = about("The latest result of any of them.")
    last_alert: Alert | None = about("The latest mail about any of them.")
