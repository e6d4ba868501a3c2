"""A streaming pipeline runs its graph many times: for the steps that no stream feeds, and for each micro-batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated
from envelope_engine.events.recorder import Recorder
from envelope_engine.graph import shaping
from envelope_engine.graph.execution import Execution
from envelope_engine.graph.live_graph import Node
from envelope_engine.graph.scheduler import Job
from envelope_engine.quality.gate import Gate
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.steps import ERRORED, DataStep, TaskStep
from envelope_engine.spec.streams import fed_by_streams


@dataclass(frozen=True)
class Pass:
    # The rows of the steps that no stream feeds. A pass with no messages adds to both.
    tables: dict[str, DataFrame] = field(default_factory=dict)
    # Those steps, each with the name that it was written under.
    done: dict[str, str] = field(default_factory=dict)
    # By step, what gives the rows of each stream's messages.
    messages: Mapping[str, Callable[[Context], DataFrame | Translated]] = field(default_factory=dict)
    # The streams that have none.
    idle: Collection[str] = ()
    # Raises unless this driver still has the right to publish.
    confirm: Callable[[], None] = lambda: None


class PassExecution(Execution):
    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, gate: Gate, one: Pass) -> None:
        super().__init__(pipeline, context, recorder, gate)
        self.one, self.is_batch = one, bool(one.messages)
        self._live = fed_by_streams(pipeline.graph)
        fed = set(one.messages) - set(one.idle)
        # The steps that only empty streams feed.
        self._idle = self._live - fed - pipeline.graph.following(fed)
        self._read_by_streams = shaping.count_readers(pipeline.graph, self._live)

    def stage_reports(self) -> None:
        if self.is_batch:
            super().stage_reports()

    def waits_for_publishing(self, node: Node) -> bool:
        return node.name not in self.one.done and super().waits_for_publishing(node)

    def start(self, node: Node, submit: Callable[[Job], None]) -> None:
        if not self.is_batch and node.written_name in self._live:
            self.progress.wait(self.graph.skip([node.name]))
        elif node.name in self.one.done:
            views = (view for view in (node.name, node.name + ERRORED) if view in self.one.tables)
            self.tables |= {view: self.one.tables[view] for view in views}
            self.progress.expect(node.name)
            self.progress.done(node.name)
            self.graph.finish(node.name)
        else:
            if not self.is_batch and isinstance(node.step, DataStep | TaskStep):
                self.one.done[node.name] = node.written_name
            super().start(node, submit)

    def _prepare(self) -> None:
        if not self.is_batch:
            super()._prepare()

    def _is_idle(self, node: Node) -> bool:
        return node.written_name in self._idle

    def _confirm(self) -> None:
        self.one.confirm()

    def _source(self, step: DataStep, context: Context) -> object:
        if context.step not in self.one.messages:
            return super()._source(step, context)
        self.gate.check_files(context)
        return self.one.messages[context.step](context)

    def _counts_in_passing(self, node: Node) -> bool:
        return False

    def _should_pin(self, node: Node, step: DataStep, rows: DataFrame) -> bool:
        serves_every_batch = node.written_name not in self._live and self._read_by_streams[node.written_name] > 0
        return (serves_every_batch and step.cache is None) or super()._should_pin(node, step, rows)

    def _register(self, name: str, rows: DataFrame) -> None:
        super()._register(name, rows)
        if not self.is_batch:
            self.one.tables[name] = rows
