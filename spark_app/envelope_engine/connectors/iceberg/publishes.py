"""What an Iceberg table remembers of publishes: in its snapshots' summaries, and in a property once those expire."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from envelope_engine.connectors.iceberg import catalog as iceberg
from envelope_engine.sdk.context import Context

WRITER, BATCH, RECEIPT = "envelope.writer", "envelope.batch", "envelope.receipt"
# A JSON list of `Publish`. The name ends in its format's version.
EXPIRED = "envelope.publishes.v1"
KEPT_FOR, MOST_KEPT = timedelta(days=90), 5000


class Publish(NamedTuple):
    writer: str
    batch: int
    receipt: str | None
    millis: int


def publishes(context: Context, name: str, table: Any) -> list[Publish]:
    """The latest first, and each once. Only what `main` descends from counts."""
    if iceberg.snapshot_of(table) is None:
        return []
    notes = f"summary['{WRITER}'], CAST(summary['{BATCH}'] AS BIGINT), summary['{RECEIPT}'], unix_millis(committed_at)"
    query = f"SELECT snapshot_id, parent_id, {notes} FROM {name}.snapshots"
    snapshots = {row[0]: row[1:] for row in context.spark.sql(query).collect()}
    found, snapshot = [], iceberg.snapshot_of(table)
    while snapshot in snapshots:
        snapshot, *publish = snapshots[snapshot]
        found += [Publish(*publish)] if publish[0] else []
    return with_expired(found, table.properties())


def with_expired(found: list[Publish], properties: Mapping[str, str]) -> list[Publish]:
    once: dict[tuple[str, int], Publish] = {}
    for each in [*found, *(Publish(*each) for each in json.loads(properties.get(EXPIRED) or "[]"))]:
        once.setdefault((each.writer, each.batch), each)
    return list(once.values())


def outlive_snapshots(context: Context, name: str, table: Any) -> None:
    """So that a retry still knows of its earlier attempt."""
    since, latest = (context.attempt.started_at - KEPT_FOR).timestamp() * 1000, dict[str, Publish]()
    for each in publishes(context, name, table):
        latest.setdefault(each.writer, each)
    kept = [each for each in latest.values() if each.millis > since or each.receipt is None]
    table.updateProperties().set(EXPIRED, json.dumps(kept[:MOST_KEPT])).commit()
