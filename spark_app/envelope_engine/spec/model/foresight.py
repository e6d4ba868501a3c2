"""Which steps' `<step>_result` and `<step>_changes` a pipeline reads. Only those are made."""

import re
from collections.abc import Iterable

from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.steps import CHANGES, RESULT, DataStep, Step
from envelope_engine.spec.options.derivers import SqlDeriverOptions

WORD = re.compile(rf"(?:`([^`]*(?:{RESULT}|{CHANGES}))`|(?<![\w`])(\w+(?:{RESULT}|{CHANGES}))\b)", re.IGNORECASE)


def foreseen_by_step(step: Step) -> set[str]:
    """In lower case. Some may be steps of such a name, or no tables at all."""
    deriver = step.deriver if isinstance(step, DataStep) else None
    query = deriver.literal if isinstance(deriver, SqlDeriverOptions) else None
    return _among([*step.dependencies, *step.steps_named().values()], [query])


def foreseen_by_quality(quality: Quality) -> set[str]:
    named = [view for metric in quality.metrics for view in metric.steps]
    named += [check.config.source or "" for check in quality.checks] + [check.source for check in quality.load_checks]
    named += [each.config.source or "" for each in quality.postprocessing]
    return _among(named, [check.config.query for check in quality.checks])


def _among(views: list[str], queries: Iterable[str | None]) -> set[str]:
    words = [quoted or plain for query in queries for quoted, plain in WORD.findall(query or "")]
    return {name for name in map(str.lower, views + words) if name.endswith((RESULT, CHANGES))}
