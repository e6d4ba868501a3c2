"""Whether a pipeline keeps to what the native runtime may run, as each component and metric declares that.

Expressions have their own list in `native/sql`, and each reader in `native` says which files it takes.
"""

import re
from collections.abc import Iterator
from importlib.metadata import version

from envelope_engine.runtime import machine
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.requirements import paths_of
from envelope_engine.spec.model.steps import DataStep, Step, TaskStep
from envelope_engine.spec.model.streams import incremental_inputs
from envelope_engine.spec.options.base import Model
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import BUILT_IN, Allowed, Options, any_value
from envelope_engine.spec.options.tasks import CompactTaskOptions
from envelope_engine.spec.options.values import HDFS

PROVEN_DUCKDB_VERSION = "2.0.1"
DATA_STEP: Allowed = any_value(
    *("dependencies", "input", "deriver", "planner", "output", "print_data", "print_limit", "print_schema"),
    *("cache", "storage_level", "checks", "small", "coalesce", "partition_columns"),
) | {"partitions": {1}}  # Any other number is also that of the files.
OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
# Settings that cannot change a result, and the values that a native run has anyway.
HARMLESS_SETTINGS = re.compile(
    r"spark\.(?:(?:driver|executor)\.(?:memory|memoryOverhead|cores|maxResultSize)|default\.parallelism|serializer"
    r"|(?:memory|kryo|kryoserializer|shuffle|ui|network|rpc|dynamicAllocation)\..*|app\.name|speculation"
    r"|sql\.(?:shuffle\.partitions|adaptive\..*|autoBroadcastJoinThreshold|broadcastTimeout|files\.maxPartitionBytes))=.*"
    r"|spark\.sql\.(?:session\.timeZone=(?:Etc/)?UTC|ansi\.enabled=true|sources\.partitionOverwriteMode=(?i:static|dynamic))"
)


def off_the_list(pipeline: Pipeline) -> Iterator[str]:
    """What rules the native runtime out, as far as the specification alone tells."""
    spec = pipeline.spec
    # A local run has none, whatever it asks for.
    if spec.wants_executors and machine.under_spark_submit():
        yield "the pipeline asks for executors"
    for key, value in spec.application.spark_conf.items():
        if not HARMLESS_SETTINGS.fullmatch(f"{key}={value}"):
            yield f"application.spark.conf sets {key}"
    if spec.application.config_loader:
        yield "application.config-loader is set"
    if any(path.startswith(HDFS) for path in paths_of(pipeline)):
        yield "a path is in HDFS"
    if spec.udfs:
        yield f"the UDF {spec.udfs[0].name}"
    for index, handler in enumerate(spec.application.event_handlers):
        yield from _component(handler, f"application.event-handlers[{index}]")
    for name, step in spec.steps.items():
        yield from _step(step, f"steps.{name}")
    if (late := pipeline.graph.after_early_publish()) and incremental_inputs(spec.steps):
        yield f"steps.{min(late)} waits for an output to be published, in an incremental run"
    if version("duckdb") != PROVEN_DUCKDB_VERSION:
        yield f"duckdb {version('duckdb')} is installed, and only {PROVEN_DUCKDB_VERSION} is proven"


def _step(step: Step, path: str) -> Iterator[str]:
    if isinstance(step, DataStep):
        yield from _options(step, DATA_STEP, path)
        if step.planner and step.output and not step.planner.emits <= step.output.accepts_natively:
            yield f"{path} has the {step.planner.type} planner on {step.output.type}"
    elif isinstance(step, TaskStep):
        yield from _component(step.task, path)
        if isinstance(step.task, CompactTaskOptions) and Mutation.OVERWRITE not in step.task.table.accepts_natively:
            yield f"{path} compacts a table in {step.task.table.type}"


def _component(options: Options, path: str) -> Iterator[str]:
    entry = BUILT_IN[options.kind].get(options.type)
    if entry is None or entry.native is None:
        yield f"{path} is the {options.type} {options.kind}"
    else:
        yield from _options(options, entry.native, path)


def _options(model: Model, allowed: Allowed, path: str) -> Iterator[str]:
    for name, field in type(model).model_fields.items():
        value, at = getattr(model, name), f"{path}.{field.alias or name}"
        if name in ("type", "allow_empty") or value == field.get_default(call_default_factory=True):
            continue
        if name not in allowed:
            yield f"{at} is set"
        elif (values := allowed[name]) is not None and value not in values:
            yield f"{at} is {value!r}"
        elif isinstance(value, Options):
            yield from _component(value, at)
        elif isinstance(value, dict):
            yield from (
                why
                for key, each in value.items()
                if isinstance(each, Options)
                for why in _component(each, f"{at}.{key}")
            )
