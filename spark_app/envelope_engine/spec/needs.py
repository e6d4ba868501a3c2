"""What a pipeline needs from the place where it runs."""

import os
from pathlib import Path

from envelope_engine.spec.options.handlers import OutputHandlerOptions
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.values import S3
from envelope_engine.spec.pipeline import Pipeline, PipelineSpec
from envelope_engine.spec.registry import Options
from envelope_engine.spec.steps import DataStep


def outputs_of(spec: PipelineSpec) -> dict[str, OutputOptions]:
    """By key."""
    steps = ((name, step) for name, step in spec.steps.items() if isinstance(step, DataStep))
    outputs = {f"steps.{name}.output": step.output for name, step in steps if step.output}
    for index, handler in enumerate(spec.application.event_handlers):
        if isinstance(handler, OutputHandlerOptions):
            outputs[f"application.event-handlers[{index}].output"] = handler.output
    return outputs


def _stores(spec: PipelineSpec) -> list[Options]:
    inputs = [step.input for step in spec.steps.values() if isinstance(step, DataStep) and step.input]
    return [*inputs, *outputs_of(spec).values()]


def paths_of(pipeline: Pipeline) -> list[str]:
    return [*(path for store in _stores(pipeline.spec) for path in store.files().values()), *pipeline.folders.values()]


def connectors_of(pipeline: Pipeline) -> set[str]:
    """A catalog or a metastore may put a table anywhere, and a loop may fill in a path's start."""
    stores = _stores(pipeline.spec)
    paths = paths_of(pipeline)
    settings = " ".join(f"{key} {value}" for key, value in pipeline.spec.application.spark_conf.items())
    connectors = {name for store in stores for name in store.connectors()}
    if any(path.startswith((S3, "${")) for path in paths) or "s3" in settings or uses_hive(pipeline):
        connectors.add("s3")
    return connectors | {
        name for name in ("delta", "iceberg") if f"{name}.spark" in settings or f"sql.{name}" in settings
    }


def names_a_metastore(spec: PipelineSpec) -> bool:
    return any("hive.metastore" in key or "javax.jdo" in key for key in spec.application.spark_conf)


def uses_hive(pipeline: Pipeline) -> bool:
    spec = pipeline.spec
    if any(store.type == "hive" for store in _stores(spec)):
        return True
    folders = filter(None, map(os.getenv, ("SPARK_CONF_DIR", "HADOOP_CONF_DIR")))
    is_configured = names_a_metastore(spec) or any(Path(folder, "hive-site.xml").exists() for folder in folders)
    return spec.application.hive_enabled and is_configured
