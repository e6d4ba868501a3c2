"""A run's progress on a terminal: the steps at work, redrawn in place."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from envelope_engine.cli.summary import coloured, rows_of
from envelope_engine.engine.events.recorder import Recorder

MAX_ROWS = 12
FIRST = {"Running": 0, "Failed": 1, "Pending": 2}


@contextmanager
def showing_progress(recorder: Recorder) -> Iterator[None]:
    """Elsewhere, each step is a line of the log."""
    console = Console(stderr=True, highlight=False, markup=False)
    if not (sys.stderr.isatty() and console.is_interactive):
        yield
        return
    logging.getLogger("envelope.steps").setLevel(logging.WARNING)
    # Rows that are printed into a pipe must stay there.
    with Live(_Steps(recorder), console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
        yield


class _Steps:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.spinner = recorder, Spinner("dots", style="cyan")
        self.since: dict[str, float] = {}

    def __rich__(self) -> RenderableType:
        # Without the recorder's lock, whose holder may be logging, and so waiting for the display.
        report = self.recorder.unguarded
        steps, now = list(report.steps.items()), time.monotonic()
        if not steps:
            self.spinner.update(text=Text("Starting Spark" if report.runtime == "spark" else "Starting"))
            return self.spinner
        self.spinner.text = Text()
        self.since = {name: self.since.get(name, now) for name, step in steps if step.status == "Running"}
        if len(steps) > MAX_ROWS:
            steps.sort(key=lambda item: FIRST.get(item[1].status, len(FIRST)))
        table = Table.grid(padding=(0, 2))
        for name, step in steps[:MAX_ROWS]:
            seconds = now - self.since[name] if name in self.since else step.seconds
            mark = self.spinner if name in self.since else ""
            table.add_row(mark, Text(name), coloured(step.status), f"{seconds:.1f} s" * bool(seconds), rows_of(step))
        done, total = report.progress.done, report.progress.total
        stream = f", {report.stream.rows:,} message(s)" if report.stream else ""
        footer = Table.grid(padding=(0, 2))
        footer.add_row(ProgressBar(total, done, width=30), f"{done}/{total} steps on {report.runtime}{stream}")
        return Group(table, footer)
