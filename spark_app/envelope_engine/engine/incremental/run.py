"""A run with incremental inputs, around the usual staging, judging and publishing."""

from collections.abc import Callable

from envelope_engine.core.errors import Blocked, RunError
from envelope_engine.core.events import EventType
from envelope_engine.core.report import RunReport
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.incremental.cursors import Cursors
from envelope_engine.engine.incremental.state import FinishedRun, PendingRange, StateFolder
from envelope_engine.spec.model.pipeline import Pipeline

# Makes the run that recorded a range again, with its id, date and parameters.
FinishEarlier = Callable[[PendingRange], RunReport]
# Stages, and unless the second argument then says that there is nothing to do, judges and publishes.
Publish = Callable[[Cursors, Callable[[], bool]], None]
OUTCOME = ("steps", "metrics", "metric_details", "checks", "published", "already_published", "targets")


def run_incrementally(
    pipeline: Pipeline, folder: StateFolder, recorder: Recorder, finish: FinishEarlier, publish: Publish
) -> None:
    finished: RunReport | None = None
    while True:
        with folder.locked():
            cursors = Cursors(pipeline, folder, recorder.publish_id)
            pending = cursors.state.pending
            if pending is None or pending.run_id == recorder.publish_id:
                _run(cursors, recorder, publish, finished if finished and finished.date == pipeline.date else None)
                return
        finished = finish(pending)
        if finished.exit_code:
            failure = Blocked if finished.status == "Blocked" else RunError
            raise failure(f"the run {pending.run_id} was cut short and must be finished first: {finished.error}")
        recorder.warn(f"the run {pending.run_id} had been cut short while it published, and was finished first")


def _run(cursors: Cursors, recorder: Recorder, publish: Publish, finished: RunReport | None) -> None:
    cursors.check()
    if earlier := cursors.state.runs.get(recorder.publish_id):
        _report_as_published(earlier, recorder)
        return

    def only_repeats() -> bool:
        """A check would take a retry that finds nothing more for an empty day."""
        return finished is not None and cursors.took_nothing

    publish(cursors, only_repeats)
    if finished and only_repeats():
        with recorder.report() as report:
            for name in OUTCOME:
                setattr(report, name, getattr(finished, name))
    cursors.move(recorder.snapshot().published)


def _report_as_published(run: FinishedRun, recorder: Recorder) -> None:
    with recorder.report() as report:
        report.published, report.already_published = list(run.published), list(run.published)
    for step in run.published:
        message = f"Step '{step}' was already published, by an earlier attempt"
        recorder.emit(
            EventType.DATA_STEP_WRITTEN_TO_OUTPUT, message, step_name=step, time_taken_ns=0, already_published=True
        )
