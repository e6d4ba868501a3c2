"""What a store may do in Spark's JVM."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from envelope_engine.core.quoting import quoted
from envelope_engine.runtime.jvm import jars, java_sources
from envelope_engine.runtime.jvm.plans import plan_of, rows_of
from envelope_engine.runtime.jvm.pushdown import query_without_float_pushdown, settings_for_command


class Jvm:
    """One Spark session from its Java side: classes, jars, settings, and rows of other sessions."""

    _compiling = threading.Lock()

    def __init__(self, spark: SparkSession, settings: Mapping[str, str], on_class_path: Collection[Path]) -> None:
        self.spark, self._settings, self._on_class_path = spark, settings, on_class_path
        self._commanding = threading.Lock()
        self._steps: set[str] = set()
        for key, value in settings.items():
            spark.conf.set(key, value)

    @property
    def session(self) -> Any:
        return self.spark._jsparkSession

    def java_class(self, name: str) -> Any:
        return getattr(self.spark._jvm, name)

    def load_connector(self, name: str) -> None:
        for path in jars.provide([name]):
            if path not in self._on_class_path:
                self._add_jar(path)

    def load_users_jar(self, name: str) -> None:
        """Spark's own threads need it too, to read an exception of its that a task has thrown."""
        self._add_jar(path := jars.named_by_user(name))
        java_sources.offer_to_all_threads(path, "java.lang.Object", self.spark._jvm)

    def _add_jar(self, path: Path) -> None:
        """Repeating it is not idle: it also sets the class loader of the calling thread."""
        self.session.sessionState().resourceLoader().addJar(str(path))

    def own_class(self, connector: str | None, source: Path) -> Any:
        """A class of ours, compiled against that connector's jars. Executors can load it too."""
        if connector:
            self.load_connector(connector)
        with self._compiling:
            jar = java_sources.jar_of(source, self.spark._jvm)
        self._add_jar(jar)
        return self.java_class(f"envelope.{source.stem}")

    def map_partitions(self, rows: DataFrame, function: Any, result: StructType) -> DataFrame:
        """`function` is a MapPartitionsFunction from rows to rows."""
        encoder = self.java_class("org.apache.spark.sql.Encoders").row(self.session.parseDataType(result.json()))
        return DataFrame(rows._jdf.mapPartitions(function, encoder), self.spark)

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Settings hold for the whole session, so change them only while publishing, when no other step runs."""
        before = {key: self.spark.conf.get(key, None) for key in values}
        for key, value in values.items():
            self.spark.conf.set(key, value)
        try:
            yield
        finally:
            for key, old in before.items():
                self.spark.conf.unset(key) if old is None else self.spark.conf.set(key, old)

    def register(self, step: str, rows: DataFrame) -> None:
        rows.createOrReplaceTempView(quoted(step))
        self._steps.add(step.lower())

    def sql(self, query: str) -> DataFrame:
        from envelope_engine.spec.formats.queries import only_reads  # The parser is slow to import.

        if only_reads(query):
            return query_without_float_pushdown(self.spark.sql(query), self._steps)
        # These settings change no other step's rows. The lock keeps one command from restoring another's.
        with self._commanding, self.settings(settings_for_command(self.spark, query, self._steps)):
            return query_without_float_pushdown(self.spark.sql(query), self._steps)

    def sql_without_steps(self, query: str) -> DataFrame:
        """A query on the catalog's tables, which no step's name hides."""
        apart = SparkSession(self.spark.sparkContext, self.session.newSession())
        return self.adopt(Jvm(apart, self._settings, self._on_class_path).sql(query))

    def adopt(self, rows: DataFrame) -> DataFrame:
        """Rows of another session, such as a micro-batch, in this one."""
        return rows_of(self.spark, plan_of(rows))
