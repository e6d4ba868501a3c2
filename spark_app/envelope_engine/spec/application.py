"""Envelope's `application` section."""

from typing import Annotated, Literal

from pydantic import Field

from envelope_engine.spec.model import Count, Model, Text, TextMap, key
from envelope_engine.spec.options.handlers import HandlerOptions

RuntimeName = Literal["auto", "spark", "native"]
Memory = Annotated[str, Field(pattern=r"^[0-9]+([kKmMgGtT][bB]?)?$")]


class Application(Model):
    """Settings of the whole pipeline."""

    name: Text | None = key(None, "The Spark application's name.", None)
    runtime: RuntimeName = key(None, "auto takes the native runtime only where it is proven equal to Spark.", "auto")
    threads: Count = key("pipeline.threads", "How many steps may work at once.", 20, le=1000)
    executors: int | None = key(
        "executor.instances", "Executors in a cluster. Unset, the driver works alone.", None, ge=0
    )
    initial_executors: Count | None = key("executor.initial.instances", "Start with this many, and scale.", None)
    executor_cores: Count | None = key("executor.cores", "Cores of each executor.", None)
    executor_memory: Memory | None = key("executor.memory", "Heap of each executor, such as 4g.", None)
    driver_memory: Memory | None = key("driver.memory", "Heap of the driver, such as 512m.", None)
    spark_conf: TextMap = key("spark.conf", "`spark.conf.NAME` sets Spark's property NAME.", {})
    event_handlers: list[HandlerOptions] = key("event-handlers", "Handlers of lifecycle events.", [])
