"""A streaming pipeline runs its graph many times: for the steps that no stream feeds, and for each micro-batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.engine.graph.caching import RunCaching, pin_and_count_failures
from envelope_engine.engine.graph.execution import Execution
from envelope_engine.engine.graph.live_graph import Node
from envelope_engine.engine.graph.readers import count_readers
from envelope_engine.engine.graph.roles import Selection, Sinks, Treatment
from envelope_engine.engine.graph.sources import OwnSources, checked
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.model.steps import ERRORED, DataStep, TaskStep
from envelope_engine.spec.model.streams import fed_by_streams
from envelope_engine.transforms.translators.applying import NULL_MESSAGE, REASON


@dataclass(frozen=True)
class GraphPass:
    """One run of the graph within a stream. With no messages, it loads the static steps, which no stream feeds."""

    # The static steps' rows.
    tables: dict[str, DataFrame] = field(default_factory=dict)
    # The static steps that have run, each with the name that it was written under.
    done: dict[str, str] = field(default_factory=dict)
    # By step, what gives the rows of each stream's messages.
    messages: Mapping[str, Callable[[Context], DataFrame | Translated]] = field(default_factory=dict)
    # The streams that have none.
    idle: Collection[str] = ()
    # Raises unless this driver still has the right to publish.
    confirm: Callable[[], None] = lambda: None

    @property
    def is_batch(self) -> bool:
        return bool(self.messages)

    def execute(self, state: GraphState, sinks: Sinks) -> None:
        Execution(state, PassSelection(state, self), MessageSources(state, self), sinks, StreamCaching(state)).run()
        if not self.is_batch:
            self.tables.update(state.tables)
            self.done.update({n.name: n.written_name for n in state.ran if isinstance(n.step, DataStep | TaskStep)})


class PassSelection(Selection):
    def __init__(self, state: GraphState, graph_pass: GraphPass) -> None:
        self._pass, self.earlier_tables, graph = graph_pass, graph_pass.tables, state.pipeline.graph
        self._live, fed = fed_by_streams(graph), set(graph_pass.messages) - set(graph_pass.idle)
        # The steps that only empty streams feed.
        self._idle = self._live - fed - graph.following(fed)

    def treatment_of(self, node: Node) -> Treatment:
        if not self._pass.is_batch and node.written_name in self._live:
            return Treatment.POSTPONE
        if node.name in self._pass.done:
            return Treatment.REUSE
        return Treatment.TABLE_ONLY if node.written_name in self._idle else Treatment.RUN


class MessageSources:
    def __init__(self, state: GraphState, graph_pass: GraphPass) -> None:
        self._others, self._gate, self._messages = OwnSources(state), state.gate, graph_pass.messages
        self._read = {view for step in state.pipeline.spec.steps.values() for view in step.dependencies}

    def read(self, node: Node, step: DataStep, context: Context) -> DataFrame | Translated:
        if node.name not in self._messages:
            return self._others.read(node, step, context)
        self._gate.check_files(context)
        made = checked(self._messages[node.name](context), context)
        if isinstance(made, Translated) and step.input and step.input.stops_if_all_errored:
            self._refuse_unreadable(node.name, made)
        return made

    def _refuse_unreadable(self, name: str, made: Translated) -> None:
        """A wrong schema would otherwise drain the topic into nothing."""
        if not made.can_fail or made.failures == 0 or name + ERRORED in self._read:
            return
        if made.rows.where(~made.failed).isEmpty():
            for [reason] in (
                made.rows.select(*made.errored).select(REASON).where(column(REASON) != NULL_MESSAGE).take(1)
            ):
                raise RunError(
                    f"no message of this batch can be read, and its offsets have not moved: {reason}. Mend the "
                    f"translator, write {name}{ERRORED} to an output, or set allow-all-errored"
                )


class StreamCaching:
    """As in a batch run, and a static step that a streamed one reads is kept for all batches."""

    def __init__(self, state: GraphState) -> None:
        self._state, self._usual = state, RunCaching(state)
        self._live = fed_by_streams(state.pipeline.graph)
        self._read_by_streams = count_readers(state.pipeline.graph, self._live)

    def kept(self, node: Node, step: DataStep, rows: DataFrame) -> DataFrame:
        serves_every_batch = node.written_name not in self._live and self._read_by_streams[node.written_name] > 0
        if serves_every_batch and step.cache is None:
            return self._state.session.pinning.pin(rows, step.storage_level)
        return self._usual.kept(node, step, rows)

    def counting_failures(self, node: Node, made: Translated) -> tuple[DataFrame, Callable[[], int]]:
        return pin_and_count_failures(self._state, made)
