"""The shape of a pipeline's steps: order, ancestry and loop bodies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from envelope_engine.core.errors import MAX_PROBLEMS, ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.model.steps import ERRORED, RESULT, DataStep, LoopStep, Step, split_view
from envelope_engine.spec.model.stored_reads import query_of, reads_storage


def loop_body(loop: str, dependents: Mapping[str, Iterable[str]], is_loop: Callable[[str], bool]) -> list[str]:
    """The steps that a loop repeats: its direct dependents, and those of the loops among them."""
    body = dict.fromkeys(dependents.get(loop, ()))
    inner = [name for name in body if is_loop(name)]
    for nested in inner:
        for name in dependents.get(nested, ()):
            if name not in body and is_loop(name):
                inner.append(name)
            body[name] = None
    return list(body)


def producer_of(view: str, steps: Mapping[str, Step]) -> str | None:
    """The step that makes a table: itself or, for one such as `<step>_errored`, that step."""
    if view in steps:
        return view
    source, suffix = split_view(view)
    return source if source in steps and suffix in steps[source].suffixes else None


def no_such_step(name: str, steps: Mapping[str, Step]) -> str:
    source, suffix = split_view(name)
    if source in steps:
        cause = "sets no rows aside" if suffix == ERRORED else "has no output that is a table and can be read"
        return f"there is no step '{name}', because '{source}' {cause}"
    return f"there is no step '{name}'{suggest(name, steps)}"


class StepGraph:
    """The steps as written. Making one checks that their dependencies exist and form no cycle."""

    def __init__(self, steps: Mapping[str, Step], may_read_files: bool = False) -> None:
        self.steps, self._may_read_files = steps, may_read_files
        self.parents = self._parents()
        self.dependents: dict[str, list[str]] = defaultdict(list)
        for name, parents in self.parents.items():
            for parent in parents:
                self.dependents[parent].append(name)
        try:
            self.order = list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            # The API server sorts keys. Starting at the first name gives a file and a resource the same message.
            ring = error.args[1][:0:-1]
            first = ring.index(min(ring))
            cycle = [*ring[first:], *ring[: first + 1]]
            raise ConfigError(f"steps.{cycle[0]}.dependencies: the steps form a cycle: {' -> '.join(cycle)}") from None
        # Sets of steps are bit masks, which keeps a chain of thousands of steps cheap.
        self._bit = {name: 1 << index for index, name in enumerate(self.order)}
        self._ancestors: dict[str, int] = {}
        for name in self.order:
            self._ancestors[name] = 0
            for parent in self.parents[name]:
                self._ancestors[name] |= self._ancestors[parent] | self._bit[parent]

    def _parents(self) -> dict[str, list[str]]:
        parents: dict[str, list[str]] = {}
        problems: list[str] = []
        for name, step in self.steps.items():
            found = {wanted: producer_of(wanted, self.steps) for wanted in step.dependencies}
            parents[name] = list(dict.fromkeys(parent for parent in found.values() if parent))
            for wanted, parent in found.items():
                if parent is None and len(problems) < MAX_PROBLEMS:
                    problems.append(f"steps.{name}.dependencies: {self.no_such_step(wanted)}")
        if problems:
            raise ConfigError(*problems)
        return parents

    def no_such_step(self, name: str) -> str:
        return no_such_step(name, self.steps)

    def written_step(self, view: str) -> str | None:
        """The step that makes a table, perhaps in one iteration of a loop."""
        looped = (name for body in self.loops().values() for name in body if view.startswith(f"{name}_"))
        return producer_of(view, self.steps) or max(looped, key=len, default=None)

    def files_behind(self, name: str) -> tuple[str | None, str]:
        """The input step that a step takes all its rows from, and that input's path."""
        step = self.steps.get(name)
        while isinstance(step, DataStep) and not step.input and len(self.parents[name]) == 1:
            name = self.parents[name][0]
            step = self.steps[name]
        paths = list(step.input.files().values()) if isinstance(step, DataStep) and step.input else []
        return (name, paths[0]) if paths else (None, "")

    def runs_before(self, earlier: str, later: str) -> bool:
        return bool(self._ancestors[later] & self._bit[earlier])

    def following(self, names: Iterable[str]) -> set[str]:
        """The steps that depend, directly or not, on one of these."""
        mask = sum(self._bit[name] for name in set(names))
        return {name for name, ancestors in self._ancestors.items() if ancestors & mask}

    def fed_by(self, source: str) -> set[str]:
        """The step and those that take its rows, other than as the whole table in a `<step>_result`."""
        found = {source}
        for name in self.order:
            views = (view for view in self.steps[name].dependencies if view in self.steps or not view.endswith(RESULT))
            if not getattr(self.steps[name], "input", None) and any(producer_of(v, self.steps) in found for v in views):
                found.add(name)
        return found

    def loops(self) -> dict[str, list[str]]:
        def is_loop(name: str) -> bool:
            return isinstance(self.steps[name], LoopStep)

        return {name: loop_body(name, self.dependents, is_loop) for name in self.order if is_loop(name)}

    def query_of(self, name: str) -> str | None:
        return query_of(self.steps[name], self._may_read_files)

    def after_early_publish(self) -> set[str]:
        """The steps that can run only once some output has been published."""
        return self.reading_after_a_write | self.following(self.reading_after_a_write)

    @cached_property
    def reading_after_a_write(self) -> set[str]:
        """The steps that follow a write, and read stored data."""
        after_a_write = self.following(name for name, step in self.steps.items() if step.writes)
        for loop, body in self.loops().items():
            step = self.steps[loop]
            if isinstance(step, LoopStep) and step.mode != "parallel" and any(self.steps[n].writes for n in body):
                after_a_write.update(body)
        return set(filter(self.reads_storage, after_a_write))

    def reads_storage(self, name: str) -> bool:
        return self.steps[name].needs_published_data or reads_storage(self.query_of(name), self._is_step)

    def _is_step(self, table: str) -> bool:
        names, iterations = self._tables
        return table in names or split_view(table)[0] in names or table.startswith(iterations)

    @cached_property
    def _tables(self) -> tuple[set[str], tuple[str, ...]]:
        """In lower case: the steps' names, and how those of loops' iterations start."""
        looped = (name for body in self.loops().values() for name in body)
        return {name.lower() for name in self.steps}, tuple(f"{name.lower()}_" for name in looped)
