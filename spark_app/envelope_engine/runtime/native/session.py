"""The native runtime as a session. It needs no Java, opens no port and leaves the environment alone."""

import time
from typing import NoReturn

from pyspark.sql import DataFrame, SparkSession

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.expressions import built_by
from envelope_engine.runtime.native.database import Database, QueryFailed, memory_limit
from envelope_engine.runtime.native.file_access import NativeFileAccess
from envelope_engine.runtime.native.frames import Frame, relation_of, rows_of
from envelope_engine.runtime.native.functions import FUNCTIONS
from envelope_engine.runtime.native.pinning import NativePinning
from envelope_engine.runtime.native.sql import rewrite
from envelope_engine.runtime.native.sql.tables import Relation
from envelope_engine.runtime.native.transfer import NativeTransfer
from envelope_engine.runtime.native.types import check_types
from envelope_engine.runtime.session import Session


class NativeSession(Session):
    runtime = "native"
    rows_type = Frame

    def __init__(self, storage: Storage, memory: int | None = None, overwrites_dynamically: bool = False) -> None:
        """`memory` lowers the limit, in bytes."""
        super().__init__(storage)
        self._application_id = f"native-{time.time_ns() // 10**6}"
        self._tables: dict[str, Relation] = {}
        self.database = Database(self._scratch, memory_limit(memory))
        self._held.callback(self.database.close)
        self._held.enter_context(storage.objects.reader.remembering())
        self._held.enter_context(built_by(FUNCTIONS))
        self.files, self.pinning = NativeFileAccess(self.database, overwrites_dynamically), NativePinning(self.database)
        self.transfer = NativeTransfer(self.files, self.database)

    @property
    def jvm(self) -> NoReturn:
        raise NeedsSpark("a Java library")

    @property
    def spark(self) -> SparkSession:
        raise NeedsSpark("a component that uses Spark's own session")

    @property
    def application_id(self) -> str:
        return self._application_id

    def needs_spark(self, what: str) -> None:
        raise NeedsSpark(what)

    def sql(self, query: str) -> DataFrame:
        return rows_of(self.database, rewrite(self.allowed(query), self._tables))

    def register(self, name: str, rows: DataFrame) -> None:
        check_types(rows.schema)
        self._tables[name.lower()] = relation_of(rows)

    def explain(self, error: Exception) -> str | None:
        return str(error) if isinstance(error, QueryFailed) else None

    def cancel(self) -> None:
        self.database.interrupt()
