"""Results of the native runtime, in order and a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from envelope_engine.columns import column
from envelope_engine.runtime.native_sql import SortKey
from envelope_engine.runtime.native_types import comparable


@dataclass(frozen=True)
class Stream:
    rows: DataFrame
    order: tuple[SortKey, ...]

    def batches(self, values: Sequence[Column], limit: int | None = None) -> Iterator[Any]:
        """Arrow batches of these expressions. `toArrow` would hold them all."""
        named = [value.alias(f"v{index}") for index, value in enumerate(values)]
        keys = [self._sortable(key).alias(f"k{index}") for index, key in enumerate(self.order)]
        query: Any = self.rows.select(*named, *keys)
        if self.order:
            query = query.orderBy(*(_direction(F.col(f"k{index}"), key) for index, key in enumerate(self.order)))
        if limit:
            query = query.limit(limit)
        client = query.sparkSession.client
        for item in client.to_table_as_iterator(query._plan.to_proto(client), {}):
            if isinstance(item, pa.Table):
                yield from (batch.select(range(len(values))) for batch in item.to_batches() if batch.num_rows)

    def _sortable(self, key: SortKey) -> Column:
        field = self.rows.schema[key.column]
        return comparable(column(field.name), field.dataType)


def _direction(value: Column, key: SortKey) -> Column:
    if key.descending:
        return value.desc_nulls_first() if key.nulls_first else value.desc_nulls_last()
    return value.asc_nulls_first() if key.nulls_first else value.asc_nulls_last()
