"""What one execution of the graph has made so far."""

from dataclasses import replace

from pyspark.sql import DataFrame

from envelope_engine.core.events import EventType
from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.graph.live_graph import LiveGraph, Node
from envelope_engine.engine.graph.progress import StepProgress
from envelope_engine.quality.gate import Gate
from envelope_engine.sdk.context import Context
from envelope_engine.spec.model.foresight import foreseen_by_quality, foreseen_by_step
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.steps import CHANGES, RESULT


class GraphState:
    """An `Execution` fills it. Its sources, sinks and caching read it, and so does whoever wants the results."""

    def __init__(self, pipeline: Pipeline, context: Context, recorder: Recorder, gate: Gate) -> None:
        self.pipeline, self.recorder, self.gate, self.session = pipeline, recorder, gate, context.session
        self.graph = LiveGraph(pipeline.graph, pipeline.step_trees, pipeline.base)
        self.progress = StepProgress(recorder, self.graph.nodes)
        self.tables: dict[str, DataFrame] = {}
        self.context = replace(context, steps=self.tables)
        self.counts_rows = recorder.counts_rows or recorder.wants(EventType.DATA_STEP_DATA_GENERATED)
        # The steps that were run, and not passed over, skipped or reused.
        self.ran: list[Node] = []
        # The tables that were made from something new, and so are measured.
        self.fresh: set[str] = set()
        # Derived steps with random values or the time, which several outputs or checks may share.
        self.varying: set[str] = set()
        # The steps that are pinned because making their rows again could give others.
        self.unrepeatable: set[str] = set()
        # By step, its SQL. Rows are computed late, so a failure in one step may belong to another's query.
        self.queries: dict[str, str] = {}
        # In lower case, the tables such as `<step>_result` that anything reads.
        self.foreseen = foreseen_by_quality(pipeline.spec.quality).union(
            *map(foreseen_by_step, pipeline.spec.steps.values())
        )
        self._real_steps = {name.lower() for name in pipeline.spec.steps}

    def foreseen_of(self, node: Node) -> list[str]:
        """The suffixes of those that the step must make. A step of such a name comes first."""
        names = [name.lower() for name in (node.name, *node.earlier_names)]
        return [
            suffix
            for suffix in (RESULT, CHANGES)
            if suffix in node.step.suffixes
            and any(name + suffix in self.foreseen for name in names)
            and not any(name + suffix in self._real_steps for name in names)
        ]
