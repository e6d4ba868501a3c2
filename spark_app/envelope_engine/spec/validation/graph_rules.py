"""Rules that span several steps. Each yields `key: cause` for what it finds."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from envelope_engine.core.errors import MAX_PROBLEMS, ConfigError
from envelope_engine.spec.formats.limits import MAX_STEPS
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.step_graph import StepGraph, producer_of
from envelope_engine.spec.model.steps import ERRORED, DataStep, DecisionStep, LoopStep, TaskStep, split_view
from envelope_engine.spec.options.base import is_deferred
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.validation.load_rules import load_problems

STEP_NAME = re.compile(r"[^\x00-\x1f`]{1,200}")


def check_graph(graph: StepGraph, quality: Quality) -> None:
    refuse(
        chain(
            _names(graph),
            _references(graph),
            _decisions(graph),
            _loops(graph),
            _quality_steps(graph, quality),
            _gate(graph, quality),
            _purpose(graph, quality),
            load_problems(graph, quality),
        )
    )


def refuse(problems: Iterator[str]) -> None:
    if found := list(islice(problems, MAX_PROBLEMS)):
        raise ConfigError(*found)


def _names(graph: StepGraph) -> Iterator[str]:
    views = [*graph.steps, *(name + ERRORED for name, step in graph.steps.items() if step.has_errored)]
    counts = Counter(view.lower() for view in views)
    for name in graph.steps:
        if not STEP_NAME.fullmatch(name):
            yield f"steps: {name!r} is not a usable name; use letters, digits and '_'"
        elif counts[name.lower()] > 1:
            yield f"steps.{name}: another step has this name (letter case does not tell tables apart)"


def _references(graph: StepGraph) -> Iterator[str]:
    looped = {name for body in graph.loops().values() for name in body}
    by_lower = {name.lower(): name for name in graph.steps}
    for name, step in graph.steps.items():
        named = list(step.steps_named().items())
        if isinstance(step, DataStep) and step.deriver:
            try:
                step.deriver.check_dependencies([view for view in step.dependencies if _holds_rows(graph, view)])
            except ValueError as error:
                yield f"steps.{name}.deriver: {error}"
            if isinstance(step.deriver, SqlDeriverOptions) and step.deriver.literal:
                strangers = _unrelated_tables(graph, name, step.deriver.literal, by_lower)
                named += [("deriver.query.literal", table) for table in strangers]
        for key, view in named:
            if problem := _unreadable(graph, view, name, looped):
                yield f"steps.{name}.{key}: {problem}"


def _holds_rows(graph: StepGraph, view: str) -> bool:
    return isinstance(graph.steps.get(producer_of(view, graph.steps) or ""), DataStep)


def _unreadable(graph: StepGraph, view: str, reader: str | None, looped: set[str]) -> str | None:
    producer = producer_of(view, graph.steps)
    if producer is None:
        unrolled = any(view.startswith(f"{name}_") for name in looped)
        return None if unrolled or is_deferred(view) else graph.no_such_step(view)
    if not isinstance(graph.steps[producer], DataStep):
        return f"'{view}' is not a data step"
    if reader and not graph.runs_before(producer, reader):
        return f"it reads the step '{view}' without depending on it; add '{view}' to 'dependencies'"
    if reader is None and producer in looped:
        return f"a loop repeats '{view}'; name one iteration, or a later step that joins them all"
    return None


def _unrelated_tables(graph: StepGraph, name: str, query: str, by_lower: dict[str, str]) -> list[str]:
    """Steps that a query reads although they might not have run yet."""
    words = {_maker(word, by_lower) for word in re.findall(r"\w+", query.lower())}
    suspects = {word for word in words & by_lower.keys() if not graph.runs_before(by_lower[word], name)}
    if not suspects or not re.search(rf"(?i)(from|join|,)[\s`]*({'|'.join(suspects)})", query):
        return []
    from envelope_engine.spec.formats.queries import (
        tables_read,  # Most queries need no parser, which is slow to import.
    )

    return [by_lower[table] for read in sorted(tables_read(query)) if (table := _maker(read, by_lower)) in suspects]


def _maker(view: str, by_lower: dict[str, str]) -> str:
    return view if view in by_lower else split_view(view)[0]


def _decisions(graph: StepGraph) -> Iterator[str]:
    for name, step in graph.steps.items():
        if isinstance(step, DecisionStep):
            for kept in step.if_true:
                if kept not in graph.steps:
                    yield f"steps.{name}.if-true-steps: {graph.no_such_step(kept)}"
                elif name not in graph.parents[kept]:
                    yield f"steps.{name}.if-true-steps: '{kept}' must have '{name}' in its 'dependencies'"


def _loops(graph: StepGraph) -> Iterator[str]:
    copies = dict.fromkeys(graph.steps, 1)
    for name, body in graph.loops().items():
        loop = graph.steps[name]
        assert isinstance(loop, LoopStep)
        if not body:
            yield f"steps.{name}: no step depends on this loop, so it has nothing to repeat"
        for member in body:
            copies[member] *= loop.known_iterations()
        outside = graph.following(body).difference(body)
        for member in graph.following(outside).intersection(body):
            yield f"steps.{member}: it depends on a step that runs after the loop '{name}'; add the loop to that step"
    if (total := sum(copies.values())) > MAX_STEPS:
        yield f"steps: with its loops unrolled the pipeline has {total:,} steps, more than the limit of {MAX_STEPS:,}"


def _quality_steps(graph: StepGraph, quality: Quality) -> Iterator[str]:
    looped = {name for body in graph.loops().values() for name in body}
    named = [(f"metrics[{i}].config.file", metric.config.file) for i, metric in enumerate(quality.metrics)]
    named += [
        (f"metrics[{i}].config.params.referenceFile", m.steps[1]) for i, m in enumerate(quality.metrics) if m.steps[1:]
    ]
    named += [(f"checks[{i}].config.source", c.config.source) for i, c in enumerate(quality.checks) if c.config.source]
    named += [(f"loadChecks[{i}].source", check.source) for i, check in enumerate(quality.load_checks)]
    reports = set()
    for index, each in enumerate(quality.postprocessing):
        if each.config.source and each.config.source not in reports:
            named.append((f"postprocessing[{index}].config.source", each.config.source))
        reports.add(each.config.save_to.file_name)
    for key, view in named:
        if problem := _unreadable(graph, view, None, looped):
            yield f"quality.{key}: {problem}"
    for index, check in enumerate(quality.load_checks):
        if check.is_about_files and check.source in graph.steps and not graph.files_behind(check.source)[0]:
            yield f"quality.loadChecks[{index}].source: {check.type} needs a step that reads files"


def _gate(graph: StepGraph, quality: Quality) -> Iterator[str]:
    blocking = {check.id: quality.steps_of(check) for check in quality.checks if check.blocking is True}
    blocking |= {check.id: [check.source] for check in quality.load_checks if check.blocking is True}
    if quality.allow_early_publish or not blocking:
        return
    late = graph.after_early_publish()
    for check, views in blocking.items():
        for view in views:
            producer = producer_of(view, graph.steps)
            if producer in late or (producer is None and any(view.startswith(f"{name}_") for name in late)):
                yield (
                    f"quality.checks: the blocking check '{check}' measures '{view}', which runs only after an "
                    "earlier output is published; check an earlier step, or set quality.allowEarlyPublish: true"
                )


def _purpose(graph: StepGraph, quality: Quality) -> Iterator[str]:
    acts = (
        isinstance(step, TaskStep)
        or (isinstance(step, DataStep) and (step.writes or step.print_data or step.print_schema))
        for step in graph.steps.values()
    )
    if not (quality.metrics or quality.check_ids or quality.postprocessing or any(acts)):
        yield "steps: the pipeline has nothing to write, check or print; add an output, a check or print.data.enabled"
