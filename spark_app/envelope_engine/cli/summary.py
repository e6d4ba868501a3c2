"""The summary that ends a run."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from envelope_engine.core.report import RunReport, StepReport
from envelope_engine.quality.checks import show

COLOURS = {"Succeeded": "green", "Success": "green", "Failed": "red", "Failure": "red", "Blocked": "yellow"}
MAX_STEP_ROWS = 50


def plain_console() -> Console:
    """Users' text is never markup. Where no terminal sets a width, lines stay whole for grep."""
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 10_000)


def print_summary(report: RunReport) -> None:
    console = plain_console()
    shown = sorted(
        report.steps.items(), key=lambda item: len(report.steps) > MAX_STEP_ROWS and item[1].status != "Failed"
    )
    steps = [
        (name, coloured(step.status), rows_of(step), f"{step.seconds:.2f}", _output(report, name))
        for name, step in shown
    ]
    if len(steps) > MAX_STEP_ROWS:
        steps[MAX_STEP_ROWS:] = [(f"... and {len(steps) - MAX_STEP_ROWS:,} more", Text(), "", "", "")]
    print_table(console, ("Step", "Status", "Rows", "Seconds", "Output"), steps)
    print_table(
        console,
        ("Metric", "Value"),
        [(n, "none" if v is None else show(v)) for n, v in report.metrics.items() if n not in report.checks],
    )
    checks = sorted(report.checks.items(), key=lambda item: not item[1].failed)
    print_table(console, ("Check", "Status", "Result"), [(name, coloured(c.status), c.message) for name, c in checks])
    print_table(console, ("Target", "File"), list(report.targets.items()))

    seconds = ((report.finished_at or report.started_at) - report.started_at).total_seconds()
    failed = sum(check.failed for check in report.checks.values())
    tail = f"; {failed} of {len(report.checks)} checks failed" if failed else ""
    if unjudged := sum(check.status == "NotJudged" for check in report.checks.values()):
        tail += f"; {unjudged} not judged"
    console.print()
    console.print(Text(f"{report.pipeline}: ") + coloured(report.status) + f" in {seconds:.1f} s{tail}", soft_wrap=True)
    if report.stream:
        console.print(f"Stream: {report.stream.rows:,} message(s) taken; the last batch was {report.stream.batch}")
    cost = "" if report.fallback_seconds is None else f"; the native attempt took {report.fallback_seconds:.1f} s"
    console.print(f"Runtime: {report.runtime} ({report.runtime_reason}){cost}", soft_wrap=True)


def print_table(console: Console, headings: tuple[str, ...], rows: Sequence[Sequence[str | Text]]) -> None:
    if not rows:
        return
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="right" if heading in ("Rows", "Seconds") else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print()
    console.print(table)


def coloured(status: str) -> Text:
    return Text(status, style=COLOURS.get(status, "dim"))


def rows_of(step: StepReport) -> str:
    errored = f" ({step.errored_rows:,} errored)" if step.errored_rows else ""
    return (f"{step.rows:,}" if step.rows is not None else "") + errored


def _output(report: RunReport, name: str) -> str:
    output = report.steps[name].output or ""
    if name in report.already_published:
        return f"{output} (already published)"
    output += f": {changes}" if (changes := report.steps[name].changes) else ""
    return f"{output} (not published)" if output and name not in report.published else output
