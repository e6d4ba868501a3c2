"""What a store implements so that planners can change its tables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from pyspark.sql import DataFrame
from pyspark.sql.types import DataType, StructType

from envelope_engine.sdk.destination import Destination
from envelope_engine.sdk.evolution import Alteration, alterations
from envelope_engine.sdk.outputs import Staged
from envelope_engine.sdk.planners import Change

# In the name of a table's memory. The number is its format's version.
MEMORY = "envelope_memory_v1"


class Conflict(Exception):
    """The table is no longer the one that the changes were planned for. Nothing was published."""


class Table(Destination, Staged, ABC):
    """`publish` makes all the changes visible at once, or raises `Conflict`. So may `verify`."""

    # Set before `stage`, if the publish is to give the table this schema.
    new_schema: StructType | None = None
    # Whether publishing twice does no harm, as for a memory. It then leaves no receipt.
    is_repeatable = False
    # Set if its memory has changed. Where `exclusive` holds no lock, only a commit lets another writer notice that.
    must_commit = False

    @abstractmethod
    def stage(self, changes: Sequence[Change]) -> None:
        """There is at least one, and their rows fit the schema."""

    @property
    def alterations(self) -> list[Alteration]:
        return list(alterations(self.schema, self.new_schema)) if self.schema and self.new_schema else []

    def can_widen(self, old: DataType, new: DataType) -> bool:
        return True

    def was_published(self) -> bool:
        """Whether an earlier attempt has made this step's changes."""
        return False

    @property
    def replaces_touched_partitions(self) -> bool:
        """Whether an overwrite leaves the partitions that it has no rows for. It then implements the next too."""
        return False

    def in_partitions_of(self, stored: DataFrame, rows: DataFrame, is_in: bool) -> DataFrame:
        raise NotImplementedError

    def open_memory(self) -> "Table | None":
        """For a store whose options have the ability to remember. It then implements the next three too."""
        return None

    def exclusive(self) -> AbstractContextManager[object]:
        """Keeps other runs from changing the table and its memory between two commits."""
        return nullcontext()

    def check_unchanged(self) -> None:
        """Raises `Conflict` if the schema, or rows that were read, have changed."""
        raise NotImplementedError

    def drop(self) -> None:
        """Only ever called on a memory."""
        raise NotImplementedError
