"""The status of an EnvelopeRun."""

from typing import Literal

from envelope_operator.model.status import Part, Status, about

DatePhase = Literal["Waiting", "Queued", "Running", "Succeeded", "Failed", "Blocked", "Invalid", "Cancelled", "Skipped"]
UNFINISHED: tuple[DatePhase, ...] = ("Waiting", "Queued", "Running")


class DateStatus(Part):
    """One pipeline's run for one logical time."""

    pipeline: str = about("The pipeline.", ...)
    logical_time: str = about("The time, in the pipeline's time zone.", ...)
    phase: DatePhase = about("Waiting for an upstream, Queued, Running, its run's outcome, or Skipped.", "Waiting")
    run: str | None = about("The run id.")
    message: str | None = about("Why it waits, or did not succeed.")


class RequestStatus(Status):
    """What the operator last saw."""

    phase: Literal["Pending", "Running", "Succeeded", "Failed", "Cancelled", "Invalid"] = about(
        "Pending, Running, Succeeded, Failed, Cancelled or Invalid.", "Pending"
    )
    progress: str | None = about("Runs that have succeeded out of all, such as 12/31.")
    dates: list[DateStatus] = about("Each run that it asks for, upstream pipelines first.", [])
    finished_at: str | None = about("When it ended.")
