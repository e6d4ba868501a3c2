"""`envelope run`, on a laptop and as a driver."""

from collections.abc import Sequence
from pathlib import Path

from envelope_engine.cli.live import showing_progress
from envelope_engine.cli.output import print_error
from envelope_engine.cli.summary import print_summary
from envelope_engine.core.errors import RunError
from envelope_engine.core.report import FAILED
from envelope_engine.engine.local.request import Request
from envelope_engine.engine.local.run import LocalRun, save
from envelope_engine.spec.model.manifests import Manifest


def run_command(request: Request, run_id: str | None, report: Path | None, html: Path | None = None) -> int:
    local = LocalRun(request, run_id, html)
    _run(local)
    local.send_alerts()
    outcome = local.recorder.snapshot()
    try:
        if report:
            save(report, outcome.model_dump_json(indent=2) + "\n", "the report")
        local.write_page()
    except RunError as error:
        print_error(str(error))
        return outcome.exit_code or FAILED
    return outcome.exit_code or 0


def run_as_driver(request: Request, run_id: str | None, configmap: str) -> int:
    """The operator sends the mail, since it alone holds the credentials."""
    from envelope_engine.engine.events.report_channel import ChannelError, ReportChannel

    local = LocalRun(request, run_id)
    try:
        with ReportChannel(configmap, local.recorder) as channel:
            _run(local, channel.targets)
    except ChannelError as error:
        print_error(str(error))
        return FAILED
    return local.recorder.snapshot().exit_code or 0


def _run(local: LocalRun, targets: Sequence[Manifest] | None = None) -> None:
    with showing_progress(local.recorder):
        local.to_the_end(targets)
    outcome = local.recorder.snapshot()
    if local.pipeline:
        print_summary(outcome)
    print_error(outcome.error or "")
