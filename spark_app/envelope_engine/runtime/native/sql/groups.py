"""The rows of a query that aggregates. They become a subquery of keys and aggregates, which the other clauses read."""

from collections import defaultdict
from collections.abc import Hashable
from copy import copy
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from envelope_engine.runtime import machine
from envelope_engine.runtime.native.sql.coercion import as_key
from envelope_engine.runtime.native.sql.repeated_sums import order_mark
from envelope_engine.runtime.native.sql.rules import Expressions, Value, name_of, refuse
from envelope_engine.runtime.native.sql.scopes import Scope
from envelope_engine.runtime.native.sql.tables import new_alias, projection

if TYPE_CHECKING:
    from envelope_engine.runtime.native.sql.grouping import Grouping
    from envelope_engine.runtime.native.sql.subqueries import Subqueries

# At other fractions, DuckDB may round a rank otherwise than Spark.
QUARTILES = (0.25, 0.5, 0.75)


def _room_for_values() -> int:
    """How many DuckDB's own quantiles may hold, at 16 bytes each."""
    return min(256 << 20, machine.memory_bytes() // 16) // 16


class Groups:
    def __init__(
        self, scope: Scope, grouping: "Grouping", subqueries: "Subqueries | None" = None, most_rows: int | None = None
    ) -> None:
        # For what stands within an aggregate.
        self.of_rows = Expressions(scope.resolve, subqueries)
        self.scope, self._alias, self._condition = scope, new_alias(), ""
        values = {self._meaning(key): as_key(Expressions(scope.resolve)(key), key) for key in grouping.keys}
        self.is_whole = not values and grouping.sets is None
        places = {meaning: f"k{index}" for index, meaning in enumerate(values)}
        self._sets = grouping.sets and [sorted({places[self._meaning(key)] for key in each}) for each in grouping.sets]
        self._grouped_by = [value.sql for value in values.values()]
        self._keys = {
            meaning: Value(f"{self._alias}.k{index}", value.type, None if self._sets else value.literal)
            for index, (meaning, value) in enumerate(values.items())
        }
        self._aggregates: dict[str, int] = {}
        self._quantiles: dict[str, list[float]] = defaultdict(list)
        self._most_rows, self._values_held = most_rows, 0

    def _meaning(self, node: Any) -> Hashable:
        """Equal for two expressions that differ only in parentheses and in how they name columns."""
        if isinstance(node, list):
            return tuple(map(self._meaning, node))
        if not isinstance(node, exp.Expr):
            return node  # type: ignore[no-any-return]
        if type(node) is exp.Paren:
            return self._meaning(node.this)
        if isinstance(node, exp.Query):
            return id(node)
        if type(node) is exp.Column:
            return self.scope.find(node)
        if name := name_of(node):
            return name, self._meaning(node.expressions)
        return type(node), *((part, self._meaning(value)) for part, value in sorted(node.args.items()) if value)

    def key_written_as(self, node: Any) -> Value | None:
        # Spark gives a literal's own digits to a decimal beside it, whether or not it is also a key.
        is_possible = self._keys and not isinstance(node, exp.Literal | exp.Subquery)
        return self._keys.get(self._meaning(node)) if is_possible else None

    def key_for(self, column: Value, node: Any) -> Value:
        return self._keys.get(column) or refuse(node)

    def filtered(self, condition: str) -> "Groups":
        """The same groups, whose aggregates take only the rows that meet the condition."""
        narrow = copy(self)
        narrow._condition = " AND ".join(filter(None, (self._condition, f"({condition})")))
        return narrow

    def is_rolled_up(self, node: Any) -> str:
        """1 in a row whose grouping set lacks this key, and else 0."""
        key = (self._sets and self.key_written_as(node)) or refuse(node.parent)
        return self._column(f"grouping({key.sql.partition('.')[2]})")

    def rolled_up_bits(self, node: Any) -> str:
        """The same for all keys, which Spark wants in the order of the GROUP BY."""
        is_in_order = [self._meaning(each) for each in node.expressions] in ([], list(self._keys))
        if not (self._sets and self._keys and is_in_order):
            refuse(node)
        return self._column(f"grouping({', '.join(f'k{index}' for index in range(len(self._keys)))})")

    def aggregate(self, function: str, argument: str, depends_on_order: bool = False, only_if: str = "") -> str:
        condition = " AND ".join(filter(None, (self._condition, only_if)))
        sql = f"{function}({argument})" + (condition and f" FILTER ({condition})")
        return self._column(sql + order_mark(sql) if depends_on_order else sql)

    def _column(self, sql: str) -> str:
        return f"{self._alias}.a{self._aggregates.setdefault(sql, len(self._aggregates))}"

    def quantile(self, value: str, fraction: float, node: Any) -> str:
        if self._keys:
            refuse(node)
        if self._most_rows and fraction in QUARTILES and self._values_held + self._most_rows <= _room_for_values():
            self._values_held += self._most_rows
            return self.aggregate("quantile_disc", f"{value}, {fraction}")
        self._quantiles[value].append(fraction)
        return f"{self._alias}_{list(self._quantiles).index(value)}.q{len(self._quantiles[value]) - 1}"

    def source(self, rows: str) -> str:
        """The FROM clause, once every expression is rewritten. `rows` is the query's own FROM and WHERE."""
        selected = projection(self._grouped_by, "k") + projection(self._aggregates, "a") or ["count(*)"]
        positions = ", ".join(str(index + 1) for index in range(len(self._grouped_by)))
        if self._sets:  # Of no rows, Spark makes no grand total.
            listed = ", ".join(f"({', '.join(each)})" for each in self._sets)
            positions = f"GROUPING SETS ({listed}) HAVING count(*) > 0"
        text = f" FROM (SELECT {', '.join(selected)}{rows}{positions and ' GROUP BY '}{positions}) AS {self._alias}"
        # Unlike DuckDB's own quantiles, counts of each value can spill.
        for index, (value, fractions) in enumerate(self._quantiles.items()):
            counted = f"SELECT {value} AS v, count(*) AS n{rows} GROUP BY 1"
            so_far = "sum(n) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING)"
            ranked = f"SELECT v, {so_far} AS rank, sum(n) OVER () AS total FROM ({counted}) WHERE v IS NOT NULL"
            picked = projection(
                (f"min(v) FILTER (rank >= total * CAST('{each}' AS DOUBLE))" for each in fractions), "q"
            )
            text += f" CROSS JOIN (SELECT {', '.join(picked)} FROM ({ranked})) AS {self._alias}_{index}"
        return text
