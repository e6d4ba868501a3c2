"""The graph as it runs. Loops add steps to it and decisions take steps out."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import Step


@dataclass
class Node:
    """One step as it runs: as written, or as a loop's copy of it."""

    name: str
    step: Step
    tree: Tree
    # The tables that it depends on, and the steps that make them. Skipping one of those skips this one.
    views: list[str]
    needs: list[str]
    # Steps that only have to come first: the iteration before, in a serial loop.
    after: list[str] = field(default_factory=list)
    # The names that it had before loops added suffixes, oldest first.
    earlier_names: tuple[str, ...] = ()
    # Inside a loop, the table of this iteration that each name stands for.
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def written_name(self) -> str:
        return (*self.earlier_names, self.name)[0]


class LiveGraph:
    """The steps, which of them are ready, and which are done. Only the scheduler's thread changes it."""

    def __init__(self, graph: StepGraph, trees: Mapping[str, Tree], base: str | None) -> None:
        # `application.paths.base`, for the steps that loops make.
        self.base = base
        self.nodes: dict[str, Node] = {}
        self.ready: deque[Node] = deque()
        # Dictionaries serve as sets that keep their order.
        self.dependents: dict[str, dict[str, None]] = defaultdict(dict)
        self.followers: dict[str, dict[str, None]] = defaultdict(dict)
        self.skipped: set[str] = set()
        self._finished: set[str] = set()
        self._waiting: dict[str, set[str]] = {}
        for name, step in graph.steps.items():
            self.add(Node(name, step, trees[name], list(step.dependencies), list(graph.parents[name])))

    def add(self, node: Node) -> None:
        self.nodes[node.name] = node
        for parent in node.needs:
            self.dependents[parent][node.name] = None
        for earlier in node.after:
            self.followers[earlier][node.name] = None
        self._waiting[node.name] = {*node.needs, *node.after} - self._finished
        if not self._waiting[node.name]:
            self.ready.append(node)

    def remove(self, name: str) -> Node:
        """Only for a step that still waits."""
        node = self.nodes.pop(name)
        del self._waiting[name]
        for parent in node.needs:
            self.dependents[parent].pop(name, None)
        for earlier in node.after:
            self.followers[earlier].pop(name, None)
        return node

    def parents(self) -> dict[str, list[str]]:
        return {name: node.needs for name, node in self.nodes.items()}

    def as_it_stands(self) -> StepGraph:
        nodes = self.nodes.items()
        return StepGraph({name: n.step.model_copy(update={"dependencies": n.needs + n.after}) for name, n in nodes})

    def is_finished(self, name: str) -> bool:
        return name in self._finished

    def finish(self, name: str) -> None:
        self._finished.add(name)
        for later in self.dependents[name] | self.followers[name]:
            self._waiting[later].discard(name)
            if not self._waiting[later] and later not in self.skipped:
                self.ready.append(self.nodes[later])

    def skip(self, names: Iterable[str]) -> list[str]:
        """Skip these steps and all that depend on them. Gives their names."""
        found = [name for name in names if name not in self.skipped]
        self.skipped.update(found)
        for name in found:
            found += [later for later in self.dependents[name] if later not in self.skipped]
            self.skipped.update(self.dependents[name])
        for name in found:
            self.finish(name)
        return found
