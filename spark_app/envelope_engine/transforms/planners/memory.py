"""What a planner remembers beside its table: deletes, and records that the table does not show as they arrived.

A memory has the key, the record's columns, and these, which are part of its format:

    envelope_time_<n>, envelope_sequence_<n>   the record's place in its key's order, as the time model reads it
    envelope_deleted                           whether it is a delete
    envelope_since, envelope_forgot            in a history: when it arrived, in milliseconds, and whether equal
                                               records between it and the next one have been forgotten
"""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.evolution import completed
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.transforms.planners.feed import DELETED, Feed

SINCE, FORGOT = "\ue000since", "\ue000forgot"


class Memory:
    def __init__(self, feed: Feed, instant: Sequence[str], is_by_time: bool) -> None:
        """A memory `is_by_time` if it has a row for each of a key's times. Otherwise it has one, with no values."""
        self.feed, self.table = feed, feed.table.memory() if feed.table else None
        self.key = [*feed.key, *(instant if is_by_time else ())]
        # Each working column's name in the memory.
        self.names = {name: name for name in (feed.columns if is_by_time else feed.key)}
        self.names |= {name: f"envelope_time_{n}" for n, name in enumerate(instant)}
        self.names |= {name: f"envelope_sequence_{n}" for n, name in enumerate(feed.sequence)}
        self.names |= {name: f"envelope_{name[1:]}" for name in [DELETED, *([SINCE, FORGOT] if is_by_time else ())]}

    @property
    def exists(self) -> bool:
        """One that outlived its table does not count."""
        return bool(self.table and self.table.schema and self.feed.table and self.feed.table.schema)

    def recall(self, keys: DataFrame | None, like: StructType) -> DataFrame:
        """What it holds of these distinct keys, or of all, under the working names and in the types of `like`."""
        assert self.table
        assert self.table.schema
        if lacking := [self.names[name] for name in self.key if self.names[name] not in self.table.schema.names]:
            raise RunError(f"the table's memory has no '{lacking[0]}', so another planner made it; drop that memory")
        rows = self.table.every_row(self.table.schema.names) if keys is None else self.table.matching(keys)
        names = [name for name in self.names if name in like.names]
        return completed(rows, StructType([StructField(self.names[n], like[n].dataType) for n in names])).toDF(*names)

    def changes(self, rows: Mapping[Mutation, DataFrame]) -> list[Change]:
        key = [self.names[name] for name in self.key]
        return [
            Change(
                mutation,
                each.select(
                    *(column(n).alias(self.names[n]) for n in (self.key if mutation is Mutation.DELETE else self.names))
                ),
                key,
                is_for_memory=True,
            )
            for mutation, each in rows.items()
        ]
