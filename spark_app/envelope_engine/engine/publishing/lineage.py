"""What each step's rows were made from: to tell a retry whether they are the same, and to notice an empty input."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from envelope_engine.core.errors import Blocked
from envelope_engine.engine.graph import places
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.receipts import UNKNOWN, digest
from envelope_engine.spec.formats.redaction import is_secret_key
from envelope_engine.spec.formats.tree import flatten
from envelope_engine.spec.model.foresight import foreseen_by_step
from envelope_engine.spec.model.steps import CHANGES, ERRORED, DataStep


class Lineage:
    """Follows a step's dependencies back to its inputs."""

    def __init__(self, state: GraphState) -> None:
        self.graph, self.tables, self.context, self.varying = state.graph, state.tables, state.context, state.varying
        self._written = state.pipeline.graph
        self._digests: dict[str, str] = {}

    def _upstream(self, step: str, known: Mapping[str, object]) -> list[Node]:
        """With the step itself, and without those that are `known`."""
        found, seen = [self.graph.nodes[step]], {step}
        for node in found:
            new = [name for name in node.needs if name not in seen and name not in known]
            seen.update(new)
            found += [self.graph.nodes[name] for name in new]
        return found

    def _inputs(self, step: str) -> Iterator[tuple[str, DataStep]]:
        return ((n.name, n.step) for n in self._upstream(step, {}) if isinstance(n.step, DataStep) and n.step.input)

    def digest_of(self, step: str, may_scan: bool) -> str:
        """An input that has no version is known only by its rows, which takes a scan."""
        needed = {node.name: node.needs for node in self._upstream(step, self._digests)}
        for name in TopologicalSorter(needed).static_order():
            if name not in self._digests:
                node = self.graph.nodes[name]
                parts = [self._version(node, may_scan), *(self._digests[parent] for parent in node.needs)]
                self._digests[name] = UNKNOWN if UNKNOWN in parts else digest(_recipe(node), parts)
        return self._digests[step]

    def _version(self, node: Node, may_scan: bool) -> object:
        if node.name in self.context.versions.of_inputs:
            return self.context.versions.of_inputs[node.name]
        if node.name not in self.tables or not self._reads_storage(node):
            return UNKNOWN if node.name in self.varying else None
        if not may_scan:
            return UNKNOWN
        with blaming(node.name, self.context.session):
            return self.context.session.transfer.fingerprint(self.tables[node.name])

    def _reads_storage(self, node: Node) -> bool:
        return node.step.needs_published_data or self._written.reads_storage(node.written_name)

    def reads_output_of(self, step: str, writer: str) -> bool:
        """Other than by waiting for it to be published."""
        written = places.places_written(self.graph.nodes[writer].step)
        return any(
            places.reads_from(source, written) and all(node.name != writer for node in self._upstream(name, {})[1:])
            for name, source in self._inputs(step)
        )

    def reads_changes(self, step: str, writer: str) -> bool:
        names = {name.lower() + CHANGES for name in (writer, *self.graph.nodes[writer].earlier_names)}
        return any(names & foreseen_by_step(node.step) for node in self._upstream(step, {}))

    def empty_snapshot(self, step: str, location: str) -> Blocked | None:
        if any(not must_have_rows(source) for _, source in self._inputs(step)):
            return None
        return Blocked(
            f"the step '{step}' has no rows, so delete.missing would delete every key of {location}; "
            "if that is right, set allow-empty: true in its input"
        )

    def partial_snapshot(self, step: str, location: str) -> Blocked | None:
        """Unless a step on the way takes those rows back in."""
        upstream = self._upstream(step, {})
        read = {view for node in upstream for view in node.views}
        for view in (node.name + ERRORED for node in upstream):
            if view in self.tables and view not in read and not self.tables[view].isEmpty():
                return Blocked(
                    f"rows were set aside in {view}, so delete.missing in '{step}' would delete their keys from "
                    f"{location}; mend them or, if that is right, drop them in a query"
                )
        return None

    def emptied_by_an_input(self, step: str, location: str) -> Blocked | None:
        """For a step that would empty a table that has rows."""
        for name, source in self._inputs(step):
            if must_have_rows(source) and name in self.tables and self.tables[name].isEmpty():
                return Blocked(
                    f"the input '{name}' has no rows, so the step '{step}' would empty {location}; "
                    f"if that is right, set allow-empty: true in the input"
                )
        return None


def must_have_rows(step: DataStep) -> bool:
    """A window is empty whenever nothing arrives."""
    return bool(step.input and not (step.input.allow_empty or step.input.window_millis))


def _recipe(node: Node) -> list[tuple[str, object]]:
    """Without logins, which may change between two attempts."""
    keys = flatten(node.tree).items()
    own = ((key, value) for key, value in keys if key.startswith(("input.", "deriver.")) and key != "input.url")
    return sorted((key, str(value)) for key, value in own if not is_secret_key(key))
