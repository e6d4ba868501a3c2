"""Collects a run's measurements, and decides whether its outputs may be published."""

from collections import defaultdict
from collections.abc import Mapping

from envelope_engine.errors import Blocked
from envelope_engine.events.report import CheckResult
from envelope_engine.quality.checks import judge
from envelope_engine.quality.measurement import Measurement
from envelope_engine.spec.quality import Check, Metric, Quality


class Gate:
    def __init__(self, quality: Quality) -> None:
        self.quality = quality
        self._measured: dict[str, Measurement] = {}
        self._step_of = {metric.id: metric.config.file for metric in quality.metrics}
        self._by_step: dict[str, list[Metric]] = defaultdict(list)
        for metric in quality.metrics:
            self._by_step[metric.config.file].append(metric)

    def metrics_of(self, step: str) -> list[Metric]:
        return self._by_step.get(step, [])

    def record(self, measurements: Mapping[str, Measurement]) -> None:
        self._measured.update(measurements)

    def measurements(self) -> dict[str, Measurement]:
        return {
            name: self._measured.get(name) or Measurement(None, f"the step '{step}' did not run")
            for name, step in self._step_of.items()
        }

    def results(self, checks: list[Check] | None = None) -> dict[str, CheckResult]:
        measurements = self.measurements()
        chosen = self.quality.checks if checks is None else checks
        return {check.id: judge(check, self._step_of[check.subjects[0]], measurements) for check in chosen}

    def stop_if_blocked(self, measured_only: bool = False) -> None:
        """Before an early publish, `measured_only` passes over the checks whose steps are still to run."""
        blocking = [
            check
            for check in self.quality.checks
            if check.blocking and (not measured_only or self._measured.keys() >= set(check.metric_ids))
        ]
        if failed := [
            f"'{name}' ({result.message})" for name, result in self.results(blocking).items() if result.failed
        ]:
            more = f" and {len(failed) - 3} more" if len(failed) > 3 else ""
            raise Blocked(f"stopped by the blocking check {', '.join(failed[:3])}{more}")
