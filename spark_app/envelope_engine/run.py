"""One run of a pipeline: choose a runtime, stage, judge, publish, and report whatever happens."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime

from envelope_engine import storage
from envelope_engine.context import Context
from envelope_engine.debugging import log_traceback
from envelope_engine.errors import Blocked, NeedsSpark, RunError, RuntimeFailure
from envelope_engine.events.recorder import Recorder
from envelope_engine.events.report import BLOCKED, FAILED, INVALID, SUCCEEDED
from envelope_engine.events.types import EventType
from envelope_engine.graph.execution import Execution
from envelope_engine.quality.gate import Gate
from envelope_engine.quality.recording import (
    record_load_checks,
    record_outdated,
    record_pages,
    record_quality,
    recording_history,
)
from envelope_engine.quality.stream_gate import StreamGate
from envelope_engine.runtime import choice as runtimes
from envelope_engine.runtime import machine
from envelope_engine.runtime.choice import Choice
from envelope_engine.runtime.session import Session
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.streams import streams_of
from envelope_engine.streaming.passes import Pass, PassExecution
from envelope_engine.streaming.stream import Stream


class Run:
    def __init__(
        self,
        pipeline: Pipeline,
        choice: Choice,
        recorder: Recorder,
        echo: Callable[[str], None],
        on_batch: Callable[[], None] = lambda: None,
        first_started_at: datetime | None = None,
    ) -> None:
        """`on_batch` is called after each micro-batch of a stream."""
        self._on_batch, self._first_started_at = on_batch, first_started_at
        self.pipeline = pipeline
        self.choice = choice
        self.recorder = recorder
        self._echo = echo
        self._echo_lock = threading.Lock()
        # What an attempt prints is held back while Spark may yet repeat it.
        self._held: list[list[str]] = []
        self._session: Session | None = None
        self._execution: Execution | None = None
        self._gate = Gate(pipeline)
        # Gives each step's parents, with loops as far as they are unrolled.
        self.parents: Callable[[], Mapping[str, Sequence[str]]] = lambda: pipeline.graph.parents

    def to_the_end(self) -> None:
        """Never raises: the outcome is in the recorder's report."""
        storage.configure(self.pipeline.spec.application.spark_conf)
        has_page = any(target.spec.config and target.spec.config.html for target in self.pipeline.targets)
        self.recorder.counts_rows = (self.recorder.counts_rows or has_page) and not streams_of(self.pipeline.spec.steps)
        self._announce()
        try:
            with self._traced():
                self._run()
        except KeyboardInterrupt:
            self._fail(FAILED, RunError("the run was interrupted"))
        except ConfigError as error:
            self._fail(INVALID, RunError(str(error)))
        except RunError as error:
            self._fail(BLOCKED if isinstance(error, Blocked) else FAILED, error)
        except Exception as error:
            self._fail(FAILED, RunError(f"{type(error).__name__}: {error}"))
        else:
            self.recorder.emit(EventType.PIPELINE_FINISHED, f"Pipeline '{self.pipeline.name}' finished")
            self._finish(SUCCEEDED)

    @contextmanager
    def _traced(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            log_traceback(error, self.recorder.redact)
            raise

    def _announce(self) -> None:
        pipeline, emit = self.pipeline, self.recorder.emit
        self.recorder.register(pipeline.spec.application.event_handlers)
        emit(EventType.PIPELINE_STARTED, f"Pipeline '{pipeline.name}' started, as the run {self.recorder.run_id}")
        emit(
            EventType.STEPS_EXTRACTED,
            f"Extracted {len(pipeline.spec.steps)} step(s)",
            config=pipeline.unresolved,
            steps=list(pipeline.spec.steps),
            time_taken_ns=pipeline.nanoseconds_to_read,
        )
        mode = "STREAMING" if streams_of(pipeline.spec.steps) else "BATCH"
        emit(EventType.EXECUTION_MODE_DETERMINED, f"The execution mode is {mode}", mode=mode)

    def _run(self) -> None:
        if streams_of(self.pipeline.spec.steps):
            self._note_runtime()
            Stream(self.pipeline, self._context(), self.recorder, self._run_pass).run()
        else:
            self._judge_and_publish(self._stage)

    def _run_pass(self, pipeline: Pipeline, context: Context, one: Pass) -> None:
        self.pipeline = pipeline
        self._gate = StreamGate(pipeline, self._gate if isinstance(self._gate, StreamGate) else None)
        self._judge_and_publish(lambda: self._execute(PassExecution(pipeline, context, self.recorder, self._gate, one)))
        self._on_batch()

    def _judge_and_publish(self, stage: Callable[[], Execution]) -> None:
        try:
            execution = stage()
        except Blocked:
            record_quality(self.pipeline, self._gate, self.recorder)
            raise
        except RunError:
            with suppress(RunError):  # The step's failure matters more.
                record_load_checks(self.pipeline, self._gate, self.recorder)
            raise
        if execution.retry.is_outdated:
            record_outdated(self._gate, self.recorder)
            execution.publish_all()
            return
        if self._gate.history and execution.base_context.may_repeat:
            self._gate.history.refuse_another_namespace()
        record_quality(self.pipeline, self._gate, self.recorder)
        with recording_history(self._gate, self.recorder):
            self._gate.stop_if_blocked()
            execution.stage_reports()
            execution.publish_all()

    def _stage(self) -> Execution:
        try:
            return self._attempt()
        except NeedsSpark as obstacle:
            if not self.choice.may_fall_back:
                raise runtimes.not_native(str(obstacle)) from obstacle
            self.choice = runtimes.spark_because(str(obstacle))
        except RuntimeFailure as failure:
            if not (self.choice.may_fall_back and machine.java()):
                raise
            log_traceback(failure, self.recorder.redact)
            self.choice = Choice("spark", f"the native runtime failed, so Spark decides: {failure}")
        self._held.clear()
        self._end_attempt()
        return self._attempt()

    def _note_runtime(self) -> None:
        with self.recorder.report() as report:
            report.runtime, report.runtime_reason = self.choice.runtime, self.recorder.redact(self.choice.reason)

    def _attempt(self) -> Execution:
        self._note_runtime()
        self._gate = Gate(self.pipeline)
        return self._execute(self._new_execution())

    def _new_execution(self) -> Execution:
        return Execution(self.pipeline, self._context(), self.recorder, self._gate)

    def _execute(self, execution: Execution) -> Execution:
        self._execution = execution
        self.parents = execution.graph.parents
        execution.stage_all()
        self._release_held()
        return execution

    def _context(self) -> Context:
        self._session = self._session or runtimes.start(self.choice, self.pipeline)
        recorder = self.recorder
        context = Context(
            self._session,
            self.pipeline.name,
            recorder.run_id,
            recorder.started_at,
            self.pipeline.date,
            "",
            recorder.warn,
            recorder.redact,
            self._print,
            is_from_old_tool=self.pipeline.is_from_old_tool,
            end_of_date=self.pipeline.end_of_date,
            first_started_at=self._first_started_at,
        )
        with recorder.report() as report:
            report.reference_time = None if report.stream else context.reference_time
        return context

    def _print(self, lines: Iterable[str]) -> None:
        if self.choice.may_fall_back:
            self._held.append(list(lines))
            return
        with self._echo_lock:
            for line in lines:
                self._echo(self.recorder.redact(line))

    def _release_held(self) -> None:
        self.choice = replace(self.choice, may_fall_back=False)
        while self._held:
            self._print(self._held.pop(0))

    def _fail(self, exit_code: int, error: RunError) -> None:
        self._release_held()
        text = self.recorder.redact(str(error))
        with self.recorder.report() as report:
            for name, step in report.steps.items():
                if name == error.step or step.status in ("Pending", "Running"):
                    step.status = "Failed" if name == error.step else "Skipped"
        self.recorder.emit(EventType.PIPELINE_EXCEPTION_OCCURRED, text, exception=text)
        self._finish(exit_code, text, error.step)

    def _finish(self, exit_code: int, error: str | None = None, step: str | None = None) -> None:
        self.recorder.close_handlers(self._context)
        self._end_attempt()
        # A finished report tells the operator that all is written.
        outcome = self.recorder.snapshot()
        outcome.finish(exit_code, error, step)
        record_pages(self.pipeline, self.parents(), outcome, self.recorder)
        with self.recorder.report() as report:
            report.finish(exit_code, error, step)

    def _end_attempt(self) -> None:
        if self._execution:
            with suppress(Exception):  # The next run removes what is left.
                self._execution.publisher.discard()
        if self._session:
            self._session.close()
        self._execution = self._session = None
