"""Compacting and vacuuming a Delta table while others write it."""

from contextlib import closing
from datetime import timedelta

from envelope_engine.connectors.delta.by_file import DeltaFiles
from envelope_engine.connectors.delta.snapshots import Snapshot
from envelope_engine.connectors.delta.table import WORK, DeltaTableBase
from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.sdk.tables import Conflict

HOURS_OF_ANY_WRITE = 7 * 24


def keep_up(table: DeltaTableBase, retention: timedelta) -> str:
    """Only files that a commit has removed are deleted, so a writer's staged ones are safe at any retention."""
    hours = -(-retention // timedelta(hours=1))
    joined = _by_file(table, hours) if isinstance(table, DeltaFiles) else _through_spark(table, hours)
    return f"joined {joined:,} small file(s)"


def _by_file(table: DeltaFiles, hours: int) -> int:
    table.is_repeatable = True
    with closing(table):
        try:
            if joined := table.stage_compaction():
                table.publish()
        except Conflict:
            table.context.warn(f"{table.location} was not compacted, since another writer had just changed its files")
            joined = 0
    with (table.folder / WORK / "publish.lock").locked():
        if (now := Snapshot.of(table.folder)) is None:
            raise RunError(f"the Delta table {table.location} is gone")
        now.table.vacuum(hours, dry_run=False, enforce_retention_duration=False)
    for name, is_folder in table.folder.entries().items():
        if is_folder and name.startswith("envelope-") and not (table.folder / WORK / name).exists():
            (table.folder / name).remove_if_empty()
    return joined


def _through_spark(table: DeltaTableBase, hours: int) -> int:
    session, name = table.context.session, f"delta.{quoted(str(table.folder))}"
    unchecked = {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}
    with (table.folder / WORK / "publish.lock").locked(), session.jvm.settings(unchecked):
        joined = int(session.spark.sql(f"OPTIMIZE {name}").collect()[0].metrics.numFilesRemoved)
        # Once the log is cleaned, only a listing finds all that is to go. That would take a writer's new files too.
        session.spark.sql(f"VACUUM {name} {'FULL' if hours >= HOURS_OF_ANY_WRITE else 'LITE'} RETAIN {hours} HOURS")
    return joined
