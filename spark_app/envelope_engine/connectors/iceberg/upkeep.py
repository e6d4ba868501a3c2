"""Compacting an Iceberg table and expiring its snapshots, with Iceberg's own actions."""

from datetime import timedelta
from typing import Any

from envelope_engine.connectors.iceberg.publishes import outlive_snapshots
from envelope_engine.core.report import now
from envelope_engine.sdk.context import Context


def keep_up(context: Context, name: str, table: Any, retention: timedelta) -> str:
    """Only files of expired snapshots are deleted, so a writer's uncommitted ones are safe at any retention."""
    # The threads that Iceberg starts look its catalogs up in the session that they inherit.
    context.session.jvm.java_class("org.apache.spark.sql.SparkSession").setActiveSession(context.session.jvm.session)
    actions = context.session.jvm.java_class("org.apache.iceberg.spark.actions.SparkActions")
    actions = actions.get(context.session.jvm.session)
    joined = actions.rewriteDataFiles(table).option("min-input-files", "2").execute().rewrittenDataFilesCount()
    # Taken first, so that no snapshot expires whose publish came too late for the note.
    before = int((now() - retention).timestamp() * 1000)
    table.refresh()
    outlive_snapshots(context, name, table)
    actions.expireSnapshots(table).expireOlderThan(before).execute()
    return f"joined {joined:,} small file(s)"
