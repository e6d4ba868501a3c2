"""Alerts of a local run. What people were last told is kept under the working directory."""

import os
from pathlib import Path

from pydantic import ValidationError

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.policy import AlertState
from envelope_engine.errors import RunError
from envelope_engine.events.recorder import Recorder
from envelope_engine.events.report import now
from envelope_engine.outputs.single_file import replace_file
from envelope_engine.spec.pipeline import Pipeline

STATE_FOLDER = Path(".envelope", "alerts")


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
                replace_file(path, delivery.state.model_dump_json().encode(), "its alert state")
            except RunError as error:
                problems.append(str(error))
        for problem in problems:
            recorder.warn(f"target '{target.name}': {problem}")
