"""Starting Spark's JVM, quietly. One process has one JVM, which later runs share."""

import atexit
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import javaproperties
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from envelope_engine.core.errors import RunError
from envelope_engine.runtime import machine
from envelope_engine.runtime.jvm import jars
from envelope_engine.runtime.jvm.setup import SparkSetup
from envelope_engine.runtime.spark.class_archive import ClassArchive
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.model.pods import KEYTAB
from envelope_engine.spec.model.requirements import paths_of
from envelope_engine.spec.options.values import HDFS

NO_JAVA = (
    "Spark needs Java 17 or 21, and none was found; install it (apt install openjdk-17-jre-headless, or "
    "brew install openjdk@17) or set JAVA_HOME"
)
# Spark's own log repeats every failure with a stack trace, and is not redacted.
QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
JAVA_OPTIONS = ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions")
SUBMIT_ARGUMENTS = "PYSPARK_SUBMIT_ARGS"
MAX_INITIAL_HEAP = 3 << 30
# The connector jars that the JVM started with.
class_path: list[Path] = []
# Any other context is a caller's, whose settings and jobs are not ours to touch.
started: list[SparkContext] = []
SECONDS_TO_END = 30
_is_in_a_hurry = threading.Event()


def require_java(why_spark: str) -> None:
    if not (machine.java() or machine.under_spark_submit()):
        raise RunError(f"{NO_JAVA}. Why Spark: {why_spark}")


def spark_context(name: str, settings: Mapping[str, str]) -> SparkContext:
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    if machine.under_spark_submit():
        SparkContext._ensure_initialized()
        conf = SparkConf().setAll([*(QUIET | dict(settings)).items()])
        context = SparkContext(conf=conf)
        atexit.register(context.stop)
        started.append(context)
        return context
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    private = tempfile.TemporaryDirectory(prefix="envelope-", ignore_cleanup_errors=True)
    atexit.register(private.cleanup)
    # Spark's own folders for pinned and shuffled rows are open to every user.
    defaults = _local_defaults() | {"spark.local.dir": private.name}
    conf = SparkConf().setAppName(name).setAll([*(defaults | QUIET | dict(settings)).items()])
    # Catalogs and filesystems are looked up on threads that see no jar added later.
    class_path.extend(jars.cached())
    entries = [settings.get("spark.driver.extraClassPath"), *map(str, class_path)]
    conf.set("spark.driver.extraClassPath", os.pathsep.join(filter(None, entries)))
    # An archive serves one class path only, and a JVM that is given another's starts slower than with none.
    own = os.pathsep.join(filter(None, [entries[0], os.environ.get("SPARK_CONF_DIR")])).split(os.pathsep)
    searched = [*map(Path, filter(None, own)), jars.SPARK_JARS, *class_path]
    archive = ClassArchive(machine.cache_folder() / "classes", machine.java() or "java", searched)
    # Kerberos' own tools read this variable, and Java does not.
    realms = [f"-Djava.security.krb5.conf={path}"] if (path := os.environ.get("KRB5_CONFIG")) else []
    # JDBC drivers take a time with no zone to be in the JVM's, which in a pod is UTC.
    options = map(shlex.quote, [*archive.options(), *realms, "-Duser.timezone=UTC"])
    conf.set(
        "spark.driver.defaultJavaOptions", " ".join([*options, settings.get("spark.driver.defaultJavaOptions", "")])
    )
    # The JVM keeps writing to this file after it is closed here.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            with _submitting(conf, Path(private.name)):
                gateway = launch_gateway(None, {"stdout": output, "stderr": output})
        except PySparkRuntimeError:
            output.seek(0)
            said = [line.strip() for line in output if not line.startswith(("\t", "WARNING"))]
            raise RunError(f"Spark's JVM did not start: {' '.join(said[-5:])}") from None
    atexit.register(_end, gateway.proc, archive, gateway.jvm.System.getProperty("java.class.path"))
    started.append(SparkContext(conf=conf, gateway=gateway))
    return started[-1]


def skip_class_archive() -> None:
    """After Ctrl-C or a failure, nobody wants to wait for one."""
    _is_in_a_hurry.set()


def _end(jvm: "subprocess.Popen[bytes]", archive: ClassArchive, java_class_path: str) -> None:
    """Waits for the JVM, which stops Spark and its Python workers once its standard input is closed."""
    # This server would print a traceback when the JVM hangs up.
    servers: list[Any] = [context._accumulatorServer for context in started]
    for server in filter(None, servers):
        server.handle_error = lambda *_: None
    with suppress(KeyboardInterrupt):
        try:
            with suppress(subprocess.TimeoutExpired):
                jvm.communicate(timeout=SECONDS_TO_END)
        finally:
            jvm.kill()
            jvm.wait()
        archive.update(java_class_path, may_build=not _is_in_a_hurry.is_set())


@contextmanager
def _submitting(conf: SparkConf, private: Path) -> Iterator[None]:
    """Through files, since any user can read a process's arguments."""
    settings = dict(conf.getAll())
    for key in JAVA_OPTIONS:
        escaped = (option.replace("\\", "\\\\").replace('"', '\\"') for option in shlex.split(settings.get(key, "")))
        (private / key).write_text("".join(f'"{option}"\n' for option in escaped))
        settings[key] = shlex.quote(f"@{private / key}")
    (file := private / "spark.properties").write_text(javaproperties.dumps(settings))
    before = os.environ.get(SUBMIT_ARGUMENTS)
    own = shlex.join(["--load-spark-defaults", "--properties-file", str(file)])
    os.environ[SUBMIT_ARGUMENTS] = f"{own} {before or 'pyspark-shell'}"
    try:
        yield
    finally:
        os.environ.pop(SUBMIT_ARGUMENTS)
        os.environ.update({SUBMIT_ARGUMENTS: before} if before else {})
        file.unlink()


def new_session(context: SparkContext, spark_conf: Mapping[str, str], setups: Iterable[SparkSetup]) -> SparkSession:
    """A session with views and settings of its own."""
    java: Any = context._jvm
    builder = java.org.apache.spark.sql.classic.SparkSession.builder()
    for key, value in spark_conf.items():
        builder.config(key, value)
    for setup in setups:
        setup.build(builder, context)
    return SparkSession(context, builder.create())


def forget(spark: SparkSession) -> None:
    """The first session of a process becomes the one that `getOrCreate` gives, with all its settings."""
    java: Any = spark._jvm
    sessions = java.org.apache.spark.sql.classic.SparkSession
    for current, clear in (
        (sessions.getDefaultSession(), sessions.clearDefaultSession),
        (sessions.getActiveSession(), sessions.clearActiveSession),
    ):
        if current.contains(spark._jsparkSession):
            clear()
    if SparkSession._instantiatedSession is spark:
        SparkSession._instantiatedSession = SparkSession._activeSession = None


def kerberos_settings(pipeline: Pipeline) -> dict[str, str]:
    """Spark gets tokens for its executors only from the default filesystem, and from those that are named."""
    named = sorted({"/".join(path.split("/")[:3]) for path in paths_of(pipeline) if re.match(rf"{HDFS}[^/$]+/", path)})
    settings = {"spark.kerberos.access.hadoopFileSystems": ",".join(named)} if named else {}
    # On a laptop the same manifest has no keytab, and the login is that of kinit.
    if (login := pipeline.spec.spark.kerberos) and Path(KEYTAB).exists():
        settings |= {"spark.kerberos.principal": login.principal, "spark.kerberos.keytab": KEYTAB}
    return settings


def local_sql_settings(context: SparkContext) -> dict[str, str]:
    java: Any = context._jvm
    heap_a_task = java.Runtime.getRuntime().maxMemory() // context.defaultParallelism
    return {
        "spark.sql.shuffle.partitions": str(4 * context.defaultParallelism),
        # A hash join is faster than sorting both sides, but cannot spill, and shuffled rows are compressed.
        "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": str(heap_a_task // 32),
    }


def _local_defaults() -> dict[str, str]:
    return {
        "spark.master": f"local[{machine.requested_cores() or '*'}]",
        "spark.ui.enabled": "false",
        "spark.driver.memory": f"{max(512, machine.memory_bytes() // 3 >> 20)}m",
        "spark.driver.extraJavaOptions": " ".join(f"-XX:{option}" for option in _tuning()),
    }


def _tuning() -> list[str]:
    memory = machine.memory_bytes()
    return [
        "+UseParallelGC",
        *([f"ActiveProcessorCount={cores}"] if (cores := machine.requested_cores()) else []),
        # With less room for classes and rows, a run stops for several full collections. A percentage, unlike -Xms,
        # yields to a smaller heap.
        "MetaspaceSize=256m",
        f"InitialRAMPercentage={100 * min(memory / 6, MAX_INITIAL_HEAP) / memory:.2f}",
        # Rows that outlive a collection are pinned ones, so copying them again is wasted.
        "MaxTenuringThreshold=1",
        # Optimising Spark's planner would take cores from the rows, whose code is hot enough for these.
        "Tier4InvocationThreshold=30000",
        "Tier4MinInvocationThreshold=4000",
        "Tier4CompileThreshold=60000",
        *(["+UseTransparentHugePages"] if sys.platform == "linux" else []),
    ]
