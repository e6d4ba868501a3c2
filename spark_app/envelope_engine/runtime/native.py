"""The native runtime: Sail, a Spark Connect server inside this process. It needs no Java."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import count
from operator import and_
from pathlib import Path
from typing import Any, cast

from pysail.spark import SparkConnectServer
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.connect.session import SparkSession as ConnectSession
from pyspark.sql.types import DataType, StructField, StructType

from envelope_engine import storage
from envelope_engine.columns import column
from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime import machine, native_files, native_text, native_writers
from envelope_engine.runtime.native_regex import portable
from envelope_engine.runtime.native_sql import Table, rewrite
from envelope_engine.runtime.native_stream import Stream
from envelope_engine.runtime.native_types import DOUBLE, check_schema, comparable
from envelope_engine.runtime.session import FileOptions, FileSet, Session
from envelope_engine.storage import Location

# pyspark.sql.functions builds Spark Connect expressions while this is set.
CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
# Compressed files grow several times in memory, and a join holds one side whole.
INPUT_SHARE_OF_MEMORY = 8
KEY_BUCKETS = 256
GROUP, MAX_FILE_GROUPS = "\ue000group", 64


class NativeSession(Session):
    runtime = "native"

    def __init__(self) -> None:
        self._files_read: set[tuple[Location, str | None]] = set()
        self._tables: dict[str, Table] = {}
        self._view_numbers = count()
        # By id, holding the frame so that its id is not reused.
        self._queries: dict[int, tuple[DataFrame, Table]] = {}
        self._bytes_left = machine.memory_bytes() // INPUT_SHARE_OF_MEMORY
        self._lock = threading.Lock()
        os.environ.setdefault("RUST_LOG", "off")
        os.environ |= {
            CONNECT_MODE: "1",
            # With a bounded pool, a query that outgrows memory fails, and Spark takes over, before the kernel kills us.
            "SAIL_RUNTIME__MEMORY_POOL__TYPE": "greedy",
            "SAIL_RUNTIME__MEMORY_POOL__GREEDY__MAX_SIZE": str(machine.memory_bytes() // 2),
            "SAIL_EXECUTION__CHECKPOINT__PATH": Path(self.scratch.name).as_uri(),
        }
        if storage.s3.endpoint:
            os.environ |= {"AWS_ENDPOINT_URL": storage.s3.endpoint, "AWS_REGION": storage.s3.region or ""}
            os.environ["AWS_ALLOW_HTTP"] = str(storage.s3.endpoint.startswith("http:")).lower()
        self._server = SparkConnectServer()
        self._server.start()
        host, port = self._server.listening_address or ("", 0)
        # A proxy from the environment must never see this connection.
        os.environ["no_grpc_proxy"] = host  # noqa: SIM112
        self._connect = ConnectSession.builder.remote(f"sc://{host}:{port}").create()
        # Reattaching needs a global thread pool, which any session's finalizer joins under a lock: that can deadlock.
        self._connect.client.disable_reattachable_execute()
        self._connect.conf.set("spark.sql.session.timeZone", "UTC")
        self._connect.conf.set("spark.sql.ansi.enabled", "true")
        # Recording where each expression was built is slow.
        self._connect.conf.set("spark.python.sql.dataFrameDebugging.enabled", "false")
        self.spark = cast(SparkSession, self._connect)

    def needs_spark(self, what: str) -> None:
        raise NeedsSpark(what)

    def load_connector(self, name: str) -> None:
        raise NeedsSpark(f"the {name} connector")

    def read(self, file_format: str, files: FileSet, schema: StructType | None, options: FileOptions) -> DataFrame:
        self._count_bytes(files.paths, files.mentions if file_format == "parquet" else None)
        return native_files.read(self.spark, file_format, files, schema, options)

    def _count_bytes(self, paths: Sequence[Location], mentions: str | None = None) -> None:
        with self._lock:
            unseen = {(path, mentions) for path in paths} - self._files_read
            self._files_read |= unseen
            self._bytes_left -= sum(storage.each(lambda file: native_files.bytes_read(*file), unseen))
        if self._bytes_left < 0:
            raise NeedsSpark(f"inputs larger than 1/{INPUT_SHARE_OF_MEMORY} of this machine's memory")

    def read_parquet(self, files: Sequence[Location], schema: StructType) -> DataFrame:
        self._count_bytes(files)
        return native_files.read_table(self.spark, files, schema)

    def write_parquet(self, rows: DataFrame, folder: Location) -> None:
        check_schema(rows.schema)
        rows.write.option("compression", "snappy").parquet(f"{folder}/")

    def files_with_rows(
        self, files: Sequence[Location], schema: StructType, narrow: Callable[[DataFrame], DataFrame]
    ) -> list[Location]:
        """Sail cannot name a row's file, so each group of files is read with its number."""
        size = math.ceil(len(files) / MAX_FILE_GROUPS) or 1
        groups = [files[start : start + size] for start in range(0, len(files), size)]
        parts = [self.read_parquet(group, schema).withColumn(GROUP, F.lit(n)) for n, group in enumerate(groups)]
        found = narrow(reduce(lambda a, b: a.union(b), parts)).select(GROUP).distinct().collect() if parts else []
        return [file for [number] in found for file in groups[number]]

    def batches(self, rows: DataFrame) -> Iterator[Any]:
        check_schema(rows.schema)
        return self._stream(rows).batches([column(name) for name in rows.columns])

    def check_comparable(self, rows: DataFrame, names: Iterable[str]) -> None:
        if any(rows.schema[name].dataType == DOUBLE for name in names):
            raise NeedsSpark("matching rows by a column of doubles")

    def keyed(self, rows: DataFrame, key: Sequence[Column]) -> DataFrame:
        """Sail's windows pay for each partition, so many keys share one. Its `hash` fails on a constant column."""
        text = F.concat(*(part.cast("string") for part in key))
        return rows.withColumn(GROUP, F.crc32(text.cast("binary")) % KEY_BUCKETS)

    def neighbour(self, value: Column, step: int, key: Sequence[Column], order: Sequence[Column]) -> Column:
        window = Window.partitionBy(GROUP).orderBy(*key, *order)
        shift = F.lead if step > 0 else F.lag
        return F.when(reduce(and_, (shift(part).over(window) == part for part in key)), shift(value).over(window))

    def same_values(self, one: Column, other: Column, kind: DataType) -> Column:
        return comparable(one, kind).eqNullSafe(comparable(other, kind))

    def write(
        self, rows: DataFrame, file_format: str, folder: Location, options: FileOptions, partition_by: Sequence[str]
    ) -> int:
        return native_writers.write(self._stream(rows), file_format, folder, options)

    def text_of(self, field: StructField) -> Column:
        return native_text.as_text(field)

    def regex(self, java_pattern: str) -> str:
        return portable(java_pattern)

    def quantile(self, value: Column, fraction: float, error: float) -> Column:
        """Exact. Sail's approximation gives values between those of the data, with no bound on its error."""
        name = cast(Any, value)._expr._unparsed_identifier
        return F.expr(f"percentile_disc({fraction:.17e}) WITHIN GROUP (ORDER BY `{name}`)")

    def approximate_distinct(self, value: Column, error: float) -> Column:
        """Sail's sketch has one size, whose error is 0.8%."""
        return F.approx_count_distinct(value) if error >= 0.01 else F.count_distinct(value)

    def sql(self, query: str) -> DataFrame:
        rewritten = rewrite(query, self._tables)
        rows = self.spark.sql(rewritten.text).toDF(*(field.name for field in rewritten.schema))
        if [field.dataType for field in rows.schema] != [field.dataType for field in rewritten.schema]:
            raise NeedsSpark("a query whose types differ from Spark's")
        self._queries[id(rows)] = rows, rewritten
        return rows

    def register(self, name: str, rows: DataFrame) -> None:
        check_schema(rows.schema)
        view = f"step{next(self._view_numbers)}"
        rows.toDF(*(f"c{index}" for index in range(len(rows.columns)))).createOrReplaceTempView(view)
        self._tables[name.lower()] = Table(view, rows.schema, self._stream(rows).order)

    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame:
        pinned = rows.localCheckpoint()
        self._queries[id(pinned)] = pinned, Table("", rows.schema, self._stream(rows).order)
        return pinned

    def varies(self, rows: DataFrame) -> bool:
        return False  # Nothing that varies is on the allow-list.

    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        return uses > 1 and id(rows) in self._queries and self._queries[id(rows)][1].is_costly

    def as_text(self, rows: DataFrame, limit: int | None = None) -> Iterator[Sequence[str | None]]:
        for batch in self._stream(rows).batches([native_text.as_text(field) for field in rows.schema], limit):
            yield from zip(*(values.to_pylist() for values in batch.columns), strict=True)

    def _stream(self, rows: DataFrame) -> Stream:
        return Stream(rows, self._queries[id(rows)][1].order if id(rows) in self._queries else ())

    def explain(self, error: Exception) -> str | None:
        return " ".join(str(error).split()) if isinstance(error, PySparkException) else None

    def cancel(self) -> None:
        self._connect.interruptAll()

    def close(self) -> None:
        self._connect.stop()
        self._server.stop()
        self.scratch.cleanup()
        os.environ.pop(CONNECT_MODE, None)
