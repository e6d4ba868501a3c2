"""A streaming run: load the steps that no stream feeds, then run the others for each micro-batch."""

import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

from envelope_engine.context import Context
from envelope_engine.errors import RunError
from envelope_engine.events.recorder import Recorder
from envelope_engine.events.report import StreamReport, now
from envelope_engine.graph.failures import blaming
from envelope_engine.inputs.base import StreamInput
from envelope_engine.inputs.filesystem import FilesystemInput
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.reloading import reloaded
from envelope_engine.spec.steps import DataStep
from envelope_engine.spec.streams import streams_of
from envelope_engine.streaming.checkpoint import Checkpoint
from envelope_engine.streaming.messages import take
from envelope_engine.streaming.passes import Pass
from envelope_engine.streaming.query import Batch, Query
from envelope_engine.streaming.repetitions import Repetition

POLL_SECONDS = 0.1
FLUSH_INTERVAL = timedelta(seconds=60)
BATCHES_BETWEEN_COLLECTIONS = 50
# Runs the graph once, to the end of its publishing.
RunPass = Callable[[Pipeline, Context, Pass], None]


class Stream:
    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, run_pass: RunPass) -> None:
        self.pipeline, self.context, self.recorder, self.run_pass = pipeline, context, recorder, run_pass
        self.session, self.application = context.session, pipeline.spec.application
        self.options = streams_of(pipeline.spec.steps)
        self.checkpoint = Checkpoint(pipeline.folders["application.checkpoint.path"])
        slides = [each.slide_millis for each in self.options.values() if each.slide_millis]
        self.interval = slides[0] if slides else self.application.batch_milliseconds
        self._static = Pass()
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
            for name, each in self.inputs.items():
                with blaming(name, self.session):
                    streams.append(each.open(replace(self.context, step=name), self.checkpoint.is_new))
            self._read_files = {
                name: self.checkpoint.read_files(index)
                for index, (name, each) in enumerate(self.inputs.items())
                if isinstance(each, FilesystemInput)
            }
            self._refuse_changed_files()
            self._watch_repetitions()
            self._load_static(set())
            self.query = Query(self.session, streams, state.ticks)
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
            self._refuse_changed_files()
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

    def _refuse_changed_files(self) -> None:
        for name, files in self._read_files.items():
            with blaming(name, self.session):
                files.refuse_changed()

    def _handle(self, batch: Batch) -> None:
        started = time.perf_counter()
        try:
            with self.session.keeping_nothing():
                context = replace(
                    self.context, stream_id=self.checkpoint.state.id, batch=batch.number + 1, started_at=now()
                )
                with blaming(self._blamed, self.session):
                    taken = take(context, batch, self.inputs, self.checkpoint, self.interval)
                if len(taken.idle) < len(self.inputs):
                    one = Pass(self._static.tables, self._static.done, taken.rows, taken.idle, self.checkpoint.confirm)
                    self.run_pass(self.pipeline, replace(context, may_repeat=self._is_first), one)
                    self.recorder.is_repeating = True
            for name, each in self.inputs.items():
                if isinstance(each, FilesystemInput):
                    self._read_files[name].add(batch.number, each.marks_of_batch)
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
            context = replace(
                self.context, step=f"{name} offsets", stream_id=self.checkpoint.state.id, batch=self._published + 1
            )
            with blaming(name, self.session):
                lags.append(each.acknowledge(context, source["endOffset"], source.get("latestOffset")))
        with self.recorder.report() as report:
            assert report.stream
            report.stream.lag = sum(filter(None, lags)) if any(lag is not None for lag in lags) else None

    def _watch_repetitions(self) -> None:
        steps = ((name, step) for name, step in self.pipeline.spec.steps.items() if isinstance(step, DataStep))
        self._repetitions = [(name, options.create()) for name, step in steps for options in step.repetitions.values()]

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
        self._static = Pass(dict(self._static.tables), done, confirm=self.checkpoint.confirm)
        # A restart counts its loads from the start, so only the first has the same key as before.
        run_id = self.context.run_id + (f" {now().isoformat()}" if again else "")
        self.run_pass(self.pipeline, replace(self.context, stream_id=run_id, started_at=now()), self._static)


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
