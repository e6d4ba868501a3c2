"""A Kudu table, through Kudu's Java client. `KuduRows.java` does the executors' part."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.columns import column
from envelope_engine.spec.options.stores.kudu import KuduLocation

TYPES: dict[str, T.DataType] = {
    "BOOL": T.BooleanType(),
    "INT8": T.ByteType(),
    "INT16": T.ShortType(),
    "INT32": T.IntegerType(),
    "INT64": T.LongType(),
    "FLOAT": T.FloatType(),
    "DOUBLE": T.DoubleType(),
    "STRING": T.StringType(),
    "VARCHAR": T.StringType(),
    "BINARY": T.BinaryType(),
    "DATE": T.DateType(),
    "UNIXTIME_MICROS": T.TimestampType(),
}


class Kudu:
    def __init__(self, session: Session, options: KuduLocation) -> None:
        self.session, self.masters, self.name = session, options.masters, options.table
        client = self.client
        if not client.tableExists(self.name):
            known = client.getTablesList().getTablesList()
            raise RunError(f"Kudu at {self.masters} has no table '{self.name}'{suggest(self.name, known)}")
        self._table = client.openTable(self.name)
        self.id = self._table.getTableId()
        columns = list(self._table.getSchema().getColumns())
        self.schema = T.StructType([T.StructField(c.getName(), _type_of(c), c.isNullable()) for c in columns])
        self.primary_key = [c.getName() for c in columns if c.isKey()]
        self.automatic = {c.getName() for c in columns if c.getDefaultValue() is not None or c.isAutoIncrementing()}
        # Kudu's client cuts a longer text without a word.
        self.lengths = {
            c.getName(): c.getTypeAttributes().getLength() for c in columns if c.getType().name() == "VARCHAR"
        }

    @property
    def _worker(self) -> Any:
        """Each time, because each thread has its own class loader."""
        return self.session.jvm.own_class("kudu", Path(__file__).with_name("KuduRows.java"))

    @property
    def client(self) -> Any:
        return self._worker.client(self.masters)

    def create_beside(self, name: str, schema: T.StructType, key: Sequence[str]) -> None:
        """Another table, with as many replicas as this one."""
        fields = [*(schema[each] for each in key), *(field for field in schema if field.name not in key)]
        columns = [self._column(field, field.name in key) for field in fields]
        self._worker.create(self.masters, name, columns, key[0], self._table.getNumReplicas())

    def add_columns(self, fields: Sequence[T.StructField]) -> None:
        self._worker.addColumns(self.masters, self.name, [self._column(field, is_key=False) for field in fields])

    def _column(self, field: T.StructField, is_key: bool) -> Any:
        if isinstance(kind := field.dataType, T.DecimalType):
            return self._worker.column(field.name, "DECIMAL", kind.precision, kind.scale, is_key)
        if (name := next((name for name, known in TYPES.items() if known == kind), None)) is None:
            raise RunError(f"Kudu has no type for the column '{field.name}' of type {kind.simpleString()}")
        return self._worker.column(field.name, name, 0, 0, is_key)

    def scan(self) -> DataFrame:
        """One task for each tablet."""
        tokens = [bytes(token) for token in self._worker.tokens(self.masters, self._table)]
        requests = self.session.spark.createDataFrame(pa.table({"token": pa.array(tokens, pa.binary())}))
        return self._work("SCAN", requests.repartition(max(1, len(tokens))), [], self.schema)

    def lookup(self, keys: DataFrame) -> DataFrame:
        """The rows that have one of these distinct keys."""
        return self._work("LOOKUP", keys, keys.columns, self.schema)

    def write(self, action: str, rows: DataFrame) -> DataFrame:
        """Gives the primary keys that an insert found taken."""
        key = T.StructType([self.schema[name] for name in self.primary_key])
        return self.session.pinning.pin(self._work(action, rows, rows.columns, key))

    def _work(self, action: str, rows: DataFrame, names: Sequence[str], result: T.StructType) -> DataFrame:
        def is_time(field: T.StructField) -> bool:
            return field.dataType == T.TimestampType()

        given = rows.select(*(F.unix_micros(column(f.name)) if is_time(f) else column(f.name) for f in rows.schema))
        carried = [T.StructField(f"c{n}", T.LongType() if is_time(f) else f.dataType) for n, f in enumerate(result)]
        worker = self._worker(self.masters, self.name, action, list(names))
        found = self.session.jvm.map_partitions(given, worker, T.StructType(carried))
        values = (F.timestamp_micros(f"c{n}") if is_time(f) else F.col(f"c{n}") for n, f in enumerate(result))
        return found.select(*values).toDF(*result.names)


def _type_of(described: Any) -> T.DataType:
    name = described.getType().name()
    if name == "DECIMAL":
        return T.DecimalType(described.getTypeAttributes().getPrecision(), described.getTypeAttributes().getScale())
    if name not in TYPES:
        raise RunError(f"the column '{described.getName()}' has Kudu's type {name}, which is not supported")
    return TYPES[name]
