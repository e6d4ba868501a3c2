"""When a pipeline runs in a cluster, and for how long. A local run checks these keys, and is not ruled by them."""

import zoneinfo
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from envelope_engine.core.suggestions import nearest
from envelope_engine.spec.model.manifests import NAME
from envelope_engine.spec.options.base import Count, Model, key
from envelope_engine.spec.options.values import Duration, seconds_of

SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# The variable that tells a retry when its first attempt was submitted.
FIRST_ATTEMPT = "ENVELOPE_FIRST_ATTEMPT"
# The variable whose value marks a driver's publishes in place of its run id. It is the same for every run of one tick.
PUBLISH_ID = "ENVELOPE_PUBLISH_ID"


def _cron(text: str) -> str:
    expression = SHORTHANDS.get(text.strip().lower(), text).replace("?", "*")
    if len(expression.split()) != 5:
        raise ValueError(f"expected five cron fields such as '0 2 * * *', or one of {', '.join(SHORTHANDS)}")
    try:
        next(CronSim(expression, datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"'{text}' is not a cron schedule: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError(f"'{text}' is never due") from None
    return expression


def _zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        match = nearest(name, zoneinfo.available_timezones(), 0.8)
        hint = f"did you mean '{match}'?" if match else "write one such as Europe/Rome or UTC"
        raise ValueError(f"unknown time zone '{name}'; {hint}") from None
    return name


def _positive(duration: str) -> str:
    if seconds_of(duration) < 1:
        raise ValueError(f"'{duration}' is less than a second; write a unit, as in 30s, 10m or 2h")
    return duration


Wait = Annotated[Duration, AfterValidator(_positive)]


class RunPolicy(Model):
    """Editing these keys reruns nothing. They take no parameters."""

    schedule: Annotated[str, AfterValidator(_cron)] | None = key(
        None, "Five cron fields, or a shorthand such as @daily. Unset, a run follows each edit.", None, max_length=200
    )
    time_zone: Annotated[str, AfterValidator(_zone)] = key(
        "timeZone", "The IANA zone of the schedule and of the logical date.", "UTC", max_length=100
    )
    concurrency: Literal["Forbid", "Allow", "Replace"] = key(
        "concurrencyPolicy", "While a run is active, another that is due waits, starts too, or replaces it.", "Forbid"
    )
    deadline_seconds: Count | None = key(
        "startingDeadlineSeconds", "A tick that cannot start within this time becomes a gap. Unset, none does.", None
    )
    catch_up: bool | None = key(
        "catchUp",
        "Run every missed tick in order, or only the latest. "
        "Unset, every one if the pipeline uses its logical time, or has `after` and no schedule.",
        None,
    )
    overdue_after: Wait | None = key(
        "overdueAfter",
        "How soon after its tick a run must have succeeded, or without ticks after its start. Unset, by the next tick.",
        None,
    )
    suspend: bool = key(None, "Start no run. An active batch run finishes.", False)
    after: list[Annotated[str, Field(pattern=f"^{NAME.pattern}$", max_length=253)]] = key(
        None,
        "Pipelines of this namespace. A run waits until each has succeeded for the time that it covers.",
        [],
        max_length=50,
    )
    retries: int = key(None, "How often a failed run is tried again, under the same run id.", 0, ge=0, le=100)
    retry_backoff: Wait = key(
        "retryBackoff", "The first pause before a retry. It doubles, up to 32 times as long.", "30s"
    )
    startup_timeout: Wait = key("startupTimeout", "How long an attempt may wait for its driver to start.", "10m")
    run_timeout: Wait | None = key("runTimeout", "How long an attempt may then run. Unset, for ever.", None)
    keep_successful: int = key("successfulRunsHistoryLimit", "How many successful runs are kept.", 3, ge=0, le=50)
    keep_failed: int = key("failedRunsHistoryLimit", "How many other finished runs are kept.", 3, ge=0, le=50)

    @property
    def zone(self) -> zoneinfo.ZoneInfo:
        return zoneinfo.ZoneInfo(self.time_zone)

    @model_validator(mode="after")
    def _deadline_has_a_schedule(self) -> Self:
        if self.deadline_seconds:
            self.require("with 'startingDeadlineSeconds'", "schedule")
        return self


POLICY_KEYS = tuple(field.alias or name for name, field in RunPolicy.model_fields.items())
