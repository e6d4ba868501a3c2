"""Starting Spark's JVM, quietly. One process has one JVM, which later runs share."""

import atexit
import os
import sys
import tempfile
from collections.abc import Mapping

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway

from envelope_engine.errors import RunError
from envelope_engine.runtime import machine

NO_JAVA = (
    "Spark needs Java 17 or 21, and none was found; install it (apt install openjdk-17-jre-headless, or "
    "brew install openjdk@17) or set JAVA_HOME"
)
# Spark's own log repeats every failure with a stack trace, and is not redacted.
QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}


def spark_context(name: str, settings: Mapping[str, str]) -> SparkContext:
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    if machine.under_spark_submit():
        SparkContext._ensure_initialized()
        conf = SparkConf().setAll([*(QUIET | dict(settings)).items()])
        context = SparkContext(conf=conf)
        atexit.register(context.stop)
        return context
    if not machine.java():
        raise RunError(NO_JAVA)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    conf = SparkConf().setAppName(name).setAll([*(_local_defaults() | QUIET | dict(settings)).items()])
    # The JVM keeps writing to this file after it is closed here.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            gateway = launch_gateway(conf, {"stdout": output, "stderr": output})
        except PySparkRuntimeError:
            output.seek(0)
            said = [line.strip() for line in output if not line.startswith(("\t", "WARNING"))]
            raise RunError(f"Spark's JVM did not start: {' '.join(said[-5:])}") from None
    return SparkContext(conf=conf, gateway=gateway)


def _local_defaults() -> dict[str, str]:
    return {
        "spark.master": "local[*]",
        "spark.ui.enabled": "false",
        "spark.driver.memory": f"{max(512, machine.memory_bytes() // 3 >> 20)}m",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    }
