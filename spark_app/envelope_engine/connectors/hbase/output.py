"""The `hbase` output, in Envelope's default layout. `HBaseRows.java` does the executors' part."""

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import suggest
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.hbase import HBaseOutputOptions
from envelope_engine.transforms.schemas.flat import TYPES

# HBase's own would try for twenty minutes before it names a server that is down.
IMPATIENT = {"hbase.client.retries.number": "7", "zookeeper.recovery.retry": "1"}


class HBaseOutput(TableOutput[HBaseOutputOptions]):
    def open(self, context: Context) -> Table:
        return HBaseTable(context, self.options)


class HBaseTable(Table):
    is_atomic = False
    drops_other_columns = True

    def __init__(self, context: Context, options: HBaseOutputOptions) -> None:
        self.session, self.options, self.location = context.session, options, f"the HBase table {options.table}"
        self.primary_key = options.row_key
        self.cells = {each.name: each.family for each in options.columns.values() if each.name not in options.row_key}
        fields = (T.StructField(c.name, TYPES[c.type], c.name in self.cells) for c in options.columns.values())
        self.schema = T.StructType(list(fields))
        self._settings = (
            IMPATIENT | ({"hbase.zookeeper.quorum": options.quorum} if options.quorum else {}) | options.conf
        )
        if (families := self._worker.families(self._settings, options.table)) is None:
            raise RunError(f"HBase has no table '{options.table}'")
        for family in sorted(set(self.cells.values()) - set(families)):
            raise RunError(f"{self.location} has no column family '{family}'{suggest(family, families)}")
        self._changes: list[Change] = []

    @property
    def _worker(self) -> Any:
        return self.session.jvm.own_class("hbase", Path(__file__).with_name("HBaseRows.java"))

    def matching(self, keys: DataFrame) -> DataFrame:
        raise RunError("rows cannot be read from HBase; keep offsets in Kafka, or in zookeeper, kudu or jdbc")

    def stage(self, changes: Sequence[Change]) -> None:
        self.rows, separator = 0, self.options.separator
        for change in changes:
            if set(change.key) != set(self.primary_key):
                raise RunError(
                    f"HBase finds rows by its row key, so 'fields.key' must be {', '.join(self.primary_key)}"
                )
            texts = [name for name in self.primary_key[:-1] if change.rows.schema[name].dataType == T.StringType()]
            nulls = [column(name).isNull() for name in self.cells if name in change.rows.columns]
            faults = {
                f"a part of the row key holds the separator '{separator}'; set mapping.rowkey.separator": reduce(
                    or_, (column(name).contains(separator) for name in texts if separator), F.lit(False)
                ),
                "a row has nothing but its key, and HBase cannot hold such a row": reduce(
                    and_, nulls, F.lit(change.mutation is Mutation.UPSERT)
                ),
            }
            counts = [F.count_if(fault).alias(f"f{n}") for n, fault in enumerate(faults.values())]
            rows, found = self.session.pinning.pin_and_measure(change.rows, [F.count(F.lit(1)).alias("rows"), *counts])
            for cause in (cause for n, cause in enumerate(faults) if found.get(f"f{n}")):
                raise RunError(cause)
            self._changes.append(Change(change.mutation, rows, change.key))
            self.rows += found.get("rows", 0)

    def publish(self) -> None:
        options = self.options
        for change in self._changes:
            deletes = change.mutation is Mutation.DELETE
            cells = [name for name in self.cells if deletes or name in change.rows.columns]
            worker = self._worker(
                *(self._settings, options.table, len(self.primary_key), options.separator),
                *([self.cells[name] for name in cells], cells, options.batch_size, deletes),
            )
            rows = change.rows.select(*map(column, [*self.primary_key, *([] if deletes else cells)]))
            self.session.jvm.map_partitions(
                rows, worker, T.StructType([T.StructField("none", T.IntegerType())])
            ).collect()

    def close(self) -> None:
        self._changes = []
