"""Alerts of a local run. What people were last told is kept under the working directory."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.policy import AlertState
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
    for target in pipeline.targets:
        path = STATE_FOLDER / pipeline.name / f"{target.name}.json"
        try:
            state = AlertState.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            state = AlertState()  # At worst, people hear of a failure again.
        delivery = alerter.alert(state, report, target, None, now())
        problems = [*delivery.errors, *(f"the mail to {address} was refused" for address in delivery.refused)]
        if delivery.reason and not delivery.errors:
            print(f"Alert sent for the target {target.name}: {delivery.reason}")
            try:
                LocalLocation(path).save(delivery.state.model_dump_json().encode(), "its alert state")
            except RunError as error:
                problems.append(str(error))
        for problem in problems:
            recorder.warn(f"target '{target.name}': {problem}")
