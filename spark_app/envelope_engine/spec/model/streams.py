"""The inputs that keep their progress: streams, and incremental ones."""

from collections.abc import Mapping

from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep, Step
from envelope_engine.spec.options.inputs import InputOptions

DEFAULT_CHECKPOINTS = ".envelope/checkpoints"
DEFAULT_STATES = ".envelope/state"


def streams_of(steps: Mapping[str, Step]) -> dict[str, InputOptions]:
    inputs = ((name, step.input) for name, step in steps.items() if isinstance(step, DataStep))
    return {name: options for name, options in inputs if options and options.is_stream}


def fed_by_streams(graph: StepGraph) -> set[str]:
    streams = streams_of(graph.steps)
    return {*streams, *graph.following(streams)}


def incremental_inputs(steps: Mapping[str, Step]) -> list[str]:
    return [name for name, step in steps.items() if isinstance(step, DataStep) and step.input and step.input.increments]
