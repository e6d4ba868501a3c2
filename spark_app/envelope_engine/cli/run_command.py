"""`envelope run`, on a laptop and as a driver."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path

from envelope_engine.cli.live import showing_progress
from envelope_engine.cli.output import exiting_on_errors, print_error, redacting_output
from envelope_engine.cli.summary import print_summary
from envelope_engine.core.errors import RunError
from envelope_engine.core.report import FAILED
from envelope_engine.engine.local.backfill import Backfill
from envelope_engine.engine.local.request import Request
from envelope_engine.engine.local.run import LocalRun, save
from envelope_engine.spec.model.manifests import Manifest
from envelope_engine.spec.model.run_policy import PUBLISH_ID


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


def backfill_command(
    request: Request,
    dates: tuple[datetime, datetime],
    restarts: bool,
    run_id: str | None,
    report: Path | None,
    html: Path | None,
) -> int:
    """It stops at the first date that fails. The report and the page are those of the latest date."""
    with exiting_on_errors() as redact:
        pipeline = request.one_of(replace(request, date=dates[0]).load(redact))
        backfill = Backfill(pipeline, dates[0].date(), dates[1].date(), run_id, restarts)
        total = (backfill.last - backfill.first).days + 1
        if backfill.note.next != backfill.first:
            print(f"Resuming at {backfill.note.next}; --restart starts at {backfill.first} again.")
        for day, own_id in backfill.remaining():
            print(f"\n{day} ({(day - backfill.first).days + 1}/{total})", flush=True)
            if code := run_command(replace(request, date=datetime.combine(day, time())), own_id, report, html):
                print_error(f"the backfill stopped at {day}; the same command goes on from there")
                return code
    print(f"\nAll {total:,} date(s) from {backfill.first} to {backfill.last} succeeded.")
    return 0


def run_as_driver(request: Request, run_id: str | None, configmap: str) -> int:
    """The operator sends the mail, since it alone holds the credentials."""
    from envelope_engine.engine.events.report_channel import ChannelError, ReportChannel

    local = LocalRun(request, run_id)
    local.recorder.publish_id = os.environ.get(PUBLISH_ID) or local.recorder.run_id
    try:
        with redacting_output(local.recorder.redact), ReportChannel(configmap, local.recorder) as channel:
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
