"""The rules that hold only for a streaming pipeline."""

from collections.abc import Iterator

from envelope_engine.spec.model.application import Application
from envelope_engine.spec.model.run_policy import RunPolicy
from envelope_engine.spec.model.step_graph import StepGraph
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.model.streams import fed_by_streams, incremental_inputs, streams_of


def stream_problems(graph: StepGraph, application: Application, policy: RunPolicy) -> Iterator[str]:
    streams, live = streams_of(graph.steps), fed_by_streams(graph)
    if application.state and not incremental_inputs(graph.steps):
        yield "application.state.path: no input is incremental"
    if not streams:
        for key in application.written("trigger", "checkpoint"):
            yield f"application.{key}: no input is a stream"
        return
    for name in streams:
        if graph.parents[name]:
            yield f"steps.{name}.dependencies: a stream depends on no step; the steps that no stream feeds run first"
    for name in live:
        if isinstance(step := graph.steps[name], DataStep) and step.repetitions:
            yield f"steps.{name}.repetitions: a stream feeds this step, so it runs in every micro-batch already"
    if len({options.slide_millis for options in streams.values()} - {None}) > 1:
        yield "steps: the streams share their micro-batches, so their windows must have the same slide"
    if policy.concurrency == "Allow":
        yield "concurrencyPolicy: two runs cannot share a stream's checkpoint"
    if application.trigger == "continuous" and (policy.schedule or policy.after):
        yield "application.trigger: a stream that never ends takes no 'schedule' or 'after'; set it to available-now"
