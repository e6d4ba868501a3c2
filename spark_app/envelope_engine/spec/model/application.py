"""Envelope's `application` section."""

from typing import Literal

from envelope_engine.spec.options.base import Count, Model, Number, Text, TextMap, key
from envelope_engine.spec.options.handlers import HandlerOptions
from envelope_engine.spec.options.reloading import ConfigLoaderOptions
from envelope_engine.spec.options.values import AnyPath, Duration, Memory, RemotePath

RuntimeName = Literal["auto", "spark", "native"]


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
    driver_memory: Memory | None = key(
        "driver.memory", "Heap of the driver, such as 512m. It also limits the native runtime.", None
    )
    spark_conf: TextMap = key("spark.conf", "`spark.conf.NAME` sets Spark's property NAME.", {})
    event_handlers: list[HandlerOptions] = key("event-handlers", "Handlers of lifecycle events.", [])
    batch_milliseconds: Count = key("batch.milliseconds", "How often a stream starts a micro-batch.", 1000)
    trigger: Literal["continuous", "available-now"] = key(
        None, "A stream runs on, or takes what is there and ends.", "continuous"
    )
    checkpoint: AnyPath | None = key("checkpoint.path", "A stream's progress. Unset, in .envelope/checkpoints.", None)
    state: AnyPath | None = key("state.path", "The cursors of incremental inputs. Unset, in .envelope/state.", None)
    config_loader: ConfigLoaderOptions | None = key(
        "config-loader", "Gives keys at the start, and before each micro-batch.", None
    )
    base: RemotePath | None = key(
        "paths.base", "Where paths with no scheme start, such as hdfs:///user/etl. Unset, they are local.", None
    )
    hive_enabled: bool = key("hive.enabled", "Let SQL read the metastore, if one is configured.", True)
    check_interval: Duration = key("security.check-interval", "Has no effect: Spark renews tokens.", "60s")
    renew_factor: Number = key("security.renew-factor", "Has no effect: Spark renews tokens.", 0.8, gt=0, le=1)
