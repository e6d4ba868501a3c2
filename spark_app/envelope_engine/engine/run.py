"""One run of a pipeline: choose a runtime, stage, judge, publish, and report whatever happens."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from envelope_engine.core.debugging import log_traceback
from envelope_engine.core.errors import Blocked, ConfigError, RunError
from envelope_engine.core.events import EventType
from envelope_engine.core.report import BLOCKED, FAILED, INVALID, SUCCEEDED
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.graph.caching import RunCaching
from envelope_engine.engine.graph.execution import Execution
from envelope_engine.engine.graph.roles import Selection, Sources
from envelope_engine.engine.graph.sources import OwnSources
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.engine.incremental.cursors import Cursors
from envelope_engine.engine.incremental.run import FinishEarlier, run_incrementally
from envelope_engine.engine.incremental.state import StateFolder
from envelope_engine.engine.publishing.handover import Handover
from envelope_engine.engine.publishing.sinks import Publishing
from envelope_engine.engine.quality_results import (
    record_load_checks,
    record_outdated,
    record_pages,
    record_quality,
    recording_history,
)
from envelope_engine.engine.runtime_attempts import RuntimeAttempts
from envelope_engine.engine.streaming.passes import GraphPass
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.gate import Gate
from envelope_engine.quality.postprocessing import rehearse_reports
from envelope_engine.quality.stream_gate import StreamGate
from envelope_engine.runtime.choice import RuntimeChoice
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.pipeline import STATE_PATH, Pipeline
from envelope_engine.spec.model.streams import incremental_inputs, streams_of
from envelope_engine.transforms.udfs.registration import register_udfs


class Run:
    """Writes, audits and publishes: once for a batch pipeline, and for a stream once in each pass."""

    def __init__(
        self,
        pipeline: Pipeline,
        choice: RuntimeChoice,
        recorder: Recorder,
        echo: Callable[[str], None],
        on_batch: Callable[[], None],
        first_started_at: datetime | None,
        finish_earlier: FinishEarlier,
    ) -> None:
        """`on_batch` is called after each micro-batch of a stream."""
        self.pipeline, self.recorder, self._on_batch = pipeline, recorder, on_batch
        self._storage, self._finish_earlier = Storage(pipeline), finish_earlier
        self._runtimes = RuntimeAttempts(pipeline, choice, recorder, self._storage, first_started_at)
        self._echo, self._echo_lock = echo, threading.Lock()
        # What an attempt prints is held back while Spark may yet repeat it.
        self._held: list[list[str]] = []
        self._sinks: Publishing | None = None
        self._native_sinks: Publishing | None = None
        self._gate = Gate(pipeline, self._storage)
        # Gives each step's parents, with loops as far as they are unrolled.
        self.parents: Callable[[], Mapping[str, Sequence[str]]] = lambda: pipeline.graph.parents

    def to_the_end(self) -> None:
        """Never raises: the outcome is in the recorder's report."""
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
        self.recorder.register(pipeline)
        emit(EventType.PIPELINE_STARTED, f"Pipeline '{pipeline.name}' started, as the run {self.recorder.run_id}")
        emit(
            EventType.STEPS_EXTRACTED,
            f"Extracted {len(pipeline.spec.steps)} step(s)",
            config=pipeline.redactor.tree(pipeline.unresolved),
            steps=list(pipeline.spec.steps),
            time_taken_ns=pipeline.nanoseconds_to_read,
        )
        mode = "STREAMING" if streams_of(pipeline.spec.steps) else "BATCH"
        emit(EventType.EXECUTION_MODE_DETERMINED, f"The execution mode is {mode}", mode=mode)

    def _run(self) -> None:
        if streams_of(self.pipeline.spec.steps):
            from envelope_engine.engine.streaming.run import StreamingRun

            StreamingRun(self.pipeline, self._start(), self.recorder, self._run_pass).run()
        elif incremental_inputs(self.pipeline.spec.steps):
            if self._storage.locate(self.pipeline.folders[STATE_PATH]).needs_jvm:
                self._runtimes.context()
            folder = StateFolder(self.pipeline, self._storage)
            run_incrementally(self.pipeline, folder, self.recorder, self._finish_earlier, self._run_batch)
        else:
            self._run_batch()

    def _run_batch(self, cursors: Cursors | None = None, is_idle: Callable[[], bool] = lambda: False) -> None:
        stage = partial(self._runtimes.with_fallback, partial(self._stage, cursors), self._undo_attempt)
        self._judge_and_publish(stage, is_idle=is_idle)

    def _start(self) -> Context:
        context = self._runtimes.context()
        register_udfs(context.session, self.pipeline.spec.udfs)
        return context

    def _stage(self, cursors: Cursors | None) -> Publishing:
        self._gate, context = Gate(self.pipeline, self._storage), self._start()
        if cursors:
            cursors.start_over()
            context = replace(context, attempt=replace(context.attempt, publish_key=cursors.publish_key))
        sinks = self._new_sinks(context, cursors.record if cursors else lambda: None)
        state = sinks.state
        sources: Sources = OwnSources(state, cursors, spares_columns=True)
        if self._runtimes.choice.may_fall_back:
            self._native_sinks, sinks.handover = sinks, Handover(state)
        elif self._native_sinks:
            sources = sinks.take_over(self._native_sinks, sources)
        Execution(state, Selection(), sources, sinks, RunCaching(state)).run()
        sinks.review()
        if self._runtimes.choice.may_fall_back and self.pipeline.spec.quality.postprocessing:
            rehearse_reports(state.context, self.pipeline.spec.quality.postprocessing, self.recorder.snapshot())
        return sinks

    def _run_pass(self, pipeline: Pipeline, context: Context, graph_pass: GraphPass) -> None:
        def stage() -> Publishing:
            sinks = self._new_sinks(context, graph_pass.confirm)
            graph_pass.execute(sinks.state, sinks)
            sinks.review()
            return sinks

        self.pipeline = pipeline
        self._gate = StreamGate(pipeline, self._storage, self._gate if isinstance(self._gate, StreamGate) else None)
        self._judge_and_publish(stage, with_reports=graph_pass.is_batch)
        self._on_batch()

    def _new_sinks(self, context: Context, confirm: Callable[[], None] = lambda: None) -> Publishing:
        self._sinks = Publishing(GraphState(self.pipeline, context, self.recorder, self._gate), self._print, confirm)
        self.parents = self._sinks.state.graph.parents
        return self._sinks

    def _judge_and_publish(
        self, stage: Callable[[], Publishing], with_reports: bool = True, is_idle: Callable[[], bool] = lambda: False
    ) -> None:
        try:
            sinks = stage()
        except Blocked:
            record_quality(self.pipeline, self._gate, self.recorder)
            raise
        except RunError:
            with suppress(RunError):  # The step's failure matters more.
                record_load_checks(self.pipeline, self._gate, self.recorder)
            raise
        self._release_held()
        if is_idle():
            return
        if sinks.retry.is_outdated:
            record_outdated(self._gate, self.recorder)
            sinks.publish()
            return
        if self._gate.history and sinks.state.context.attempt.may_repeat:
            self._gate.history.refuse_another_namespace()
        record_quality(self.pipeline, self._gate, self.recorder)
        with recording_history(self._gate, self.recorder):
            self._gate.stop_if_blocked()
            if with_reports:
                sinks.stage_reports()
            sinks.publish()

    def _print(self, lines: Iterable[str]) -> None:
        if self._runtimes.choice.may_fall_back:
            self._held.append(list(lines))
            return
        with self._echo_lock:
            for line in lines:
                self._echo(self.recorder.redact(line))

    def _release_held(self) -> None:
        self._runtimes.keep_the_runtime()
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
        self._undo_attempt()
        self.recorder.close_handlers(self._runtimes.context, self._runtimes.context_on_spark)
        self._runtimes.close()
        if self._native_sinks and self._native_sinks.handover:
            self._native_sinks.handover.close()
        # A finished report tells the operator that all is written.
        outcome = self.recorder.snapshot()
        outcome.finish(exit_code, error, step)
        record_pages(self.pipeline, self.parents(), outcome, self.recorder)
        with self.recorder.report() as report:
            report.finish(exit_code, error, step)

    def _undo_attempt(self) -> None:
        """Drops what is staged and not published."""
        self._held.clear()
        if self._sinks:
            with suppress(Exception):  # The next run removes what is left.
                self._sinks.discard()
        self._sinks = None
