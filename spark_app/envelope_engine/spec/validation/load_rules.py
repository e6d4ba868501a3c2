"""Rules for snapshots, incremental inputs and steps' results. Each yields `key: cause` for what it finds."""

from collections import defaultdict
from collections.abc import Iterator

from envelope_engine.spec.model.foresight import foreseen_by_quality, foreseen_by_step
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import CHANGES, RESULT, DataStep
from envelope_engine.spec.model.streams import incremental_inputs, streams_of


def load_problems(graph: StepGraph, quality: Quality) -> Iterator[str]:
    streams, incremental = streams_of(graph.steps), incremental_inputs(graph.steps)
    for name in incremental if streams else ():
        yield f"steps.{name}.input.incremental: the pipeline is a stream, whose checkpoint keeps its progress"
    for source in [*streams, *incremental]:
        for name in sorted(graph.fed_by(source)):
            step = graph.steps[name]
            if isinstance(step, DataStep) and step.planner and step.planner.takes_snapshots:
                yield f"steps.{name}.planner: 'delete.missing' needs all rows, and '{source}' gives only new rows"
    yield from _results(graph, quality)


def _results(graph: StepGraph, quality: Quality) -> Iterator[str]:
    """A second writer would make the step plan again, after its result had been judged."""
    read = foreseen_by_quality(quality).union(*map(foreseen_by_step, graph.steps.values()))
    read -= {name.lower() for name in graph.steps}
    looped = {name for body in graph.loops().values() for name in body} if read else set()
    writers: dict[str, list[str]] = defaultdict(list)
    for name, step in graph.steps.items() if read else ():
        for address in step.output.addresses() if isinstance(step, DataStep) and step.output else ():
            writers[address] += [name] * (2 if name in looped and "${" not in address else 1)
    for names in (names for names in writers.values() if len(names) > 1):
        for name in dict.fromkeys(names):
            for view in sorted(read & {name.lower() + RESULT, name.lower() + CHANGES}):
                yield f"steps.{name}: '{view}' is read, so no other step or iteration may write that table"
