"""What a pipeline needs from the place where it runs."""

import os
import re
from pathlib import Path

from envelope_engine.spec.model.pipeline import Pipeline, PipelineSpec
from envelope_engine.spec.model.steps import DataStep, TaskStep
from envelope_engine.spec.model.stored_reads import formats_read
from envelope_engine.spec.options.base import Model
from envelope_engine.spec.options.connectors import CONNECTORS, Connector
from envelope_engine.spec.options.handlers import OutputHandlerOptions
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.registry import Options
from envelope_engine.spec.options.values import OBJECT_STORES

STORES_WORDS_IN_CONF = {"s3": ("s3",), "gcs": ("gs://", "fs.gs."), "azure": ("abfs", "fs.azure.")}
FORMATS_WITH_JARS = {"avro", "delta"}


def outputs_of(spec: PipelineSpec) -> dict[str, OutputOptions]:
    """The outputs of steps and of event handlers, by their keys."""
    steps = ((name, step) for name, step in spec.steps.items() if isinstance(step, DataStep))
    outputs = {f"steps.{name}.output": step.output for name, step in steps if step.output}
    for index, handler in enumerate(spec.application.event_handlers):
        if isinstance(handler, OutputHandlerOptions):
            outputs[f"application.event-handlers[{index}].output"] = handler.output
    return outputs


def has_unread_plugins(part: object) -> bool:
    """Whether a specification, or a part of one, has a component that its reader could not look up."""
    if isinstance(part, Options) and part.is_opaque:
        return True
    values = vars(part) if isinstance(part, Model) else part
    within = values.values() if isinstance(values, dict) else values if isinstance(values, list) else ()
    return any(has_unread_plugins(each) for each in within if isinstance(each, Model | dict | list))


def _stores(spec: PipelineSpec) -> list[Options]:
    inputs = [step.input for step in spec.steps.values() if isinstance(step, DataStep) and step.input]
    tasks = [step.task for step in spec.steps.values() if isinstance(step, TaskStep)]
    return [*inputs, *tasks, *outputs_of(spec).values()]


def paths_of(pipeline: Pipeline) -> list[str]:
    return [*(path for store in _stores(pipeline.spec) for path in store.files().values()), *pipeline.folders.values()]


def connectors_of(pipeline: Pipeline) -> set[str]:
    """A catalog may put a table anywhere, and a loop may fill in a path's start."""
    application = pipeline.spec.application
    settings = " ".join(f"{key} {value}" for key, value in application.spark_conf.items())
    folders = list(filter(None, map(os.getenv, ("SPARK_CONF_DIR", "HADOOP_CONF_DIR"))))

    def is_configured(connector: Connector) -> bool:
        has_file = connector.conf_file and any(Path(folder, connector.conf_file).exists() for folder in folders)
        is_named = any(word in settings for word in connector.words_in_conf)
        return bool((has_file or is_named) and (not connector.switch or getattr(application, connector.switch)))

    found = {name for store in _stores(pipeline.spec) for name in store.connectors()}
    queries = filter(None, map(pipeline.graph.query_of, pipeline.spec.steps))
    found |= {name for query in queries for name in formats_read(query)} & FORMATS_WITH_JARS
    found |= {name for name, connector in CONNECTORS.items() if is_configured(connector)}
    found |= {other for name in found & CONNECTORS.keys() for other in CONNECTORS[name].also_needs}
    paths = paths_of(pipeline)
    found |= {name for name, start in OBJECT_STORES.items() if any(path.startswith((start, "${")) for path in paths)}
    has_rest_catalog = bool(re.search(r"(?i)\.type rest\b|\.RESTCatalog\b", settings))
    named = (name for name, words in STORES_WORDS_IN_CONF.items() if any(word in settings for word in words))
    return found | set(OBJECT_STORES if has_rest_catalog else named)
