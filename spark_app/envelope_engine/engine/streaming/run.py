"""A streaming run: load the steps that no stream feeds, then run the others for each micro-batch."""

import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.report import StreamReport, now
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.streaming.checkpoint import Checkpoint
from envelope_engine.engine.streaming.messages import take
from envelope_engine.engine.streaming.passes import GraphPass
from envelope_engine.engine.streaming.query import MicroBatch, StreamingQuery
from envelope_engine.sdk.context import AttemptInfo, Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.inputs import StreamInput
from envelope_engine.sdk.repetitions import Repetition
from envelope_engine.spec.loading.config_loader import reloaded
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.model.streams import streams_of

POLL_SECONDS = 0.1
FLUSH_INTERVAL = timedelta(seconds=60)
BATCHES_BETWEEN_COLLECTIONS = 50
# Runs the graph once, to the end of its publishing.
RunPass = Callable[[Pipeline, Context, GraphPass], None]


class StreamingRun:
    """Follows the streaming query, and has the graph run once for each of its micro-batches."""

    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, run_pass: RunPass) -> None:
        self.pipeline, self.context, self.recorder, self.run_pass = pipeline, context, recorder, run_pass
        self.session, self.application = context.session, pipeline.spec.application
        self.options = streams_of(pipeline.spec.steps)
        self.checkpoint = Checkpoint(context.storage.absolute(pipeline.folders["application.checkpoint.path"]))
        slides = [each.slide_millis for each in self.options.values() if each.slide_millis]
        self.interval = slides[0] if slides else self.application.batch_milliseconds
        self._static = GraphPass()
        self._repetitions: list[tuple[str, Repetition[Any]]] = []
        self._published = self._acknowledged = -1
        self._is_first = True
        self._flushed_at = now()

    def run(self) -> None:
        is_endless = self.application.trigger == "continuous"
        with self.recorder.report() as report:
            report.stream = StreamReport(is_endless=is_endless)
            report.reference_time = None
        with self.checkpoint.opened(self.options), _stopping_gently(self.recorder.stop_asked):
            state = self.checkpoint.state
            self.inputs: dict[str, StreamInput[Any]] = {s.step: self.options[s.step].create() for s in state.sources}
            streams = []
            for index, (name, each) in enumerate(self.inputs.items()):
                with blaming(name, self.session):
                    context = replace(self.context, step=name)
                    streams.append(each.open(context, self.checkpoint.is_new))
                    each.resume(context, self.checkpoint.progress_of(index))
            self._check_sources()
            self._watch_repetitions()
            self._load_static(set())
            self.query = StreamingQuery(self.session, streams, state.ticks)
            with blaming(self._blamed, self.session):
                self.query.start(str(self.checkpoint.spark_folder), self.interval if is_endless else None)
            try:
                self._follow()
            finally:
                self.query.stop()
                for each in self.inputs.values():
                    each.close()
        if self.recorder.stop_asked.is_set() and not is_endless:
            raise RunError("the run was stopped before it had taken all that was there")

    @property
    def _blamed(self) -> str:
        """For a failure of the query, which does not say whose it is."""
        return next(iter(self.inputs)) if len(self.inputs) == 1 else ""

    def _follow(self) -> None:
        while self.query.is_active and not self.recorder.stop_asked.is_set():
            batch = self.query.next_batch(POLL_SECONDS)
            self._acknowledge()
            self._check_sources()
            self._reload(batch is not None)
            if batch:
                self._handle(batch)
            if now() - self._flushed_at > FLUSH_INTERVAL:
                self.recorder.flush_handlers(lambda: self.context)
                self._flushed_at = now()
        while self.query.is_active and self._acknowledged < self._published:
            time.sleep(POLL_SECONDS)
            self._acknowledge()
        self._acknowledge()
        with blaming(self._blamed, self.session):
            self.query.raise_if_failed()

    def _check_sources(self) -> None:
        for name, each in self.inputs.items():
            with blaming(name, self.session):
                each.check_between_batches()

    def _context_for(self, stream_id: str, batch: int = 0, may_repeat: bool = True) -> Context:
        return replace(self.context, attempt=AttemptInfo(now(), None, stream_id, batch, may_repeat))

    def _handle(self, batch: MicroBatch) -> None:
        started = time.perf_counter()
        try:
            with self.session.files.keeping_no_folders(), self.session.pinning.keeping_nothing():
                context = self._context_for(self.checkpoint.state.id, batch.number + 1, self._is_first)
                with blaming(self._blamed, self.session):
                    taken = take(context, batch, self.inputs, self.checkpoint, self.interval)
                if len(taken.idle) < len(self.inputs):
                    confirm = partial(self.checkpoint.confirm_publishing, batch.number)
                    one = GraphPass(self._static.tables, self._static.done, taken.rows, taken.idle, confirm)
                    self.run_pass(self.pipeline, context, one)
                    self.recorder.is_repeating = True
            for each in self.inputs.values():
                each.note_published(batch.number)
            batch.is_published, self._published, self._is_first = True, batch.number, False
        finally:
            batch.handled.set()
        with self.recorder.report() as report:
            assert report.stream
            report.stream.batch, report.stream.batch_ended_at = batch.number, now()
            report.stream.rows += taken.arrived
            report.stream.rows_per_second = round(taken.arrived / (time.perf_counter() - started), 1)
        if batch.number % BATCHES_BETWEEN_COLLECTIONS == 0:
            gc.collect()  # The JVM frees a plan only once Python has.

    def _acknowledge(self) -> None:
        """Once Spark has recorded a batch, tells the sources and notes how far behind they are."""
        if self._acknowledged == self._published or not (progress := self.query.progress()):
            return
        if progress["batchId"] < self._published or (
            progress["batchId"] == self._published and "addBatch" not in progress["durationMs"]
        ):
            return
        self._acknowledged, lags = self._published, []
        for (name, each), source in zip(self.inputs.items(), progress["sources"], strict=False):
            context = replace(self._context_for(self.checkpoint.state.id, self._published + 1), step=f"{name} offsets")
            with blaming(name, self.session):
                lags.append(each.acknowledge(context, source["endOffset"], source.get("latestOffset")))
        with self.recorder.report() as report:
            assert report.stream
            report.stream.lag = sum(filter(None, lags)) if any(lag is not None for lag in lags) else None

    def _watch_repetitions(self) -> None:
        steps = ((name, step) for name, step in self.pipeline.spec.steps.items() if isinstance(step, DataStep))
        self._repetitions = [(name, options.create()) for name, step in steps for options in step.repetitions.values()]
        for _, repetition in self._repetitions:
            repetition.start(self.context.storage)

    def _reload(self, before_a_batch: bool) -> None:
        due = set()
        for name, repetition in self._repetitions:
            with blaming(name, self.session):
                due |= {name} if repetition.is_due() else set()
        before = self.pipeline
        self.pipeline = reloaded(before) if before_a_batch else before
        if self.pipeline is not before:
            if streams_of(self.pipeline.spec.steps) != self.options:
                raise ConfigError("application.config-loader: a stream's own input cannot change while it runs")
            due |= {name for name, tree in self.pipeline.step_trees.items() if tree != before.step_trees.get(name)}
            self._watch_repetitions()
        if due:
            self._load_static(due)

    def _load_static(self, again: set[str]) -> None:
        """`again` names the steps that are to be loaded anew, with all that follows them."""
        stale = again | self.pipeline.graph.following(again)
        done = {name: written for name, written in self._static.done.items() if written not in stale}
        self._static = GraphPass(dict(self._static.tables), done, confirm=self.checkpoint.confirm)
        # A restart counts its loads from the start, so only the first has the same key as before.
        run_id = self.context.run_id + (f" {now().isoformat()}" if again else "")
        self.run_pass(self.pipeline, self._context_for(run_id), self._static)


@contextmanager
def _stopping_gently(stop_asked: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the current batch finish. The second does not."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def ask(*_: object) -> None:
        if stop_asked.is_set():
            raise KeyboardInterrupt
        stop_asked.set()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
