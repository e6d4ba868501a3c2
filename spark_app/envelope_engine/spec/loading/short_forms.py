"""Spelling out a step's `sql` and `checks`, so that the rest of the engine knows only the long forms."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.placeholders import PLACEHOLDER
from envelope_engine.spec.formats.sql_mistakes import mistake_in
from envelope_engine.spec.formats.tree import Tree, flatten
from envelope_engine.spec.model.long_checks import LongForm, as_trees, id_of, long_forms
from envelope_engine.spec.model.pipeline import PipelineSpec
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.step_checks import StepCheck
from envelope_engine.spec.model.step_graph import StepGraph, producer_of
from envelope_engine.spec.model.steps import CHANGES, DataStep, split_view
from envelope_engine.spec.model.stored_reads import UNFILLED
from envelope_engine.spec.model.streams import streams_of
from envelope_engine.spec.options.base import Reading, is_deferred
from envelope_engine.spec.validation.graph_rules import refuse

DEFAULT_HISTORY = ".envelope/history"
NO_FILES = "a cluster cannot read your files; apply what `envelope bundle` prints"


def with_sql_derivers(steps: Tree) -> list[str]:
    """Turns each `sql` into a deriver, and gives those steps' names."""
    found = []
    for name, step in steps.items():
        if not isinstance(step, dict) or not any(key.partition(".")[0] == "sql" for key in step):
            continue
        if "sql.file" in flatten(step):
            raise ConfigError(f"steps.{name}.sql.file: {NO_FILES}")
        if not isinstance(query := step.get("sql"), str) or not query.strip():
            raise ConfigError(f"steps.{name}.sql: expected a query, or 'sql.file' with a file's name")
        if others := [key for key in step if key.partition(".")[0] in ("input", "deriver")]:
            raise ConfigError(f"steps.{name}: set only one of 'sql' and '{others[0].partition('.')[0]}'")
        if mistake := mistake_in(query):
            raise ConfigError(f"steps.{name}.sql: in line {mistake[0]} of the query, {mistake[1]}")
        rest = {key: value for key, value in step.items() if key != "sql"}
        steps[name] = rest | {"deriver": {"type": "sql", "query.literal": query}}
        found.append(name)
    return found


def add_dependencies(steps: Tree, queries: list[str]) -> Iterator[str]:
    """Each query's step comes to depend on the steps that it reads. It gives a warning for any other table."""
    if not queries:
        return
    from envelope_engine.spec.formats.queries import parse, tables_in, temporary_view_of  # Slow to import.

    texts = {name: PLACEHOLDER.sub(UNFILLED, flatten(steps[name])["deriver.query.literal"]) for name in queries}
    trees, makers = {name: parse(query) for name, query in texts.items()}, defaultdict[str, list[str]](list)
    for name, tree in trees.items():
        if tree and (view := temporary_view_of(tree)):
            makers[view].append(name)
    # Where several steps make one view, only the author knows which is meant.
    by_lower = {view: names[0] for view, names in makers.items() if len(names) == 1}
    by_lower |= {name.lower(): name for name in steps}
    for name, tree in trees.items():
        step, query = steps[name], texts[name]
        # Spark may accept what the parser does not. Then any word may be a table.
        for table in sorted(tables_in(tree) if tree else set(re.findall(r"\w+", query.lower()))):
            source, suffix = (table, "") if table in by_lower else split_view(table)
            written = step.get("dependencies") or []
            if source in by_lower and by_lower[source] != name and isinstance(written, list):
                step["dependencies"] = list(dict.fromkeys([*written, by_lower[source] + suffix]))
            elif tree and UNFILLED not in table and not any(_gives(each, table, makers) for each in written):
                hint = suggest(table, steps.keys() - {name})
                yield f"steps.{name}.sql: it reads '{table}', which is no earlier step{hint}"


def _gives(dependency: object, table: str, makers: Mapping[str, list[str]]) -> bool:
    return table.startswith(f"{dependency}_".lower()) or dependency in makers.get(table, ())


def with_step_checks(spec: PipelineSpec, graph: StepGraph, written: Any, reading: Reading) -> PipelineSpec:
    """`written` is the tree of `quality`."""
    checked = {name: step.checks for name, step in spec.steps.items() if isinstance(step, DataStep) and step.checks}
    if not checked:
        return spec
    quality = Quality.gather(written or {})
    metrics, checks = list(quality.get("metrics", [])), list(quality.get("checks", []))
    taken, problems = {*spec.quality.check_ids, *spec.quality.steps_by_metric}, list[str]()
    for step, own in checked.items():
        for number, check in enumerate(own):
            for form in long_forms(step, check):
                causes = _problems(spec, graph, step, check, form)
                problems += (f"steps.{step}.checks[{number}]: {cause}" for cause in causes)
                if (identifier := id_of(step, check, form)) in taken:
                    problems.append(f"steps.{step}.checks[{number}]: the id '{identifier}' is taken; give it an 'id'")
                taken.add(identifier)
                metric, judged = as_trees(step, check, form, identifier)
                metrics += [metric] if metric else []
                checks.append(judged)
                if form.subtype == "USUAL" or "by" in form.config:
                    quality.setdefault("history.path", DEFAULT_HISTORY)
    refuse(iter(dict.fromkeys(problems)))
    whole = Quality.read(quality | {"metrics": metrics, "checks": checks}, reading, "quality")
    return spec.model_copy(update={"quality": whole})


def _problems(spec: PipelineSpec, graph: StepGraph, step: str, check: StepCheck, form: LongForm) -> Iterator[str]:
    if any(step in body for body in graph.loops().values()):
        yield "a loop repeats this step; check a later step that joins its iterations"
    if check.changes and CHANGES not in graph.steps[step].suffixes:
        yield "'changes' needs an output that is a table, such as delta or jdbc"
    elif (other := form.params.get("referenceFile")) and not (is_deferred(other) or producer_of(other, graph.steps)):
        yield graph.no_such_step(other)
    if (form.subtype == "USUAL" or "by" in form.config) and streams_of(spec.steps):
        yield "'usual' and 'by' compare whole runs, so a stream cannot have them"
    if not form.metric:
        yield from _metric_problems(spec.quality.steps_by_metric, form.config["id"], check)


def _metric_problems(known: Mapping[str, object], name: str, check: StepCheck) -> Iterator[str]:
    if name not in known:
        yield f"usual.metric: expected rows, an aggregate such as sum({name}), or the id of a metric"
    elif check.usual and check.usual.by:
        yield f"usual.by: set 'by' in the metric '{name}' itself"
