"""The checks of a stream, which are judged for each micro-batch."""

from datetime import datetime, timedelta

from envelope_engine.core.report import CheckResult, now
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.gate import Gate, Measurements
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.pipeline import Pipeline

# A failure stays in the results this long, so that it is alerted on, and a check that flaps alerts seldom.
FAILURES_LINGER = timedelta(minutes=15)


class StreamGate(Gate):
    """Each metric has the value of the latest batch that gave it one."""

    def __init__(self, pipeline: Pipeline, storage: Storage, earlier: "StreamGate | None") -> None:
        super().__init__(pipeline, storage)
        self._is_endless = pipeline.spec.application.trigger == "continuous"
        self._failures: dict[str, tuple[datetime, CheckResult]] = earlier._failures if earlier else {}
        self._earlier: Measurements
        self._earlier_queries: Measurements
        self._earlier, self._earlier_queries = earlier._known() if earlier else super()._known()
        self.load_results = dict(earlier.load_results) if earlier else {}
        if earlier:  # Each is accepted for one batch.
            self.accepted = set(earlier.accepted) - earlier._failures.keys()
        if self._is_endless:
            self.date = now().astimezone(pipeline.spec.zone).date()

    def measure(self, context: Context, view: str) -> None:
        super().measure(context, view)
        lacking = [
            name for metric in self._by_step[view] for name in metric.result_ids if self._measured[name].value is None
        ]
        if lacking and context.steps[view].isEmpty():
            for name in lacking:
                del self._measured[name]

    def _known(self) -> tuple[Measurements, Measurements]:
        return self._earlier | self._measured, self._earlier_queries | self._queried

    def results(self) -> dict[str, CheckResult]:
        """Without the checks that no batch has given anything to judge yet."""
        measured, queried = self._known()
        own = {composed.id: composed.references for composed in self.quality.composed}

        def is_measured(name: str) -> bool:
            return all(map(is_measured, own[name])) if name in own else name in measured

        judged = {*self.load_results, *queried}
        judged |= {
            check.id for check in self.quality.checks if check.metric_ids and all(map(is_measured, check.metric_ids))
        }
        results = {name: result for name, result in super().results().items() if name in judged}
        self._failures |= {name: (now(), result) for name, result in results.items() if result.failed}
        for name, (when, failure) in self._failures.items():
            if (
                name in results
                and not results[name].failed
                and (now() - when < FAILURES_LINGER or not self._is_endless)
            ):
                results[name] = failure.model_copy(update={"message": f"at {when:%H:%M:%S} UTC, {failure.message}"})
        return results
