"""Finding a column among a query's tables, and naming its results, as Spark does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.rules import Value, name_of, only, refuse

# Starts the name of a column that only Spark could name. No result may have one.
UNNAMED = "\ue000"
NAMED_AFTER_THEIR_COLUMN = ("COUNT", "SUM", "AVG", "MIN", "MAX")


@dataclass(frozen=True)
class Named:
    table: str
    name: str
    value: Value
    # The right side's column of a USING, which only its full name reaches.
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
        if type(column.this) is not exp.Identifier:
            refuse(column)
        found = [
            named.value
            for named in self._by_name.get(column.name.lower(), ())
            if (column.table.lower() == named.table.lower() if column.table else not named.is_hidden)
        ]
        return refuse(column) if len(found) > 1 else next(iter(found), None)

    def resolve(self, column: exp.Column) -> Value:
        return self.find(column) or refuse(column)

    def expand(self, star: Any) -> list[Named]:
        only(star if type(star) is exp.Star else star.this)
        table = star.table.lower() if type(star) is exp.Column else ""
        if table and any(named.is_hidden for named in self):
            refuse(star)
        return [named for named in self if table in ("", named.table.lower()) and not named.is_hidden] or refuse(star)


def is_star(item: Any) -> bool:
    return type(item) is exp.Star or (type(item) is exp.Column and type(item.this) is exp.Star)


def output_name(item: Any) -> str:
    if type(item) is exp.Alias:
        return str(item.alias)
    item = item.unnest() if type(item) is exp.Paren else item
    inner = item.this if isinstance(item, exp.Cast) else item
    if type(inner) is exp.Column:
        return str(inner.name)
    given = [type(each) for each in item.expressions]
    if name_of(item) in NAMED_AFTER_THEIR_COLUMN and given in ([exp.Column], [exp.Star]):
        return f"{item.name.lower()}({'1' if item.expressions[0].is_star else item.expressions[0].name})"
    # Spark names a string after its text, which a query could then refer to.
    return str(item.name) if item.is_string else UNNAMED + str(item.sql(dialect="spark"))
