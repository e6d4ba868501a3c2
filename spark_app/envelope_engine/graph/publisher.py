"""Holds staged outputs until they may be published."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from envelope_engine.events.recorder import Recorder
from envelope_engine.events.types import EventType
from envelope_engine.graph.live_graph import LiveGraph, Node
from envelope_engine.outputs.base import Staged


@dataclass(frozen=True)
class Pending:
    staged: Staged
    nanoseconds: int


class Publisher:
    def __init__(self, graph: LiveGraph, recorder: Recorder) -> None:
        self.graph = graph
        self.recorder = recorder
        self._pending: dict[str, Pending] = {}
        # Steps at or after an unpublished output, in the order in which they started, which respects dependencies.
        self._unpublished: dict[str, int] = {}
        self._started = 0

    def follows_unpublished(self, node: Node) -> bool:
        return any(name in self._unpublished for name in (*node.needs, *node.after))

    def note(self, node: Node, writes: bool) -> None:
        if writes or self.follows_unpublished(node):
            self._started += 1
            self._unpublished[node.name] = self._started

    def hold(self, step: str, staged: Staged, nanoseconds: int) -> None:
        self._pending[step] = Pending(staged, nanoseconds)

    def hold_last(self, name: str, staged: Staged) -> None:
        """For a file that belongs to no step."""
        self._unpublished[name] = self._started = self._started + 1
        self.hold(name, staged, 0)

    def due_before(self, nodes: Iterable[Node]) -> list[str]:
        """The staged steps that come before these, in order. They count as published from now on."""
        found: dict[str, int] = {}
        queue = list(nodes)
        for node in queue:
            for name in (*node.needs, *node.after):
                if name in self._unpublished:
                    found[name] = self._unpublished.pop(name)
                    queue.append(self.graph.nodes[name])
        return [name for name in sorted(found, key=found.__getitem__) if name in self._pending]

    def due_at_the_end(self) -> list[str]:
        return [name for name in self._unpublished if name in self._pending]

    def publish(self, step: str) -> None:
        pending, started = self._pending[step], time.perf_counter_ns()
        pending.staged.publish()
        with self.recorder.report() as report:
            if not (report.stream and step in report.published):
                report.published.append(step)
        self._pending.pop(step).staged.close()
        rows = "its rows" if pending.staged.rows is None else f"{pending.staged.rows:,} row(s)"
        self.recorder.emit(
            EventType.DATA_STEP_WRITTEN_TO_OUTPUT,
            f"Step '{step}' wrote {rows} to {pending.staged.location}",
            step_name=step,
            time_taken_ns=pending.nanoseconds + time.perf_counter_ns() - started,
        )

    def discard(self) -> None:
        while self._pending:
            self._pending.popitem()[1].staged.close()
