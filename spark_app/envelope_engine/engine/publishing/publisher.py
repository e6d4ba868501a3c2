"""Holds staged outputs until they may be published."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePath

from envelope_engine.core.events import EventType
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.graph import places
from envelope_engine.engine.graph.live_graph import LiveGraph, Node
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.event_handlers import Transfer
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.outputs import JointCommit, Staged
from envelope_engine.sdk.table_output import TablePlan
from envelope_engine.spec.model.steps import DataStep


@dataclass
class Pending:
    staged: Staged
    nanoseconds: int


class Publisher:
    """Keeps the staged outputs in the order of their steps, and commits them."""

    def __init__(self, graph: LiveGraph, recorder: Recorder, context: Context) -> None:
        self.graph = graph
        self.recorder = recorder
        self.context = context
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

    def staged(self, steps: Iterable[str]) -> dict[str, Staged]:
        return {step: self._pending[step].staged for step in steps}

    def check_chains(self, steps: Iterable[str]) -> None:
        """Steps that write a table which an earlier one is about to create must fit it."""
        creators: dict[PurePath, TablePlan] = {}
        for step, staged in self.staged(steps).items():
            for place in places.places_written(self.graph.nodes[step].step) if isinstance(staged, TablePlan) else ():
                assert isinstance(staged, TablePlan)
                if place in creators:
                    with blaming(step, self.context.session):
                        staged.check_after(creators[place])
                elif staged.creates_table:
                    creators[place] = staged

    def publish(self, steps: Sequence[str], done_before: Collection[str], confirm: Callable[[], None]) -> None:
        """Nothing is committed until every output is verified, and every database has taken all its changes."""
        due = self.staged(step for step in steps if step not in done_before)
        members: dict[JointCommit, list[str]] = defaultdict(list)
        for step, staged in due.items():
            with blaming(step, self.context.session):
                staged.verify()
            if staged.joint:
                members[staged.joint].append(step)
        with ExitStack() as undo:
            # In one order for all runs. A second login to a database could wait for the first, so it comes later.
            first_logins = {joint.database: joint for joint in reversed(members)}
            tried = {joint: self._try(joint, members[joint], undo) for _, joint in sorted(first_logins.items())}
            for step in steps:
                joint = due[step].joint if step in due else None
                with blaming(step, self.context.session):
                    if step not in due:
                        self._announce(step, is_repeat=True)
                    elif joint is None:
                        confirm()
                        self._apply(step)
                        self._announce(step, due[step].is_repeat)
                    elif step == members[joint][-1]:
                        transaction = tried.get(joint) or self._try(joint, members[joint], undo)
                        confirm()
                        transaction.close()
                        for member in members[joint]:
                            self._announce(member, due[member].is_repeat)

    def _try(self, joint: JointCommit, steps: Sequence[str], undo: ExitStack) -> ExitStack:
        """Closing the result commits."""
        transaction, session = undo.enter_context(ExitStack()), self.context.session
        with blaming(steps[0], session):
            transaction.enter_context(joint.transaction())
        for step, staged in sorted(self.staged(steps).items(), key=lambda item: item[1].location):
            with blaming(step, session):
                staged.reserve()
        for step in steps:
            with blaming(step, session):
                self._apply(step)
        with blaming(steps[-1], session):
            joint.check()
        return transaction

    def _apply(self, step: str) -> None:
        pending, started = self._pending[step], time.perf_counter_ns()
        pending.staged.publish()
        pending.nanoseconds += time.perf_counter_ns() - started
        # What this run has written itself is no other writer's change.
        for address in places.addresses_written(self.graph.nodes[step].step) if step in self.graph.nodes else ():
            self.context.versions.of_outputs.pop(address, None)

    def _announce(self, step: str, is_repeat: bool) -> None:
        pending = self._pending[step]
        staged = pending.staged
        with self.recorder.report() as report:
            report.published += [step] * (not report.stream or step not in report.published)
            report.already_published += [step] * (is_repeat and not report.stream)
            if (own := report.steps.get(step)) and not report.stream and (is_repeat or staged.rows is not None):
                own.rows, own.changes = (None, None) if is_repeat else (staged.rows, staged.counts)
        self._note_output(step, staged, is_repeat)
        self._pending.pop(step).staged.close()
        rows = "its rows" if staged.rows is None else f"{staged.rows:,} row(s)"
        self.recorder.emit(
            EventType.DATA_STEP_WRITTEN_TO_OUTPUT,
            f"Step '{step}' was already published to {staged.location}, by an earlier attempt"
            if is_repeat
            else f"Step '{step}' wrote {rows} to {staged.location}",
            step_name=step,
            time_taken_ns=pending.nanoseconds,
            **({"already_published": True} if is_repeat else {}),
        )

    def _note_output(self, step: str, staged: Staged, is_repeat: bool) -> None:
        own = self.graph.nodes[step].step if step in self.graph.nodes else None
        if isinstance(own, DataStep) and own.output:
            schema = staged.schema_after if isinstance(staged, TablePlan) else self.context.steps[step].schema
            rows = None if is_repeat else staged.rows
            self.recorder.outputs[step] = Transfer(own.output, schema, rows, staged.replaces == "all" and not is_repeat)

    def discard(self) -> None:
        while self._pending:
            self._pending.popitem()[1].staged.close()
