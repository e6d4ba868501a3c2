"""Finding an Iceberg table, through Iceberg's Spark connector."""

import hashlib
from typing import Any

from pyspark.sql import DataFrame

from envelope_engine.core.quoting import qualified, quoted
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.iceberg import IcebergLocation


def name_in_spark(context: Context, options: IcebergLocation) -> str:
    """Quoted. A table with no catalog gets one for the folder that it lies in."""
    context.session.load_connector("iceberg")
    if options.path is None:
        return qualified(options.table or "")
    folder = context.storage.absolute(options.path)
    catalog = f"iceberg_{hashlib.sha256(str(folder.parent).encode()).hexdigest()[:12]}"
    settings = {".type": "hadoop", ".warehouse": str(folder.parent), ".cache-enabled": "false"}
    for key, value in (settings | {"": "org.apache.iceberg.spark.SparkCatalog"}).items():
        context.spark.conf.set(f"spark.sql.catalog.{catalog}{key}", value)
    return f"{catalog}.{quoted(folder.name)}"


def load(context: Context, name: str) -> Any:
    """The table as an object of Iceberg's Java API, or None."""
    if not context.spark.catalog.tableExists(name):
        return None
    table = context.session.jvm.java_class("org.apache.iceberg.spark.Spark3Util").loadIcebergTable(
        context.session.jvm.session, name
    )
    table.refresh()
    return table


def snapshot_of(table: Any) -> int | None:
    current = table and table.currentSnapshot()
    return int(current.snapshotId()) if current else None


def read(context: Context, name: str, table: Any) -> DataFrame:
    """The current snapshot, whatever is committed later."""
    rows = context.spark.table(name)
    if (snapshot := snapshot_of(table)) is None:
        return rows.limit(0)
    if table.currentSnapshot().schemaId() != table.schema().schemaId():
        # A snapshot is read with the columns that it had, so this one is read now.
        return context.session.pinning.pin(rows)
    return context.spark.sql(f"SELECT * FROM {name} VERSION AS OF {snapshot}")
