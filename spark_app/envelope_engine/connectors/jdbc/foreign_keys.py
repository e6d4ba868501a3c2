"""Foreign keys that point at an output's table. Their actions would let a write change another table."""

from collections.abc import Sequence
from dataclasses import dataclass

from envelope_engine.core.quoting import quote

REFUSING = ("NO ACTION", "RESTRICT")


@dataclass(frozen=True)
class ForeignKey:
    # Quoted, with its schema.
    child: str
    columns: Sequence[str]
    parent_columns: Sequence[str]
    # Whether it cascades or sets a value, where others refuse.
    acts_on_delete: bool
    acts_on_update: bool

    def referring_rows(self, table: str, condition: str, also: str = "") -> str:
        """Asks if a child refers to a row `t` that meets the condition. `also` is a further source for it."""
        same = " AND ".join(
            f"c.{quote(own)} = t.{quote(parents)}"
            for own, parents in zip(self.columns, self.parent_columns, strict=True)
        )
        sources = ", ".join(filter(None, [f"{self.child} AS c", f"{table} AS t", also]))
        return f"SELECT EXISTS (SELECT 1 FROM {sources} WHERE {same} AND ({condition}))"
