"""Envelope's `application` section."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from envelope_engine.spec.model import Count, Model, Number, Text, TextMap, key
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.values import Duration, Memory

RuntimeName = Literal["auto", "spark", "native"]


class Application(Model):
    """Settings of the whole pipeline."""

    refused: ClassVar[Mapping[str, str]] = {
        "config-loader": "config loaders serve streaming pipelines, which are not supported yet; use an include"
    }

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
    batch_milliseconds: Count = key("batch.milliseconds", "Has no effect on a batch pipeline.", 1000)
    hive_enabled: bool = key("hive.enabled", "Let SQL read the metastore, if one is configured.", True)
    check_interval: Duration = key("security.check-interval", "Has no effect: no component uses tokens.", "60s")
    renew_factor: Number = key("security.renew-factor", "Has no effect: no component uses tokens.", 0.8, gt=0, le=1)
