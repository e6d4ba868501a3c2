"""The metrics and checks that a step's `checks` stand for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.metrics import WHOLE_ROW, amount_of
from envelope_engine.spec.model.step_checks import Changes, Matches, StepCheck, Usual
from envelope_engine.spec.model.steps import CHANGES, ERRORED, RESULT
from envelope_engine.spec.options.base import is_deferred
from envelope_engine.spec.options.values import seconds_of

AT_LEAST, AT_MOST = "GREATER_THAN_OR_EQUAL", "LESS_THAN_OR_EQUAL"
OPERATORS = {">=": "ge", "<=": "le", "<>": "ne", "!=": "ne", ">": "gt", "<": "lt", "=": "eq"}
MAX_WORDS_CHARACTERS = 60


@dataclass(frozen=True)
class LongForm:
    """One metric, and one check on it."""

    # What ends the id of both.
    ending: str
    # Empty where `config` names a metric that exists.
    metric: str
    config: Tree
    unit: str
    subtype: str = "EQUAL_TO"
    threshold: object = 0
    params: Tree = field(default_factory=dict)


def id_of(step: str, check: StepCheck, form: LongForm) -> str:
    if check.id and len(list(long_forms(step, check))) == 1:
        return check.id
    return ".".join(filter(None, [check.id or f"{step}.{check.form}", form.ending]))[:190]


def as_trees(step: str, check: StepCheck, form: LongForm, identifier: str) -> tuple[Tree | None, Tree]:
    """As `quality.metrics` and `quality.checks` take them."""
    config = {"file": step + ERRORED * (check.quarantine is True), "params": form.params} | form.config
    metric = {"id": identifier, "name": form.metric, "config": config} if form.metric else None
    is_trend = form.subtype == "USUAL"
    return metric, {
        "id": identifier,
        "type": "trend" if is_trend else "snapshot",
        "subtype": form.subtype,
        "description": check.description,
        "unit": form.unit + ", set aside" * (check.quarantine is True),
        "blocking": False if check.quarantine is True else check.blocking,
        "config": {"metrics": [identifier if metric else form.config["id"]]}
        | ({} if is_trend else {"params": {"threshold": form.threshold}}),
    }


def long_forms(step: str, check: StepCheck) -> Iterator[LongForm]:
    yield from _of_rows(check)
    yield from _of_the_whole(step, check)


def _of_rows(check: StepCheck) -> Iterator[LongForm]:
    if key := check.unique:
        unit = f"row(s) that repeat {', '.join(key)}"
        yield LongForm(".".join(key), "DUPLICATE_VALUES", _sampled(*key), unit, params={"skipNulls": True})
    for name in check.not_null or ():
        yield LongForm(name, "NULL_VALUES", _sampled(name), f"row(s) with no {name}")
    for name, values in (check.accepted or {}).items():
        unit = f"row(s) whose {name} is not accepted"
        yield LongForm(name, "UNACCEPTED_VALUES", _sampled(name), unit, params={"domain": values})
    for name, target in (check.references or {}).items():
        other, _, column = (target, "", target) if "." not in target else target.partition(".")
        params = {"referenceFile": other, "referenceColumns": [column]}
        unit = f"row(s) whose {name} is not in {target}"
        yield LongForm(name, "REFERENTIAL_INTEGRITY", _sampled(name), unit, params=params)
    if condition := check.every_row:
        unit = f"row(s) that fail {' '.join(condition.split())}"
        yield LongForm(_in_words(condition), "FAILING_ROWS", _sampled(), unit, params={"expression": condition})


def _of_the_whole(step: str, check: StepCheck) -> Iterator[LongForm]:
    if rows := check.rows:
        for ending, subtype, bound in (("min", AT_LEAST, rows.min), ("max", AT_MOST, rows.max)):
            if bound is not None:
                yield _grouped(LongForm(ending, "ROW_COUNT", {}, "row(s)", subtype, bound), rows.by)
    if fresh := check.fresh:
        hours = fresh.within if is_deferred(fresh.within) else seconds_of(fresh.within) / 3600
        unit = f"hour(s) since the newest {fresh.column}"
        yield _grouped(LongForm(fresh.column, "FRESHNESS", {"columns": [fresh.column]}, unit, AT_MOST, hours), fresh.by)
    if check.usual:
        yield _usual(check.usual)
    if check.matches:
        yield _matching(check.matches)
    if check.changes:
        yield from _changes(step, check.changes)


def _sampled(*columns: str) -> Tree:
    return {"columns": list(columns), "keyFields": [WHOLE_ROW]}


def _in_words(sql: str) -> str:
    """For an id, such as amount_ge_0."""
    spelt = re.sub("|".join(OPERATORS), lambda found: f" {OPERATORS[found[0]]} ", sql.lower())
    return "_".join(re.findall(r"\w+", spelt))[:MAX_WORDS_CHARACTERS]


def _grouped(form: LongForm, by: list[str] | None) -> LongForm:
    if not by:
        return form
    return replace(form, ending=".".join([form.ending, "by", *by]), config=form.config | {"by": by})


def _usual(usual: Usual) -> LongForm:
    if usual.metric == "rows":
        return _grouped(LongForm("rows", "ROW_COUNT", {}, "row(s)", "USUAL"), usual.by)
    if "(" not in usual.metric and not is_deferred(usual.metric):
        return LongForm(usual.metric, "", {"id": usual.metric}, "", "USUAL")
    params = {"expression": usual.metric}
    return _grouped(
        LongForm(_in_words(usual.metric), "CUSTOM_SQL", {}, f"as {usual.metric}", "USUAL", params=params), usual.by
    )


def _matching(matches: Matches) -> LongForm:
    params: Tree = {"referenceFile": matches.step, "tolerances": matches.tolerance}
    params |= {"compared": matches.columns} if matches.columns else {}
    unit = f"row(s) unlike those of {matches.step}"
    return LongForm(matches.step, "MISMATCHED_ROWS", _sampled(*matches.key_columns), unit, params=params)


def _changes(step: str, changes: Changes) -> Iterator[LongForm]:
    for change, done in (("insert", "inserted"), ("update", "updated"), ("delete", "deleted")):
        if (most := getattr(changes, change)) is None:
            continue
        bound, is_share = (most, False) if is_deferred(most) else amount_of(most)
        if is_share:
            params = {"referenceFile": step + RESULT, "change": change}
            metric, unit, bound = "CHANGED_SHARE", f"% of the table {done}", round(100 * float(bound), 9)
        else:
            metric, unit, params = "FAILING_ROWS", f"row(s) {done}", {"expression": f"_change <> '{change}'"}
        yield LongForm(done, metric, _sampled() | {"file": step + CHANGES}, unit, AT_MOST, bound, params=params)
