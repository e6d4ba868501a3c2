"""Tells handlers of a run's events, and keeps its report. All text is redacted on the way in."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from envelope_engine.core.debugging import log_traceback
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.events import Event, EventType
from envelope_engine.core.report import ReportedEvent, RunReport
from envelope_engine.sdk.event_handlers import EventHandler, RunSoFar, Transfer
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.options.handlers import HandlerOptions, with_implied

if TYPE_CHECKING:
    from envelope_engine.sdk.context import Context

log = logging.getLogger("envelope")
MAX_WARNINGS = 100


class Recorder:
    """The one place where a run says what happens. Any thread may call it."""

    def __init__(self, run_id: str, redact: Redactor) -> None:
        self.redact = redact
        self.changed = threading.Event()
        # For a stream, which then ends after its current batch.
        self.stop_asked = threading.Event()
        # After a stream's first batch, the steps' events go to the handlers but no longer into the report.
        self.is_repeating = False
        # For a page, which shows every step's rows.
        self.counts_rows = False
        # By step.
        self.inputs: dict[str, Transfer] = {}
        self.outputs: dict[str, Transfer] = {}
        self._report = RunReport(run_id=run_id)
        self._handlers: list[EventHandler[Any]] = []
        self._lock = threading.RLock()
        self.run_id = run_id
        # Runs that share it are attempts at one publish.
        self.publish_id = run_id
        self.started_at = self._report.started_at

    @contextmanager
    def report(self) -> Iterator[RunReport]:
        """The report, to change."""
        with self._lock:
            yield self._report
        self.changed.set()

    @property
    def unguarded(self) -> RunReport:
        """The report while it changes, for a display that must not wait."""
        return self._report

    def snapshot(self) -> RunReport:
        with self._lock:
            return self._report.model_copy(deep=True)

    def register(self, pipeline: Pipeline) -> None:
        for options in with_implied(pipeline.spec.application.event_handlers):
            with self._shielded(options):
                self._handlers.append(handler := options.create())
                handler.run_so_far = lambda: RunSoFar(pipeline, self.snapshot(), dict(self.inputs), dict(self.outputs))

    def wants(self, event_type: EventType) -> bool:
        return any(event_type in handler.event_types for handler in self._handlers)

    def emit(self, event_type: EventType, message: str, **metadata: Any) -> None:
        """Metadata keys get the type in front, as in STEPS_EXTRACTED_TIME_TAKEN_NS."""
        named = {f"{event_type}_{name.upper()}": value for name, value in metadata.items()}
        event = Event(event_type, self.redact(message), named)
        with self.report() as report:
            number = len(report.events) + 1
            if not (self.is_repeating and event_type.startswith("DATA_STEP")):
                report.events.append(
                    ReportedEvent(
                        number=number, type=event.type, time=event.time, message=event.message, metadata=named
                    )
                )
            for handler in self._handlers:
                with self._shielded(handler.options):
                    if event_type in handler.event_types:
                        handler.handle(event)

    def warn(self, message: str) -> None:
        message = self.redact(message)
        with self.report() as report:
            if message not in report.warnings and len(report.warnings) < MAX_WARNINGS:
                report.warnings.append(message)
                log.warning("%s", message)

    def flush_handlers(self, context: Callable[[], "Context"]) -> None:
        for handler in self._handlers:
            with self._shielded(handler.options):
                handler.flush(context)

    def close_handlers(self, context: Callable[[], "Context"], on_spark: Callable[[], "Context"]) -> None:
        for handler in self._handlers:
            with self._shielded(handler.options):
                try:
                    handler.close(context)
                except NeedsSpark:
                    handler.close(context := on_spark)

    @contextmanager
    def _shielded(self, options: HandlerOptions) -> Iterator[None]:
        """A failing handler neither fails the run nor replaces its error."""
        try:
            yield
        except Exception as error:
            log_traceback(error, self.redact)
            self.warn(f"the event handler '{options.type}' failed: {str(error).strip() or type(error).__name__}")
