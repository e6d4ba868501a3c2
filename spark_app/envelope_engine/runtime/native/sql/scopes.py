"""Finding a column among a query's tables, as Spark does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.nesting import member
from envelope_engine.runtime.native.sql.rules import Value, only, refuse


@dataclass(frozen=True)
class Named:
    table: str
    name: str
    value: Value
    # A side's own column of a USING, which only its full name reaches.
    is_hidden: bool = False


class Scope:
    def __init__(self, columns: Iterable[Named] = ()) -> None:
        self._columns = list(columns)
        self._by_name: dict[str, list[Named]] = defaultdict(list)
        for named in self._columns:
            self._by_name[named.name.lower()].append(named)

    def __iter__(self) -> Iterator[Named]:
        return iter(self._columns)

    def find(self, column: exp.Column) -> Value | None:
        """`a.b` is a table's column or else a column's field."""
        if type(column.this) is not exp.Identifier:
            refuse(column)
        names = [part.name for part in column.parts]
        whole = self._only(names[0], names[1], column) if names[1:] else None
        if whole and not names[2:]:
            column.meta["is_whole"] = True
        value = whole or self._only("", names[0], column)
        for name in names[2 if whole else 1 :] if value else ():
            value = value and member(value, name, column)
        return value

    def _only(self, table: str, name: str, node: Any) -> Value | None:
        found = [
            named.value
            for named in self._by_name.get(name.lower(), ())
            if (table.lower() == named.table.lower() if table else not named.is_hidden)
        ]
        return refuse(node) if len(found) > 1 else next(iter(found), None)

    def resolve(self, column: exp.Column) -> Value:
        return self.find(column) or refuse(column)

    def expand(self, item: Any) -> list[Named]:
        star = item if type(item) is exp.Star else item.this
        only(star, "except_")
        found = self._under([part.name for part in item.parts[:-1]], item) if star is not item else self._visible()
        for column in star.args.get("except_") or ():
            gone = [each for each in found if type(column) is exp.Column and each.name.lower() == column.name.lower()]
            found = [each for each in found if each not in gone] if len(gone) == 1 and not column.table else []
        return found or refuse(item)

    def _visible(self) -> list[Named]:
        return [named for named in self if not named.is_hidden]

    def _under(self, path: list[str], item: Any) -> list[Named]:
        """The columns of a table, or the fields of a struct."""
        if own := [named for named in self if [named.table.lower()] == [name.lower() for name in path]]:
            # After USING, Spark puts a side's own key first.
            return sorted(own, key=lambda named: not named.is_hidden)
        value = self.resolve(exp.column(*reversed(path)))
        names = value.type.names if isinstance(value.type, T.StructType) else refuse(item)
        return [Named("", name, member(value, name, item)) for name in names]


def is_star(item: Any) -> bool:
    return type(item) is exp.Star or (type(item) is exp.Column and type(item.this) is exp.Star)
