"""The components and options that the native runtime may run. Each entry has a parity test against Spark.

Expressions have their own list in `native/sql`, and each reader in `native` says which files it takes.
"""

from collections.abc import Iterator
from importlib.metadata import version

from envelope_engine.spec.model import Model
from envelope_engine.spec.needs import paths_of
from envelope_engine.spec.options.values import HDFS
from envelope_engine.spec.pipeline import Pipeline
from envelope_engine.spec.registry import Options
from envelope_engine.spec.steps import DataStep, Step

PROVEN_DUCKDB_VERSION = "2.0.1"
ANY = None

Allowed = dict[str, set[object] | None]
EVENT_TIME: Allowed = dict.fromkeys(("key_fields", "time_fields", "value_fields", "surrogate_key", "event_time"), ANY)
LAST_UPDATED: Allowed = dict.fromkeys(("last_updated", "last_updated_fields", "last_updated_time"), ANY)
VERSIONS: Allowed = dict.fromkeys(("effective_from", "effective_to", "current_flag", "yes", "no", "carry_forward"), ANY)

# Per component, the options that may differ from their defaults, with the values that each may take.
COMPONENTS: dict[tuple[str, str], Allowed] = {
    ("input", "filesystem"): {
        "path": ANY,
        "format": {"csv", "json", "parquet"},
        "header": ANY,
        "separator": {",", ";", "\t", "|"},
        "declared_schema": ANY,
        "infer_schema": ANY,
        "keep_empty_rows": ANY,
        **dict.fromkeys(("null_value", "skip_rows", "decimal_separator", "thousands_separator"), ANY),
    },
    ("schema", "flat"): {"names": ANY, "types": ANY},
    ("deriver", "sql"): {"literal": ANY, "file": ANY, "parameters": ANY},
    ("planner", "append"): {},
    ("planner", "overwrite"): {},
    ("planner", "upsert"): {"key_fields": ANY},
    ("planner", "delete"): {"key_fields": ANY},
    ("planner", "eventtimeupsert"): EVENT_TIME | LAST_UPDATED,
    ("planner", "history"): EVENT_TIME | LAST_UPDATED | VERSIONS,
    ("planner", "bitemporal"): EVENT_TIME | VERSIONS | dict.fromkeys(("system_from", "system_to", "system_time"), ANY),
    ("time model", "longmillis"): {},
    ("time model", "timestamp"): {},
    ("input", "delta"): {"path": ANY, "version": ANY},
    ("input", "jdbc"): dict.fromkeys(("url", "table", "query"), ANY),
    ("output", "delta"): {"path": ANY},
    ("output", "jdbc"): dict.fromkeys(("url", "username", "password", "table", "staging_schema"), ANY),
    ("output", "filesystem"): {
        "path": ANY,
        "format": {"csv", "json", "parquet"},
        "header": ANY,
        "separator": {",", ";", "\t", "|"},
    },
    ("output", "log"): {"delimiter": ANY, "level": ANY},
    ("event handler", "log"): {"log_all_events": ANY},
}
DATA_STEP: Allowed = dict.fromkeys(
    ("dependencies", "input", "deriver", "planner", "output", "print_data", "print_limit"), ANY
)
METRICS = {
    *("ROW_COUNT", "NULL_VALUES", "EMPTY_VALUES", "COMPLETENESS", "FRESHNESS", "TOP_N", "REFERENTIAL_INTEGRITY"),
    *("DISTINCT_VALUES", "APPROXIMATE_DISTINCT_VALUES", "DUPLICATE_VALUES", "COLUMN_EQ", "DAY_DISTANCE"),
    *("MIN_NUMBER", "MAX_NUMBER", "SUM_NUMBER", "AVG_NUMBER", "STD_NUMBER", "CASTED_NUMBER", "FORMATTED_NUMBER"),
    *("SUM_DECIMAL_NUMBER", "AVG_DECIMAL_NUMBER", "STD_DECIMAL_NUMBER", "CO-MOMENT", "COVARIANCE", "COVARIANCE_BESSEL"),
    *("MEDIAN_VALUE", "FIRST_QUANTILE", "THIRD_QUANTILE", "GET_QUANTILE", "GET_PERCENTILE"),
    *("NUMBER_IN_DOMAIN", "NUMBER_OUT_DOMAIN", "NUMBER_VALUES", "STRING_IN_DOMAIN", "STRING_OUT_DOMAIN"),
    *("STRING_VALUES", "MIN_STRING", "MAX_STRING", "AVG_STRING", "FORMATTED_STRING", "FORMATTED_DATE", "REGEX_VALUES"),
}


def off_the_list(pipeline: Pipeline) -> Iterator[str]:
    """What rules the native runtime out, as far as the specification alone tells."""
    spec = pipeline.spec
    if spec.wants_executors:
        yield "the pipeline asks for executors"
    if spec.application.spark_conf:
        yield f"application.spark.conf sets {next(iter(spec.application.spark_conf))}"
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
    yield from (f"the metric {metric.name}" for metric in spec.quality.metrics if metric.name not in METRICS)
    if spec.quality.postprocessing:
        yield "quality.postprocessing is set"
    if late := pipeline.graph.after_early_publish():
        yield f"steps.{min(late)} waits for an output to be published"
    if version("duckdb") != PROVEN_DUCKDB_VERSION:
        yield f"duckdb {version('duckdb')} is installed, and only {PROVEN_DUCKDB_VERSION} is proven"


def _step(step: Step, path: str) -> Iterator[str]:
    if isinstance(step, DataStep):
        yield from _options(step, DATA_STEP, path)
    else:
        yield f"{path} is a {step.type} step"


def _component(options: Options, path: str) -> Iterator[str]:
    allowed = COMPONENTS.get((options.kind, options.type))
    if allowed is None:
        yield f"{path} is the {options.type} {options.kind}"
    else:
        yield from _options(options, allowed, path)


def _options(model: Model, allowed: Allowed, path: str) -> Iterator[str]:
    for name, field in type(model).model_fields.items():
        value, at = getattr(model, name), f"{path}.{field.alias or name}"
        if name in ("type", "allow_empty") or value == field.default:
            continue
        if name not in allowed:
            yield f"{at} is set"
        elif (values := allowed[name]) is not None and value not in values:
            yield f"{at} is {value!r}"
        elif isinstance(value, Options):
            yield from _component(value, at)
