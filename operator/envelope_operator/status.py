"""The status of both kinds. These models also give the CRDs their schemas."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from envelope_engine.alerts.policy import AlertState
from envelope_operator.resources import Object

Phase = Literal["Pending", "Running", "Succeeded", "Failed", "Blocked", "Invalid"]
MAX_MESSAGE = 4000


def about(description: str, default: Any = None) -> Any:
    return Field(default, description=description)


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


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
    """The latest run."""

    name: str = about("The run id, which is also the SparkApplication's name.", ...)
    sequence: int = about("Counts this pipeline's runs, from 1.", ...)
    spec_hash: str = about("A hash of the specification that it runs.", ...)
    phase: Phase = about("How far it has come.", "Pending")
    message: str = about("Its state or outcome.", "")
    created_at: str | None = about("When it was submitted.")
    finished_at: str | None = about("When it ended.")
    runtime: str | None = about("spark or native.")
    runtime_reason: str | None = about("Why that runtime.")
    events_seen: int = about("How many of its lifecycle events have become Kubernetes Events.", 0)

    @property
    def is_over(self) -> bool:
        return self.phase not in ("Pending", "Running")


class CheckStatus(Part):
    """One check's result."""

    id: str = about("The check's id.", ...)
    status: Literal["Success", "Failure"] = about("Its result.", ...)
    message: str = about("The value and what it was compared with.", "")


class Failure(Part):
    """Why the latest run failed."""

    step: str | None = about("The step, if the failure belongs to one.")
    cause: str = about("What went wrong.", "")
    exit_code: int | None = about("The engine's exit status.")


class PipelineStatus(Status):
    """What the operator last saw."""

    phase: Phase | None = about("Pending, Running, Succeeded, Failed, Blocked (by a check) or Invalid.")
    run: RunStatus | None = about("The latest run.")
    progress: str | None = about("Steps done out of all steps, such as 2/3.")
    checks_passed: str | None = about("Checks passed out of all checks, such as 4/5.")
    checks: list[CheckStatus] = about("The latest run's checks, failed ones first, at most 100.", [])
    published: list[str] = about("The steps whose outputs the latest run published, at most 100.", [])
    warnings: list[str] = about("The latest run's warnings, at most 10.", [])
    failure: Failure | None = about("Why the latest run failed.")
    targets: list[str] = about("The DQTargets whose results this pipeline writes.", [])


class Result(Part):
    """What one run made of the watched checks."""

    pipeline: str = about("The pipeline.", ...)
    run: str = about("The run id.", ...)
    status: Literal["Success", "Failure"] = about("Failure if the run or any watched check failed.", ...)
    failed_checks: list[str] = about("The ids of the failed checks, at most 100.", [])
    time: str = about("When the run ended.", "")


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
    sequence: int = about("The last of its runs that has been dealt with.", 0)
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
