"""What else is wrong with a pipeline of which some parts cannot be read, so that one pass tells of it all."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from envelope_engine.core.errors import MAX_PROBLEMS, ConfigError
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.metrics import Metric
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.step_graph import StepGraph, no_such_step, producer_of
from envelope_engine.spec.model.steps import STEP_TYPES, DataStep, Step, step_type
from envelope_engine.spec.options.base import Reading
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.validation.graph_rules import check_graph


def further_problems(trees: Tree, written_quality: Any, reading: Reading) -> Iterator[str]:
    steps, damaged = dict[str, Step](), set[str]()
    for name, tree in trees.items():
        try:
            steps[name] = STEP_TYPES[step_type(tree)].read(tree, reading)
        except (ConfigError, KeyError, AttributeError):
            damaged.add(name)
            named = tree.get("dependencies") if isinstance(tree, dict) else None
            needs = [str(each) for each in named] if isinstance(named, list) else []
            steps[name] = DataStep.model_construct(dependencies=needs, input=InputOptions.model_construct(type=""))
    can_go_on = all(isinstance(trees[name], dict) and step_type(trees[name]) == "data" for name in damaged)
    for name, step in steps.items():
        if unknown := [view for view in step.dependencies if producer_of(view, steps) is None]:
            if len(damaged) > MAX_PROBLEMS:
                return
            yield from (f"steps.{name}.dependencies: {no_such_step(view, steps)}" for view in unknown[:MAX_PROBLEMS])
            steps[name] = step.model_copy(update={"dependencies": [v for v in step.dependencies if v not in unknown]})
            damaged.add(name)
    # What follows a damaged step would be blamed for the damage.
    unsure: tuple[str, ...] = ("steps:",)
    try:
        graph = StepGraph(steps)
        unsure += tuple(f"steps.{name}{end}" for name in damaged | graph.following(damaged) for end in ".:")
        if can_go_on:
            check_graph(graph, _readable_part(written_quality, reading))
    except ConfigError as error:
        yield from (problem for problem in error.problems if not problem.startswith(unsure))


def _readable_part(written: Any, reading: Reading) -> Quality:
    """Failing the whole, its metrics up to the first that cannot be read, so that they keep their numbers."""
    with suppress(ConfigError):
        return Quality.read(written or {}, reading)
    metrics, listed = list[Metric](), written.get("metrics") if isinstance(written, dict) else None
    with suppress(ConfigError):
        for each in listed if isinstance(listed, list) else ():
            metrics.append(Metric.read(each, reading))
    return Quality.model_construct(metrics=metrics)
