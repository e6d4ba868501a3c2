"""Unrolling a loop into one copy of its steps for each value."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.engine.graph.live_graph import LiveGraph, Node
from envelope_engine.sdk.columns import find_field
from envelope_engine.sdk.context import Context
from envelope_engine.spec.formats.limits import MAX_ITERATIONS, MAX_STEPS
from envelope_engine.spec.formats.placeholders import fill_at, sql_parameters
from envelope_engine.spec.formats.tree import map_text
from envelope_engine.spec.model.step_graph import loop_body
from envelope_engine.spec.model.steps import SUFFIXES, LoopStep, split_view
from envelope_engine.spec.options.base import Reading


@dataclass(frozen=True)
class Iteration:
    suffix: str
    values: Mapping[str, str]


def iterations_of(loop: LoopStep, context: Context) -> list[Iteration]:
    if loop.source == "step":
        rows = context.rows_of(loop.step)
        names = rows.columns
        suffix = find_field(rows, loop.suffix).name if loop.suffix else names[0]
        found = list(context.session.transfer.as_text(rows, MAX_ITERATIONS + 1))
        if len(found) > MAX_ITERATIONS:
            raise RunError(f"the step '{loop.step}' has more rows than a loop's limit of {MAX_ITERATIONS:,}")
        records = [{name: "null" if v is None else v for name, v in zip(names, row, strict=True)} for row in found]
        named = {loop.parameter: suffix} if loop.parameter and loop.parameter not in names else {}
        iterations = [Iteration(r[suffix], r | {alias: r[name] for alias, name in named.items()}) for r in records]
    else:
        values = map(str, range(loop.start or 0, (loop.end or 0) + 1)) if loop.values is None else loop.values
        iterations = [Iteration(value, {loop.parameter or "": value}) for value in values]
    for suffix, count in Counter(iteration.suffix.lower() for iteration in iterations).items():
        if count > 1:
            raise RunError(f"{count} iterations have the suffix '{suffix}', so their steps would share a name")
    return iterations


def unroll(graph: LiveGraph, loop: Node, iterations: list[Iteration]) -> tuple[list[str], list[Node]]:
    """Gives the names of the steps that are gone, and their copies."""
    assert isinstance(loop.step, LoopStep)

    def is_loop(name: str) -> bool:
        return isinstance(graph.nodes[name].step, LoopStep)

    names = [name for name in loop_body(loop.name, graph.dependents, is_loop) if name not in graph.skipped]
    if len(graph.nodes) + len(names) * (len(iterations) - 1) > MAX_STEPS:
        raise RunError(f"unrolling the loop would pass the limit of {MAX_STEPS:,} steps")
    in_another_loop = {
        name
        for name in names
        if any(
            parent != loop.name and is_loop(parent) and not graph.is_finished(parent)
            for parent in graph.nodes[name].needs
        )
    }
    inner_loops = {name for name in names if is_loop(name)}
    body = [graph.remove(name) for name in names]
    copies: dict[str, list[str]] = {name: [] for name in names}
    added: list[Node] = []
    previous: list[str] = []
    for iteration in iterations:
        renamed = {name: f"{name}_{iteration.suffix}" for name in names}
        for node in body:
            if renamed[node.name] in graph.nodes:
                raise RunError(f"the loop would make a second step named '{renamed[node.name]}'")
            copy = _copy(
                node,
                iteration,
                renamed,
                Reading(defer=node.name in in_another_loop, base=graph.base),
                loop.step.source == "step",
            )
            copy.after += previous
            graph.add(copy)
            copies[node.name].append(copy.name)
            added.append(copy)
        if loop.step.mode == "serial":
            previous = [renamed[name] for name in names if name not in inner_loops]
    _rewire(graph, loop.name, body, copies)
    return names, added


def _copy(node: Node, iteration: Iteration, renamed: Mapping[str, str], reading: Reading, from_rows: bool) -> Node:
    left_for_the_query = sql_parameters(node.tree)

    def lookup(name: str) -> str | None:
        if from_rows and not reading.defer and name not in iteration.values and name not in left_for_the_query:
            raise ConfigError(f"steps.{node.name}: ${{{name}}} has no value{suggest(name, iteration.values)}")
        return iteration.values.get(name)

    def rename(view: str) -> list[str]:
        source = view if view in renamed else split_view(view)[0]
        return [renamed[source] + view[len(source) :] if source in renamed else view]

    name = renamed[node.name]

    def filled(path: str, text: str) -> str:
        try:
            return fill_at(path, text, lookup)
        except ConfigError as error:
            raise error if str(error).startswith("steps.") else error.within(f"steps.{name}.{path}") from None

    tree = map_text(node.tree, filled)
    aliases = {old: rename(view)[0] for old, view in node.aliases.items()}
    return Node(
        name=name,
        step=type(node.step).read(tree, reading, f"steps.{name}"),
        tree=tree,
        views=_expand(node.views, rename),
        needs=_expand(node.needs, rename),
        after=_expand(node.after, rename),
        earlier_names=(*node.earlier_names, node.name),
        aliases=aliases | {old + end: new + end for old, new in renamed.items() for end in SUFFIXES} | dict(renamed),
    )


def _rewire(graph: LiveGraph, loop: str, body: list[Node], copies: Mapping[str, list[str]]) -> None:
    """The steps after the loop wait for every iteration."""

    def each_copy(view: str) -> list[str]:
        source = view if view in copies else split_view(view)[0]
        return [copy + view[len(source) :] for copy in copies[source]] if source in copies else [view]

    later = dict.fromkeys(name for node in body for name in graph.dependents[node.name] | graph.followers[node.name])
    # With no iterations they must still wait for all that the loop's steps would have waited for.
    before = [loop, *(parent for node in body for parent in (*node.needs, *node.after) if parent not in copies)]
    for node in [graph.remove(name) for name in later]:
        views, needs = _expand(node.views, each_copy), _expand(node.needs, each_copy)
        graph.add(replace(node, views=views, needs=needs, after=_expand([*node.after, *before], each_copy)))


def _expand(names: Iterable[str], into: Callable[[str], list[str]]) -> list[str]:
    return list(dict.fromkeys(new for name in names for new in into(name)))
