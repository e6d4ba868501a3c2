"""A Delta table's log. The runtime reads and writes the data files."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DateType, IntegralType, StringType, StructType, TimestampType

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.fs.location import Location
from envelope_engine.runtime.jvm.plans import each_of
from envelope_engine.runtime.jvm.pushdown import without_float_pushdown
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.data_files import partition_of
from envelope_engine.sdk.inputs import EPOCH
from envelope_engine.sdk.schema_cast import CHAR_TYPE

# Features that do not change what a data file means.
PLAIN_FEATURES = {"appendOnly", "invariants", "timestampNtz"}
PLAIN_PARTITIONS, PLAIN_NAME = (StringType, IntegralType, DateType, BooleanType), re.compile(r"\w+", re.ASCII)
UNESCAPED = "/!$&'()+,:;=@"


class TableVersion(ABC):
    folder: Location
    version: int
    schema: StructType
    partition_columns: list[str]
    properties: Mapping[str, str]

    @abstractmethod
    def has_published(self, writer: str, batch: int) -> bool: ...

    @abstractmethod
    def commit_notes(self) -> list[str]:
        """The `userMetadata` of the commits that the log still has, the latest first."""

    def read(self, session: Session) -> DataFrame:
        session.load_connector("delta")
        reader = session.spark.read.format("delta").option("versionAsOf", self.version)
        return without_float_pushdown(reader.load(str(self.folder)))


def version_of(session: Session, folder: Location, version: int | None = None) -> TableVersion | None:
    if not folder.needs_jvm:
        return Snapshot.of(folder, version)
    session.load_connector("delta")
    log = session.jvm.java_class("org.apache.spark.sql.delta.DeltaLog").forTable(session.jvm.session, str(folder))
    nothing = session.jvm.java_class("scala.Option").empty()
    latest = log.update(False, nothing, nothing)
    return _InHdfs(session, folder, latest, version) if latest.version() >= 0 else None


class _InHdfs(TableVersion):
    """Through Delta's Spark connector, since delta-rs does not share the JVM's login."""

    def __init__(self, session: Session, folder: Location, latest: Any, version: int | None) -> None:
        self._session = session
        as_java = session.jvm.java_class("scala.jdk.javaapi.CollectionConverters").asJava
        self.properties = dict(as_java(latest.metadata().configuration()))
        self.folder, self._latest, self.version = folder, latest, latest.version() if version is None else version
        self.schema = StructType.fromJson(json.loads(latest.schema().json()))
        columns = latest.metadata().partitionColumns()
        self.partition_columns = list(each_of(columns))

    def has_published(self, writer: str, batch: int) -> bool:
        latest = self._latest.transactions().get(app_id(writer))
        return bool(latest.isDefined() and latest.get() >= batch)

    def commit_notes(self) -> list[str]:
        history = self._session.spark.sql(f"DESCRIBE HISTORY delta.{quoted(str(self.folder))}")
        return [row.userMetadata or "" for row in history.collect()]


class Snapshot(TableVersion):
    """A table's version as delta-rs reads it."""

    def __init__(self, folder: Location, table: DeltaTable, login: Mapping[str, str]) -> None:
        self.folder, self.table, self.login = folder, table, login
        self.version = table.version()
        self.schema = StructType.fromJson(json.loads(table.schema().to_json()))
        self.partition_columns, self.properties = table.metadata().partition_columns, table.metadata().configuration

    @classmethod
    def of(cls, folder: Location, version: int | None = None) -> "Snapshot | None":
        if not (folder / "_delta_log").is_dir():
            return None
        try:
            login = folder.object_store_options()
            return cls(folder, DeltaTable(folder.object_store_address, version, login), login)
        except TableNotFoundError:
            return None
        except DeltaError as error:
            raise RunError(f"the Delta table {folder} cannot be opened: {error}") from None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the table is no more than a list of Parquet files. Any other needs Delta's own Spark connector."""
        protocol = self.table.protocol()
        features = {*(protocol.reader_features or ()), *(protocol.writer_features or ())}
        return (
            protocol.min_writer_version in (1, 2, 7)
            and features <= PLAIN_FEATURES
            and '"delta.' not in self.schema.json()
            # Padding, and lengths within a nested type.
            and not re.search(rf'{CHAR_TYPE}":"(?!varchar)', self.schema.json())
            and not any(":/" in path or path.startswith("/") for path in self.files.values())
            # delta-rs removes a file under its own spelling of the path, which must then be the log's.
            and all(quote(unquote(path), UNESCAPED) == path for path in self.files.values())
        )

    def goes_by_file(self, session: Session) -> bool:
        return self.is_plain and (
            not self.partition_columns or (session.files.has_table_partitions and self._has_plain_partitions)
        )

    @cached_property
    def _has_plain_partitions(self) -> bool:
        """Whether each file's folders say what the log does, as they do for every usual writer."""
        names = self.partition_columns
        if not all(
            isinstance(self.schema[name].dataType, PLAIN_PARTITIONS) and PLAIN_NAME.fullmatch(name) for name in names
        ):
            return False
        columns = (
            pa.chunked_array(self._actions[name]).cast("string").to_pylist()
            for name in ("path", *(f"partition.{n}" for n in names))
        )
        return all(
            partition_of(self.folder / unquote(path), names) == tuple(value or None for value in values)
            for path, *values in (zip(*columns, strict=True) if self.files else ())
        )

    @cached_property
    def files(self) -> dict[Location, str]:
        """The data files, and each one's path as the log spells it."""
        return {self.folder / unquote(path): path for [path] in sorted(self._of_each_file("path"))}

    def files_within(self, name: str, least: Any, most: Any = None, with_nulls: bool = False) -> list[Location]:
        """Without those whose bounds in the log rule out a whole number, a date or a time in this range."""
        wanted = ["path", f"min.{name}", f"max.{name}", f"null_count.{name}"]
        if "." in name or not set(wanted) <= set(self._actions.column_names):
            return list(self.files)
        kind = self.schema[name].dataType
        if isinstance(least, datetime) and kind in (TimestampType(), DateType()):
            # The log cuts a time off at its millisecond.
            micros = (least - EPOCH) // timedelta(microseconds=1)
            least = micros - 1000 if kind == TimestampType() else (least - EPOCH).days
        elif not (isinstance(least, int) and isinstance(kind, IntegralType)):
            return list(self.files)
        outside = {
            path
            for path, low, high, nulls in self._of_each_file(*wanted)
            if low is not None and high is not None
            if (high < least or (most is not None and low > most)) and not (with_nulls and nulls != 0)
        }
        return [file for file, path in self.files.items() if path not in outside]

    @property
    def sizes(self) -> dict[Location, int]:
        return {self.folder / unquote(path): size for path, size in self._of_each_file("path", "size_bytes")}

    @cached_property
    def _actions(self) -> Any:
        return self.table.get_add_actions(flatten=True)

    def _of_each_file(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Dates and times come as numbers, since Python lacks some of their years."""
        columns = (pa.chunked_array(self._actions[name]) for name in names)
        plain = (
            each.cast(f"int{each.type.bit_width}") if pa.types.is_temporal(each.type) else each for each in columns
        )
        return zip(*(each.to_pylist() for each in plain), strict=True)

    def _log(self) -> DeltaTable:
        """A run may last longer than the token with which the table was opened."""
        if (login := self.folder.object_store_options()) != self.login:
            self.table, self.login = DeltaTable(self.folder.object_store_address, self.version, login), login
        return self.table

    def has_published(self, writer: str, batch: int) -> bool:
        latest = self._log().transaction_version(app_id(writer))
        return latest is not None and latest >= batch

    def commit_notes(self) -> list[str]:
        return [commit.get("userMetadata") or "" for commit in self._log().history()]

    def read(self, session: Session) -> DataFrame:
        if not self.goes_by_file(session):
            return super().read(session)
        return session.files.read_parquet(list(self.files), self.schema, self.partition_columns)


def app_id(writer: str) -> str:
    return f"envelope-{writer}"
