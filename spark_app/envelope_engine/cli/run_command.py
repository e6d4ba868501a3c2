"""`envelope run`, on a laptop and as a driver."""

import re
import secrets
import sys
from pathlib import Path

from envelope_engine.cli.inputs import Request, print_problems
from envelope_engine.cli.local_alerts import alerts_while_streaming, send_alerts
from envelope_engine.cli.summary import print_summary
from envelope_engine.events.recorder import Recorder
from envelope_engine.events.report import FAILED, INVALID, now
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.errors import ConfigError, suggest
from envelope_engine.spec.loading import Loaded
from envelope_engine.spec.manifests import Manifest
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.redaction import Redactor

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def run_command(
    request: Request, name: str | None, run_id: str | None, report: Path | None, configmap: str | None
) -> int:
    recorder = Recorder(run_id or f"{now():%Y%m%dT%H%M%S}-{secrets.token_hex(3)}", Redactor())
    if configmap:
        return _as_driver(request, recorder, configmap)
    if pipeline := _run(request, name, recorder):
        send_alerts(pipeline, recorder)
    outcome = recorder.snapshot()
    if report:
        try:
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(outcome.model_dump_json(indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            print(f"error: cannot write the report {report}: {error.strerror}", file=sys.stderr)
            return outcome.exit_code or FAILED
    return outcome.exit_code or 0


def _as_driver(request: Request, recorder: Recorder, configmap: str) -> int:
    """The operator sends the mail, since it alone holds the credentials."""
    from envelope_engine.events.report_channel import ChannelError, ReportChannel

    try:
        with ReportChannel(configmap, recorder) as channel:
            _run(request, None, recorder, channel.targets)
    except ChannelError as error:
        print(f"error: {error}", file=sys.stderr)
        return FAILED
    return recorder.snapshot().exit_code or 0


def _run(
    request: Request, name: str | None, recorder: Recorder, targets: list[Manifest] | None = None
) -> Pipeline | None:
    try:
        if not RUN_ID.fullmatch(recorder.run_id):
            raise ConfigError("--run-id: use at most 100 letters, digits, '.', '_' and '-'")
        loaded = request.load(recorder.redact, targets)
        pipeline = _one_pipeline(loaded, name)
        choice = choose(pipeline, request.runtime)
    except ConfigError as error:
        print_problems(error, recorder.redact)
        with recorder.report() as report:
            report.finish(INVALID, recorder.redact(str(error)))
        return None
    with recorder.report() as report:
        report.pipeline, report.date = pipeline.name, pipeline.date
    for warning in loaded.warnings:
        recorder.warn(warning)
    from envelope_engine.run import Run  # Imports pyspark, which an invalid file need not wait for.

    on_batch = alerts_while_streaming(pipeline, recorder) if targets is None else lambda: None
    Run(pipeline, choice, recorder, print, on_batch).to_the_end()
    print_summary(recorder.snapshot())
    return pipeline


def _one_pipeline(loaded: Loaded, name: str | None) -> Pipeline:
    names = [pipeline.name for pipeline in loaded.pipelines]
    if not names:
        raise ConfigError("the files hold no EnvelopePipeline")
    if name is None and len(names) > 1:
        raise ConfigError(f"the files hold {len(names)} pipelines; choose with --pipeline: {', '.join(names)}")
    if name is not None and name not in names:
        raise ConfigError(f"--pipeline: there is no pipeline '{name}'{suggest(name, names)}")
    return loaded.pipelines[names.index(name) if name else 0]
