"""`spec.quality`: metrics, checks and their history."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Self

from pydantic import model_validator

from envelope_engine.core.errors import MAX_PROBLEMS
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.limits import MAX_CHECKS, MAX_METRICS
from envelope_engine.spec.model.checks import Check, LoadCheck
from envelope_engine.spec.model.metrics import ComposedMetric, Metric
from envelope_engine.spec.model.postprocessing import Postprocessor
from envelope_engine.spec.options.base import Count, Model, SeveralProblems, is_deferred, key
from envelope_engine.spec.options.values import AnyPath


class Quality(Model):
    """Metrics and the checks on them."""

    metrics: list[Metric] = key(None, "Numbers to measure on steps.", [], max_length=MAX_METRICS)
    composed: list[ComposedMetric] = key("composedMetrics", "Formulas over metrics.", [], max_length=MAX_METRICS)
    checks: list[Check] = key(None, "Conditions on metrics and queries.", [], max_length=MAX_CHECKS)
    load_checks: list[LoadCheck] = key("loadChecks", "Conditions on files and columns.", [], max_length=MAX_CHECKS)
    postprocessing: list[Postprocessor] = key(None, "Reports to write once the checks are judged.", [])
    history: AnyPath | None = key("history.path", "The folder of the metric history. Trend checks need it.", None)
    sample_size: Count = key("sampleSize", "How many failing rows a metric with `keyFields` samples.", 10, le=1000)
    skips_non_numbers: bool = key(
        "skipNonNumbers",
        "Number metrics leave out text that is not a number. Otherwise it leaves them no value.",
        False,
    )
    empty_includes_null: bool | None = key(
        "emptyIncludesNull", "EMPTY_VALUES counts nulls too. Unset, it does in steps that CSV feeds.", None
    )
    allow_early_publish: bool = key(
        "allowEarlyPublish", "Accept blocking checks that are judged only after some outputs are published.", False
    )

    @property
    def check_ids(self) -> list[str]:
        return [check.id for check in self.load_checks] + [check.id for check in self.checks]

    @cached_property
    def composed_in_order(self) -> list[ComposedMetric]:
        """Each after those that it refers to."""
        by_id = {metric.id: metric for metric in self.composed}
        try:
            order = list(TopologicalSorter({name: metric.references for name, metric in by_id.items()}).static_order())
        except CycleError as error:
            raise ValueError(f"the composed metrics form a cycle: {' -> '.join(error.args[1])}") from None
        return [by_id[name] for name in order if name in by_id]

    @cached_property
    def steps_by_metric(self) -> dict[str, list[str]]:
        steps = {name: metric.steps for metric in self.metrics for name in metric.result_ids}
        for metric in self.composed_in_order:
            steps[metric.id] = list(dict.fromkeys(step for name in metric.references for step in steps.get(name, [])))
        return steps

    def steps_of(self, check: Check) -> list[str]:
        measured = (step for name in check.metric_ids for step in self.steps_by_metric.get(name, []))
        return [check.config.source] if check.config.source else list(dict.fromkeys(measured))

    @cached_property
    def grouped(self) -> set[str]:
        return {metric.id for metric in self.metrics if metric.config.by}

    @cached_property
    def kept_for_each_run(self) -> set[str]:
        """The metrics whose checks look at earlier runs, and not only at earlier dates."""
        usual = (check.subjects[0] for check in self.checks if check.subtype == "USUAL")
        return {*usual, *self.grouped}

    def files(self) -> dict[str, str]:
        """The folders that are written, by key."""
        reports = {
            f"postprocessing[{i}].config.saveTo.path": p.config.save_to.path for i, p in enumerate(self.postprocessing)
        }
        return reports | ({"history.path": self.history} if self.history else {})

    @model_validator(mode="after")
    def _ids_resolve(self) -> Self:
        metric_ids = [name for metric in self.metrics for name in metric.result_ids] + [m.id for m in self.composed]
        for what, ids in (("metric", metric_ids), ("check", self.check_ids)):
            if repeated := [name for name, count in Counter(ids).items() if count > 1]:
                raise ValueError(f"two {what}s have the id '{repeated[0]}'")
        if max(len(metric_ids) / MAX_METRICS, len(self.check_ids) / MAX_CHECKS) > 1:
            raise ValueError(f"there are more than the limit of {MAX_METRICS:,} metrics or {MAX_CHECKS:,} checks")
        if problems := list(islice(self._unknown_ids(), MAX_PROBLEMS)):
            raise SeveralProblems(*problems)
        return self

    def _unknown_ids(self) -> Iterator[str]:
        known = self.steps_by_metric
        for n, metric in enumerate(self.composed):
            yield from _unknown(
                f"composedMetrics[{n}]: the formula of '{metric.id}'", "metric", metric.references, known
            )
        for n, check in enumerate(self.checks):
            yield from _unknown(f"checks[{n}]: check '{check.id}'", "metric", check.metric_ids, known)
            if check.type == "trend" and not self.history:
                yield f"checks[{n}]: the trend check '{check.id}' needs 'history.path'"
            if self.grouped.intersection(check.metric_ids):
                if check.subtype != "USUAL" and (check.type == "trend" or check.metric_ids[1:]):
                    yield f"checks[{n}]: groups are judged only against a threshold, or by USUAL"
                elif not self.history:
                    yield f"checks[{n}]: '{check.id}' needs 'history.path', to see a group vanish"
        for n, each in enumerate(self.postprocessing):
            yield from _unknown(f"postprocessing[{n}]: a postprocessor", "metric", each.config.metrics, known)
            yield from _unknown(f"postprocessing[{n}]: a postprocessor", "check", each.config.checks, self.check_ids)


def _unknown(who: str, what: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known and not is_deferred(name):
            yield f"{who} names an unknown {what} '{name}'{suggest(name, known)}"
