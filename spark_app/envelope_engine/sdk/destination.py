"""A table as a planner sees it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError


class Destination(ABC):
    """One version of the table that a step writes to."""

    # None until the first publish has created the table. A field that is not nullable needs a value.
    schema: StructType | None = None
    primary_key: Sequence[str] = ()
    # The columns that the store fills when an insert leaves them out.
    automatic: Collection[str] = ()
    # Without an atomic publish, a crash may leave only the first changes made. A later plan must then complete them.
    is_atomic = True
    # The step's columns that the table lacks are left out, instead of being an error.
    drops_other_columns = False
    # Whether it gains the step's new columns, or else whether its output has a key to allow that.
    evolves = may_evolve = False
    # Whether an update may have `moved_from`.
    moves_keys = False

    @abstractmethod
    def matching(self, keys: DataFrame) -> DataFrame:
        """The rows that have one of these keys, which are distinct. A plan is published only if they are unchanged."""

    def around(self, keys: DataFrame) -> DataFrame:
        """As `matching`, with any other rows that it would take a join to leave out."""
        return self.matching(keys)

    def every_row(self, names: Sequence[str]) -> DataFrame:
        """These columns of all rows. A plan is published only if they are unchanged."""
        raise RunError("its output cannot give all its rows")

    def memory(self) -> "Destination | None":
        """A table beside this one, for what a planner must remember and readers must not see, if there can be one."""
        return None
