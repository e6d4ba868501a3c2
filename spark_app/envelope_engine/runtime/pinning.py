"""The part of a session that computes rows once and keeps them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark.sql import Column, DataFrame


class Pinning(ABC):
    """Rows are a plan, which each use computes again. Pinned rows are computed now, and never change."""

    @abstractmethod
    def pin(self, rows: DataFrame, storage_level: str = "MEMORY_AND_DISK") -> DataFrame: ...

    def pin_and_measure(self, rows: DataFrame, aggregates: Sequence[Column]) -> tuple[DataFrame, Mapping[str, Any]]:
        """The pinned rows, and the aggregates' values by name from the same scan. With no rows, some may be missing."""
        pinned = self.pin(rows)
        return pinned, pinned.agg(*aggregates).collect()[0].asDict()

    @contextmanager
    def keeping_nothing(self) -> Iterator[None]:
        """What is pinned within it may be freed at its end."""
        yield

    def count_in_passing(self, rows: DataFrame, condition: Column) -> tuple[DataFrame, Callable[[], int]]:
        """The rows to use in place of these, and a function that later tells how many of them meet the condition."""
        return rows, rows.where(condition).count

    def gathered(self, pinned: DataFrame) -> DataFrame:
        """If they are few, in one partition, where grouping them needs no shuffle."""
        return pinned

    @abstractmethod
    def varies(self, rows: DataFrame) -> bool:
        """Whether the plan shows that computing the rows twice may give different ones."""

    @abstractmethod
    def worth_keeping(self, rows: DataFrame, uses: int) -> bool:
        """Whether pinning is cheaper than computing the rows for each use."""
