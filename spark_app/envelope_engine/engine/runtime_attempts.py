"""Trying the native runtime first, and starting over on Spark if that cannot do the work."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from envelope_engine.core.debugging import log_traceback
from envelope_engine.core.errors import NeedsSpark, RuntimeFailure
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime import machine
from envelope_engine.runtime.choice import RuntimeChoice, not_native, spark_because, spark_decides, start
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.context import AttemptInfo, Context, RunInfo
from envelope_engine.spec.model.pipeline import Pipeline

T = TypeVar("T")


class RuntimeAttempts:
    """Owns the session of a run or a dry run, and says in the report which runtime it is."""

    def __init__(
        self,
        pipeline: Pipeline,
        choice: RuntimeChoice,
        recorder: Recorder,
        storage: Storage,
        first_started_at: datetime | None = None,
    ) -> None:
        self._pipeline, self.choice, self._recorder, self._storage = pipeline, choice, recorder, storage
        self._attempt = AttemptInfo(recorder.started_at, first_started_at)
        self._session: Session | None = None
        self._is_auto = choice.may_fall_back

    def context(self) -> Context:
        """A new one, for no step. It starts the runtime if that has not started."""
        recorder = self._recorder
        with recorder.report() as report:
            report.runtime, report.runtime_reason = self.choice.runtime, recorder.redact(self.choice.reason)
        context = self._context_in(self.choice)
        with recorder.report() as report:
            report.reference_time = None if report.stream else context.reference_time
        return context

    def context_on_spark(self) -> Context:
        """For work that follows a native run's end. The report keeps that run's runtime."""
        if self._session and self._session.runtime == "native" and self._is_auto:
            self.close()
        return self._context_in(spark_because("an event handler's output"))

    def _context_in(self, choice: RuntimeChoice) -> Context:
        pipeline, recorder = self._pipeline, self._recorder
        self._session = self._session or start(choice, pipeline, self._storage)
        run = RunInfo(
            pipeline.name,
            recorder.run_id,
            pipeline.date,
            pipeline.end_of_date,
            pipeline.is_from_old_tool,
            recorder.publish_id,
        )
        return Context(self._session, run, self._attempt, recorder.warn, recorder.redact)

    def with_fallback(self, work: Callable[[], T], undo: Callable[[], None] = lambda: None) -> T:
        """`work` is called again if Spark has to take over, after `undo`."""
        started = time.perf_counter()
        try:
            return work()
        except NeedsSpark as obstacle:
            if not self.choice.may_fall_back:
                raise not_native(str(obstacle)) from obstacle
            self.choice = spark_because(str(obstacle))
        except RuntimeFailure as failure:
            if not (self.choice.may_fall_back and machine.java()):
                raise
            log_traceback(failure, self._recorder.redact)
            self.choice = spark_decides(str(failure))
        with self._recorder.report() as report:
            report.fallback_seconds = round(time.perf_counter() - started, 2)
        undo()
        self.close()
        return work()

    def keep_the_runtime(self) -> None:
        self.choice = replace(self.choice, may_fall_back=False)

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None
