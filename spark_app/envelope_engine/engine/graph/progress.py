"""Keeps the steps' part of the run report."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from envelope_engine.core.events import EventType
from envelope_engine.core.report import Progress, RowChanges, StepReport
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.spec.model.steps import ERRORED

log = logging.getLogger("envelope.steps")


class StepProgress:
    def __init__(self, recorder: Recorder, names: Iterable[str]) -> None:
        self.recorder = recorder
        # A step is done when its rows are made, written and measured, which are separate jobs.
        self._jobs = Counter[str]()
        with recorder.report() as report:
            # A stream's counts add up over its batches.
            self._earlier = report.steps if report.stream else {}
            report.steps = {name: self._earlier.get(name) or StepReport() for name in names}
            report.progress = Progress(total=len(report.steps))
            # An attempt on the native runtime may have come before.
            self._announced = {event.metadata.get("DATA_STEP_DATA_GENERATED_STEP_NAME") for event in report.events}

    def expect(self, name: str) -> None:
        self._jobs[name] += 1

    @contextmanager
    def working(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        with self.recorder.report() as report:
            report.steps[name].status = "Running"
        try:
            yield
        finally:
            with self.recorder.report() as report:
                report.steps[name].seconds = round(report.steps[name].seconds + time.perf_counter() - started, 3)

    def done(self, name: str) -> None:
        self._jobs[name] -= 1
        if not self._jobs[name]:
            with self.recorder.report() as report:
                report.steps[name].status = "Succeeded"
                report.progress.done += 1
                if report.pipeline and not report.stream:  # A dry run's report names none.
                    counts = f"{report.progress.done}/{report.progress.total}"
                    log.info("Step '%s' is done in %.2f s (%s)", name, report.steps[name].seconds, counts)

    def wait(self, names: list[str]) -> None:
        """For steps that a stream feeds, in a pass that is not a batch."""
        with self.recorder.report() as report:
            report.progress.done += len(names)

    def skip(self, names: list[str]) -> None:
        with self.recorder.report() as report:
            for name in names:
                report.steps[name].status = "Skipped"
            report.progress.done += len(names)

    def replace(self, gone: list[str], added: list[str]) -> None:
        with self.recorder.report() as report:
            for name in gone:
                del report.steps[name]
            report.steps |= {name: self._earlier.get(name) or StepReport() for name in added}
            report.progress.total = len(report.steps)

    def staged(self, name: str, rows: int | None, location: str, changes: RowChanges | None) -> None:
        with self.recorder.report() as report:
            step = report.steps[name]
            before = dict(step.changes or ()) if report.stream else {}
            step.changes = changes and RowChanges(**{kind: count + before.get(kind, 0) for kind, count in changes})
            step.rows = rows if rows is None or not report.stream else rows + (step.rows or 0)
            step.output = self.recorder.redact(location)

    def count_errored(self, name: str, rows: int) -> None:
        with self.recorder.report() as report:
            before = report.steps[name].errored_rows or 0
            report.steps[name].errored_rows = before + rows
        if rows and not before:
            self.recorder.warn(f"step '{name}': {rows:,} row(s) were set aside in {name}{ERRORED}")

    def generated(self, name: str, rows: int, nanoseconds: int) -> None:
        with self.recorder.report() as report:
            if not report.stream:
                report.steps[name].rows = rows
        if self.recorder.wants(EventType.DATA_STEP_DATA_GENERATED) and (name not in self._announced or report.stream):
            self.recorder.emit(
                EventType.DATA_STEP_DATA_GENERATED,
                f"Step '{name}' generated {rows:,} row(s)",
                step_name=name,
                row_count=rows,
                time_taken_ns=nanoseconds,
            )
