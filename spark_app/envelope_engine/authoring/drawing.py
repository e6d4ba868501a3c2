"""A pipeline's graph as text: for a terminal, and for Mermaid."""

from collections.abc import Iterator

from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import DataStep, LoopStep, Step, TaskStep
from envelope_engine.spec.options.registry import Options


def describe(step: Step, redact: Redactor) -> str:
    if isinstance(step, TaskStep):
        return f"task {step.task.type}"
    if isinstance(step, LoopStep):
        return f"{step.mode} loop over a {step.source}"
    if not isinstance(step, DataStep):
        return step.type
    made = f"reads {_store(step.input)}" if step.input else step.deriver.type if step.deriver else ""
    written = f", {step.planner.type} to {_store(step.output)}" if step.planner and step.output else ""
    return redact(made + written)


def _store(options: Options) -> str:
    where = getattr(options, "table", None) or getattr(options, "topic", None) or getattr(options, "topics", None)
    where = ", ".join(where if isinstance(where, list) else [where] if where else options.files().values())
    return f"{getattr(options, 'format', options.type)} {where}".strip()


def checks_by_step(pipeline: Pipeline) -> dict[str, list[str]]:
    quality, found = pipeline.spec.quality, dict[str, list[str]]()
    judged = [(check.id, check.blocking, quality.steps_of(check)) for check in quality.checks]
    for name, blocks, steps in judged + [(check.id, check.blocking, [check.source]) for check in quality.load_checks]:
        for step in steps:
            found.setdefault(step, []).append(name + " (blocking)" * blocks)
    return found


def as_lanes(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """Each step in order, after the lines that lead to it, as `git log --graph` draws them. Between two is no name."""
    graph, lanes = pipeline.graph, list[str | None]()
    readers = {name: len(graph.dependents[name]) for name in graph.order}
    for name in graph.order:
        joined = {lanes.index(parent) for parent in graph.parents[name]}
        for parent in graph.parents[name]:
            readers[parent] -= 1
        lanes = [each if each and readers[each] else None for each in lanes]
        free = [index for index, each in enumerate(lanes) if each is None]
        own = min(joined.intersection(free) or free or [len(lanes)])
        lanes += [None] * (own == len(lanes))
        left, right = min({own, *joined}), max({own, *joined})
        cells = []
        for index, each in enumerate(lanes):
            if index == own:
                mark = "●"
            elif index in joined:
                mark = ("├┼┤" if each else "╰┴╯")[(index > left) + (index == right)]
            else:
                mark = "│" if each else "─" if left < index < right else " "
            cells.append(mark + ("─" if left <= index < right else " "))
        yield "".join(cells).rstrip(), name
        lanes[own] = name if readers[name] else None
        yield "".join("│ " if each else "  " for each in lanes).rstrip(), ""


def as_mermaid(pipeline: Pipeline) -> Iterator[str]:
    graph, checks = pipeline.graph, checks_by_step(pipeline)
    ids = {name: f"s{index}" for index, name in enumerate(graph.order)}
    yield "flowchart LR"
    for name, node in ids.items():
        lines = [name, describe(graph.steps[name], pipeline.redactor)]
        lines += [f"{len(checks[name])} check(s)"] if name in checks else []
        label = "<br>".join(map(_as_text, lines))
        yield f'  {node}{{"{label}"}}' if graph.steps[name].type.lower() == "decision" else f'  {node}["{label}"]'
        yield from (f"  {ids[parent]} --> {node}" for parent in graph.parents[name])


def _as_text(text: str) -> str:
    return "".join(letter if letter.isalnum() or letter in " _./,-()" else f"#{ord(letter)};" for letter in text)
