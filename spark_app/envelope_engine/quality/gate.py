"""Collects a run's measurements, judges its checks, and decides whether its outputs may be published."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import replace

from pyspark.sql import DataFrame

from envelope_engine.core.errors import Blocked, RunError
from envelope_engine.core.report import CheckResult
from envelope_engine.fs.storage import Storage
from envelope_engine.quality import checks, load_checks
from envelope_engine.quality.history import History
from envelope_engine.quality.measurement import Measurement
from envelope_engine.quality.measuring import measure, query_count
from envelope_engine.quality.metrics.scan import MetricSettings
from envelope_engine.quality.runs import Verdict, judge_against_runs
from envelope_engine.quality.trends import judge_trend
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.spec.formats.formulas import evaluate
from envelope_engine.spec.model.checks import Check, LoadCheck
from envelope_engine.spec.model.metrics import WHOLE_ROW, ComposedMetric, Metric
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import ERRORED, split_view

Measurements = dict[str, Measurement]


class Gate:
    """The audit in write-audit-publish. Steps are measured as they run, and checks are judged before any publish."""

    def __init__(self, pipeline: Pipeline, storage: Storage) -> None:
        self.quality = quality = pipeline.spec.quality
        self.graph = pipeline.graph
        self.date, self.moment = pipeline.date, pipeline.logical_time
        self.history = History.of(pipeline, storage)
        self.accepted = pipeline.surroundings.accepted
        self.load_results: dict[str, CheckResult] = {}
        self._measured: dict[str, Measurement] = {}
        self._queried: dict[str, Measurement] = {}
        # Names of a loop's iterations that it never made.
        self._absent: set[str] = set()
        self._by_step: dict[str, list[Metric]] = defaultdict(list)
        # Metrics that read more than one step, so they wait until nothing runs.
        self._late = [metric for metric in quality.metrics if len(metric.steps) > 1]
        for metric in quality.metrics:
            if len(metric.steps) == 1:
                self._by_step[metric.config.file].append(metric)

    def measures(self, view: str) -> bool:
        return view in self._by_step

    def reads_of(self, step: str) -> int:
        """Roughly how many times quality reads the step."""
        views = (step, step + ERRORED)
        metrics = [metric for view in views for metric in self._by_step.get(view, [])]
        own_scans = sum(
            m.kind.has_own_scan or bool(m.config.by) or m.config.key_fields not in ([], [WHOLE_ROW]) for m in metrics
        )
        late = [view for metric in self._late for view in metric.steps] + [c.config.source for c in self.quality.checks]
        reports = [each.config.source for each in self.quality.postprocessing]
        return sum(map(self.measures, views)) + own_scans + sum(view in views for view in late + reports)

    def measure(self, context: Context, view: str) -> None:
        rules = MetricSettings(
            self.quality.sample_size, self.quality.skips_non_numbers, self._counts_nulls_as_empty(view)
        )
        self._measured.update(measure(context, context.steps[view], self._by_step[view], rules))

    def _counts_nulls_as_empty(self, view: str) -> bool:
        """CSV's empty cells are read as null."""
        if self.quality.empty_includes_null is not None:
            return self.quality.empty_includes_null
        if all(metric.name != "EMPTY_VALUES" for metric in self._by_step[view]):
            return False
        step = self.graph.written_step(view) or ""
        return any(
            getattr(getattr(source, "input", None), "format", None) == "csv"
            and (name == step or self.graph.runs_before(name, step))
            for name, source in self.graph.steps.items()
        )

    def measure_across_steps(self, context: Context, fresh: Collection[str]) -> None:
        """Whatever has not been measured yet and whose steps have run, one of them `fresh` in this pass."""

        def has_run(views: list[str]) -> bool:
            return all(view in context.steps for view in views) and any(view in fresh for view in views)

        for metric in self._late:
            if metric.id not in self._measured and has_run(metric.steps):
                with blaming(metric.config.file, context.session):
                    self._measured.update(
                        measure(
                            context,
                            context.steps[metric.config.file],
                            [metric],
                            MetricSettings(self.quality.sample_size),
                        )
                    )
        for check in self.quality.checks:
            if check.config.query and check.id not in self._queried and has_run(self.quality.steps_of(check)):
                self._queried[check.id] = query_count(context, check.config.query)

    def check_files(self, context: Context) -> None:
        """Before the step reads them. A blocking failure stops the run at once, since reading might fail."""
        for check in self.quality.load_checks:
            step, pattern = self.graph.files_behind(check.source) if check.is_about_files else (None, "")
            if step == context.step:
                self.load_results[check.id] = load_checks.check_files(check, context, pattern)
        self._stop_for(dict(self.load_results))

    def check_files_behind(self, context: Context, unrolled: Callable[[], StepGraph]) -> None:
        """For a step that a loop has made, whose files are known only then."""
        for check in self.quality.load_checks:
            if check.is_about_files and check.source == context.step and check.id not in self.load_results:
                step, pattern = unrolled().files_behind(check.source)
                self.load_results[check.id] = (
                    load_checks.check_files(check, context, pattern)
                    if step
                    else load_checks.result_of(check, False, f"the step '{check.source}' reads no files")
                )
                self._stop_for(dict(self.load_results))

    def note_absent(self, steps: Set[str], tables: Collection[str]) -> None:
        """Once all steps have run. A check on a misspelt iteration must not pass for one that was skipped."""
        views = {view for metric in self.quality.metrics for view in metric.steps}
        views |= {check.config.source for check in self.quality.checks if check.config.source}
        for view in views | {check.source for check in self.quality.load_checks}:
            names = {view, split_view(view)[0], self.graph.written_step(view)}
            if view not in tables and not names & steps:
                self._absent.add(view)

    def check_columns(self, view: str, rows: DataFrame) -> None:
        for check in self.quality.load_checks:
            if check.source == view and not check.is_about_files:
                self.load_results[check.id] = load_checks.check_columns(check, len(rows.columns))

    def _known(self) -> tuple[Measurements, Measurements]:
        """The metrics' values, and those of SQL checks' queries."""
        return self._measured, self._queried

    def measurements(self) -> dict[str, Measurement]:
        measured, _ = self._known()
        found = {
            name: measured.get(name) or self._did_not_run(metric.steps)
            for metric in self.quality.metrics
            for name in metric.result_ids
        }
        for composed in self.quality.composed_in_order:
            found[composed.id] = _compose(composed, found)
        return found

    def results(self) -> dict[str, CheckResult]:
        measurements = self.measurements()
        loads = {
            check.id: self.load_results.get(check.id) or self._unjudged(check) for check in self.quality.load_checks
        }
        results = loads | {check.id: self._judge(check, measurements) for check in self.quality.checks}
        return {
            name: result.model_copy(update={"accepted": True, "message": f"accepted: {result.message}"})
            if result.failed and name in self.accepted
            else result
            for name, result in results.items()
        }

    def _unjudged(self, check: LoadCheck) -> CheckResult:
        missing = self._did_not_run([check.source])
        return load_checks.result_of(check, False if missing.was_tried else None, missing.note)

    def _did_not_run(self, steps: list[str]) -> Measurement:
        if absent := self._absent.intersection(steps):
            return Measurement(None, f"no loop made a step '{min(absent)}'")
        return Measurement(
            None, "the step " + " or ".join(f"'{step}'" for step in steps) + " did not run", was_tried=False
        )

    def stop_if_blocked(self) -> None:
        self._stop_for(self.results())

    def _stop_for(self, results: Mapping[str, CheckResult]) -> None:
        blocking = {name: result for name, result in results.items() if result.blocks and name not in self.accepted}
        if failed := [f"'{name}' ({result.message})" for name, result in blocking.items()]:
            more = f" and {len(failed) - 3} more" if len(failed) > 3 else ""
            raise Blocked(f"stopped by the blocking check {', '.join(failed[:3])}{more}")

    def _judge(self, check: Check, measurements: Mapping[str, Measurement]) -> CheckResult:
        steps, groups = self.quality.steps_of(check), dict[str, float | None]()
        if check.type == "sql":
            passed, message = checks.judge_count(check, self._known()[1].get(check.id) or self._did_not_run(steps))
        elif missing := checks.missing_value(check, measurements):
            passed, message = missing
        elif self.history and (check.type == "trend" or check.subjects[0] in self.quality.grouped):
            try:
                (passed, message), groups = self._judge_by_history(check, measurements, self.history)
            except RunError as error:
                passed, message = False, error.cause
        else:
            passed, message = checks.judge_snapshot(check, measurements)
        result = checks.result_of(check, ", ".join(steps), measurements, passed, message)
        result.failed_groups = groups
        return result

    def _judge_by_history(
        self, check: Check, measurements: Mapping[str, Measurement], history: History
    ) -> tuple[Verdict, dict[str, float | None]]:
        if check.subtype != "USUAL" and check.type == "trend":
            return judge_trend(check, measurements, history, self.date), {}
        return judge_against_runs(check, measurements[check.subjects[0]], history, self.moment)


def _compose(metric: ComposedMetric, known: Mapping[str, Measurement]) -> Measurement:
    for name in metric.references:
        if known[name].value is None:
            cause = known[name].note
            return replace(known[name], note=cause if " has no value: " in cause else f"{name} has no value: {cause}")
    try:
        return Measurement.of(evaluate(metric.formula, {name: known[name].value or 0.0 for name in metric.references}))
    except ZeroDivisionError:
        return Measurement(None, "its formula divides by zero")
    except (OverflowError, ValueError):
        return Measurement(None, "a power in its formula has no real, finite result")
