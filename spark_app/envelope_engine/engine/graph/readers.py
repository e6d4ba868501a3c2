"""Estimating how often a step's rows are read, which decides whether they are worth keeping."""

import re
from collections import Counter
from collections.abc import Collection

from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep, LoopStep, Step
from envelope_engine.spec.options.derivers import SqlDeriverOptions
from envelope_engine.spec.options.planners import Mutation

TABLE_MENTION = re.compile(r"(?:\bfrom|\bjoin|,)\s*`?(\w+)(?![\w.])", re.IGNORECASE)


def count_readers(graph: StepGraph, among: Collection[str] | None = None) -> Counter[str]:
    """Roughly how often other steps read each step. A query may read any earlier step, and a loop reads many times."""
    looped = {name for body in graph.loops().values() for name in body}
    by_lower = {name.lower(): name for name in graph.steps}
    readers = Counter[str]()
    for name in graph.steps if among is None else among:
        step = graph.steps[name]
        read = Counter(() if isinstance(step, LoopStep) else graph.parents[name]) | Counter(step.steps_named().values())
        if isinstance(step, DataStep) and isinstance(step.deriver, SqlDeriverOptions):
            mentions = (word.lower() for word in TABLE_MENTION.findall(step.deriver.literal or ""))
            read |= Counter(by_lower[word] for word in mentions if word in by_lower)
        for source, times in read.items():
            readers[source] += times * (3 if name in looped and source not in looped else 1)
    return readers


def reads_to_write(step: Step) -> int:
    """A planner that goes by key checks the keys, looks them up, and then plans."""
    if not (isinstance(step, DataStep) and step.planner):
        return 0
    return 1 if step.planner.emits <= {Mutation.INSERT, Mutation.OVERWRITE} else 3
