"""The status of a DQTarget."""

from typing import Literal

from envelope_engine.alerts.policy import AlertState
from envelope_operator.model.status import Part, Status, about


class Result(Part):
    """What one run made of the watched checks."""

    pipeline: str = about("The pipeline.", ...)
    run: str = about("The run id.", ...)
    status: Literal["Success", "Failure"] = about("Failure if the run or any watched check failed.", ...)
    failed_checks: list[str] = about("The ids of the failed checks, at most 100.", [])
    time: str = about("When the run ended, or when its stream started.", "")


class Alert(Part):
    """A mail about one run, or about a trouble."""

    pipeline: str = about("The pipeline.", ...)
    run: str = about("The run id, if it is about one.", ...)
    time: str | None = about("When the SMTP server took it.")
    reason: str = about("failing, still failing, recovered, or a trouble such as overdue or overdue ended.", "failing")
    recipients: list[str] = about("Who it is for.", [])
    refused: list[str] = about("Recipients, or `webhook`, that refused it for good.", [])
    error: str | None = about("Why it could not be sent yet.")


class Place(Part):
    """How far some channels have come with a pipeline."""

    runs_seen: int = about("How many of its finished runs have been dealt with.", 0)
    news_seen: int = about("How much of its news has.", 0)
    told: AlertState | None = about("What people were last told about its runs.")


class Backlog(Place):
    """Channels that could not take an alert. Later ones wait behind it, and the other channels go on."""

    channels: list[str] = about("Recipients, or `webhook`.", ...)
    retry_at: str | None = about("The time that a Retry-After named.")


class Binding(Place):
    """A bound pipeline, and how far its runs have been looked at."""

    name: str = about("The pipeline.", ...)
    uid: str = about("Its uid, or the one that it had before a restore.", ...)
    backlogs: list[Backlog] = about("The channels that are behind.", [])
    last_result: Result | None = about("Its latest result.")
    last_alert: Alert | None = about("The latest mail about it.")
    pending_alert: Alert | None = about("An alert that waits for a channel to come back.")


class TargetStatus(Status):
    """What the operator last saw."""

    pipelines: list[Binding] = about("The bound pipelines.", [])
    pipeline_count: int = about("How many pipelines are bound.", 0)
    last_result: Result | None = about("The latest result of any of them.")
    last_alert: Alert | None = about("The latest mail about any of them.")
