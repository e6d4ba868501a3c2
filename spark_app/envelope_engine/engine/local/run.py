"""One run of some files, from reading them to its alerts."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.report import INVALID, RunReport, now
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.local import first_attempts
from envelope_engine.engine.local.request import Request
from envelope_engine.runtime.choice import RuntimeChoice, choose
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.model.manifests import Manifest
from envelope_engine.spec.model.pipeline import Pipeline

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from envelope_engine.engine.incremental.state import PendingRange

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class LocalRun:
    """What the command line, the Python API and a driver share around a `Run`."""

    def __init__(self, request: Request, run_id: str | None, html: Path | None = None) -> None:
        self.request, self.html, self._may_be_retried = request, html, bool(run_id)
        self.recorder = Recorder(run_id or f"{now():%Y%m%dT%H%M%S}-{secrets.token_hex(3)}", Redactor())
        self.recorder.counts_rows = html is not None
        # Unless the files are invalid.
        self.pipeline: Pipeline | None = None

    def to_the_end(self, targets: Sequence[Manifest] | None = None, spark: "SparkSession | None" = None) -> None:
        """A driver is handed its `targets`, and leaves the alerts to the operator. The outcome is in the recorder."""
        request, recorder = self.request, self.recorder
        try:
            if not RUN_ID.fullmatch(recorder.run_id):
                raise ConfigError("--run-id: use at most 100 letters, digits, '.', '_' and '-'")
            loaded = request.load(recorder.redact, targets)
            pipeline = request.one_of(loaded)
            choice = (
                RuntimeChoice("spark", "a session was given", spark=spark)
                if spark
                else choose(pipeline, request.runtime)
            )
            first_started_at = first_attempts.as_the_scheduler_says()
        except ConfigError as error:
            with recorder.report() as report:
                report.finish(INVALID, recorder.redact(str(error)))
            return
        with recorder.report() as report:
            report.pipeline, report.date = pipeline.name, pipeline.date
        for warning in loaded.warnings:
            recorder.warn(warning)
        # These import pyspark and pyarrow, which an invalid file need not wait for.
        from envelope_engine.engine.local.alerts import alerts_while_streaming
        from envelope_engine.engine.run import Run

        on_batch = alerts_while_streaming(pipeline, recorder) if targets is None else lambda: None
        unfinished = first_attempts.UnfinishedRun(pipeline.name, recorder.run_id)
        if self._may_be_retried and targets is None:
            first_started_at = first_started_at or unfinished.first_started_at(recorder.started_at)

        def finish_earlier(pending: "PendingRange") -> RunReport:
            parameters = [each for each in request.parameters if each.partition("=")[0] not in pending.parameters]
            parameters += map("=".join, pending.parameters.items())
            accepted = [
                check for check in {*pending.accepted, *request.accepted} if check in pipeline.spec.quality.check_ids
            ]
            earlier = LocalRun(
                replace(request, parameters=parameters, date=pending.logical_time, accepted=accepted), pending.run_id
            )
            earlier.to_the_end(targets, spark)
            return earlier.recorder.snapshot()

        self._run = Run(pipeline, choice, recorder, print, on_batch, first_started_at, finish_earlier)
        self.pipeline = pipeline
        self._run.to_the_end()
        if self._may_be_retried and not recorder.snapshot().exit_code:
            unfinished.finish()

    def send_alerts(self) -> None:
        if self.pipeline:
            from envelope_engine.engine.local.alerts import send_alerts

            send_alerts(self.pipeline, self.recorder)

    def write_page(self) -> None:
        if self.html:
            from envelope_engine.engine.page.rendering import render

            page = render(self.recorder.snapshot(), self.pipeline, self._run.parents() if self.pipeline else {})
            save(self.html, page, "the page")


def save(path: Path, text: str, what: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise RunError(f"cannot write {what} {path}: {error.strerror}") from None
