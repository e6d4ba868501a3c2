"""`delete.missing` for the planners that go by event time: the time at which a snapshot says that keys are gone."""

from datetime import timedelta

from pyspark.sql import Column, DataFrame

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import aggregate, column
from envelope_engine.sdk.editing import with_key_in
from envelope_engine.sdk.evolution import completed
from envelope_engine.transforms.planners.feed import DELETED
from envelope_engine.transforms.planners.records import Records


def snapshot_time(records: Records, stored: DataFrame, remembered: DataFrame | None) -> Column:
    """The time that all its rows share, if that dates the snapshot. Otherwise the run's own.

    A shared time may also be when the rows last changed. It is taken for that if a key that has gone, or a delete, is
    no older, unless the table knows of a later snapshot.
    """
    [time], run = map(column, records.instant), records.context
    first, last = aggregate(records.rows, [(F.min, time), (F.max, time)])
    if first is not None and first == last:
        known = stored.select(*map(column, records.key), time, F.lit(False).alias(DELETED))
        known = known if remembered is None else known.union(remembered.select(*map(column, known.columns)))
        known = run.session.pinning.pin(known.where(time >= first))
        present, deletes = records.keys_of(records.rows), records.keys_of(known.where(column(DELETED)))
        is_newest = deletes.isEmpty() and with_key_in(known, present, is_in=False).isEmpty()
        if (
            is_newest
            or not with_key_in(with_key_in(known.where(time > first), present), deletes, is_in=False).isEmpty()
        ):
            return F.lit(first).cast("long")
    # The end of a date is the next one's first instant.
    moment = run.reference_time - timedelta(milliseconds=run.reference_time == run.run.end_of_date)
    return records.clock.at(round(moment.timestamp() * 1000))[0]


def deletes_of(records: Records, keys: DataFrame, at: Column) -> DataFrame:
    """As rows of the feed."""
    rows = keys.withColumns({records.instant[0]: at, DELETED: F.lit(True)})
    return completed(rows, records.rows.schema)
