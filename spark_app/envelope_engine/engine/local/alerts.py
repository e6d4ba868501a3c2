"""Alerts of a local run. What people were last told is kept under the working directory."""

import os
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from envelope_engine.alerts.delivery import Alerter, channels_of
from envelope_engine.alerts.policy import AlertState, judge
from envelope_engine.alerts.wording import Wording
from envelope_engine.core.errors import RunError
from envelope_engine.core.report import now
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.fs.local import LocalLocation
from envelope_engine.spec.model.pipeline import Pipeline

STATE_FOLDER = Path(".envelope", "alerts")
STREAM_SECONDS = 60


def alerts_while_streaming(pipeline: Pipeline, recorder: Recorder) -> Callable[[], None]:
    """A function to call after each batch. It looks when the failing checks change, and otherwise once a minute."""
    failing, next_look = set[str](), time.monotonic() + STREAM_SECONDS

    def look() -> None:
        nonlocal failing, next_look
        with recorder.report() as report:
            found = {name for name, check in report.checks.items() if check.failed}
        if pipeline.spec.application.trigger == "continuous" and (found != failing or time.monotonic() > next_look):
            failing, next_look = found, time.monotonic() + STREAM_SECONDS
            send_alerts(pipeline, recorder)

    return look


def send_alerts(pipeline: Pipeline, recorder: Recorder) -> None:
    report, alerter = recorder.snapshot(), Alerter(os.environ)
    for target in (target for target in pipeline.targets if target.spec.alerts):
        path = STATE_FOLDER / pipeline.name / f"{target.name}.json"
        try:
            state = AlertState.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            state = AlertState()  # At worst, people hear of a failure again.
        # By the date, since a run with no --date stands for its start.
        day = datetime.combine(pipeline.date, datetime.min.time(), UTC)
        reason, told = judge(state, report, target.spec, day, now())
        problems = []
        if reason:
            news = f"{reason} {told.failing}"
            reached = state.reached if state.run == news else []
            channels = [channel for channel in channels_of(target.spec) if channel not in reached]
            delivery = alerter.send(Wording.of(reason, report, target, None, state.since), target, channels)
            problems = [*delivery.errors, *delivery.refused.values()]
            if delivery.waiting:
                reached = [channel for channel in channels_of(target.spec) if channel not in delivery.waiting]
                told = state.model_copy(update={"run": news, "reached": reached}) if reached else state
            else:
                print(f"Alert sent for the target {target.name}: {reason}")
        try:
            if told != state:
                LocalLocation(path).save(told.model_dump_json().encode(), "its alert state")
        except RunError as error:
            problems.append(str(error))
        for problem in problems:
            recorder.warn(f"target '{target.name}': {problem}")
