"""Choosing and starting a runtime. Nothing here imports pyspark until a session is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from envelope_engine.core.errors import ConfigError
from envelope_engine.runtime.allow_list import OVERWRITE_MODE, off_the_list
from envelope_engine.spec.model.application import RuntimeName
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.options.values import mebibytes

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from envelope_engine.fs.storage import Storage
    from envelope_engine.runtime.session import Session

MAX_REASONS = 20


@dataclass(frozen=True)
class RuntimeChoice:
    """Which runtime an attempt gets, and why."""

    runtime: Literal["spark", "native"]
    reason: str
    # Under `auto` the native runtime is an attempt: until something is published, Spark can take over.
    may_fall_back: bool = False
    # The caller's own.
    spark: "SparkSession | None" = None


def choose(pipeline: Pipeline, asked: RuntimeName | None) -> RuntimeChoice:
    asked = asked or pipeline.spec.application.runtime
    if asked == "spark":
        return RuntimeChoice("spark", "Spark was asked for")
    obstacle = all_of(list(off_the_list(pipeline)))
    if asked == "native":
        if obstacle:
            raise not_native(obstacle)
        return RuntimeChoice("native", "the native runtime was asked for")
    if obstacle:
        return spark_because(obstacle)
    return RuntimeChoice(
        "native", "every step, query and type is on the allow-list, and the data suits this machine", True
    )


def all_of(obstacles: Sequence[str]) -> str:
    more = f"; and {len(obstacles) - MAX_REASONS:,} more" if obstacles[MAX_REASONS:] else ""
    return "; ".join(obstacles[:MAX_REASONS]) + more


def spark_because(obstacle: str) -> RuntimeChoice:
    return RuntimeChoice("spark", f"not on the native runtime's allow-list: {obstacle}")


def spark_decides(failure: str) -> RuntimeChoice:
    return RuntimeChoice("spark", f"the native runtime failed, so Spark decides: {failure}")


def not_native(obstacle: str) -> ConfigError:
    return ConfigError(f"runtime: not on the native runtime's allow-list: {obstacle}; use the runtime auto or spark")


def start(choice: RuntimeChoice, pipeline: Pipeline, storage: "Storage") -> "Session":
    if choice.runtime == "native":
        from envelope_engine.runtime.native.session import NativeSession

        memory = pipeline.spec.driver_memory
        is_dynamic = pipeline.spec.application.spark_conf.get(OVERWRITE_MODE, "").lower() == "dynamic"
        return NativeSession(storage, mebibytes(memory) << 20 if memory else None, is_dynamic)
    from envelope_engine.runtime.spark.session import start_spark

    return start_spark(pipeline, storage, choice.spark, choice.reason)
