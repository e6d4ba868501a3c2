"""The rows of a query that aggregates. They become a subquery of keys and aggregates, which the other clauses read."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import as_key
from envelope_engine.runtime.native.sql.repeated_sums import order_mark
from envelope_engine.runtime.native.sql.rules import Expressions, Value, name_of, refuse
from envelope_engine.runtime.native.sql.scopes import Scope
from envelope_engine.runtime.native.sql.tables import new_alias, projection


class Groups:
    def __init__(self, scope: Scope, keys: Sequence[Any]) -> None:
        # For what stands within a key or an aggregate.
        self.of_rows = Expressions(scope.resolve)
        self.scope, self._alias = scope, new_alias()
        values = {self._meaning(key): as_key(self.of_rows(key), key) for key in keys}
        self._grouped_by = [value.sql for value in values.values()]
        self._keys = {
            meaning: Value(f"{self._alias}.k{index}", value.type, value.literal)
            for index, (meaning, value) in enumerate(values.items())
        }
        self._aggregates: dict[str, int] = {}
        self._quantiles: dict[str, list[float]] = defaultdict(list)

    def _meaning(self, node: Any) -> Hashable:
        """Equal for two expressions that differ only in parentheses and in how they name columns."""
        if isinstance(node, list):
            return tuple(map(self._meaning, node))
        if not isinstance(node, exp.Expr):
            return node  # type: ignore[no-any-return]
        if type(node) is exp.Paren:
            return self._meaning(node.this)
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

    def aggregate(self, function: str, argument: str, depends_on_order: bool = False) -> str:
        sql = f"{function}({argument})"
        sql += order_mark(sql) if depends_on_order else ""
        return f"{self._alias}.a{self._aggregates.setdefault(sql, len(self._aggregates))}"

    def quantile(self, value: str, fraction: float, node: Any) -> str:
        if self._keys:
            refuse(node)
        self._quantiles[value].append(fraction)
        return f"{self._alias}_{list(self._quantiles).index(value)}.q{len(self._quantiles[value]) - 1}"

    def source(self, rows: str) -> str:
        """The FROM clause, once every expression is rewritten. `rows` is the query's own FROM and WHERE."""
        selected = projection(self._grouped_by, "k") + projection(self._aggregates, "a") or ["count(*)"]
        positions = ", ".join(str(index + 1) for index in range(len(self._grouped_by)))
        text = f" FROM (SELECT {', '.join(selected)}{rows}{positions and ' GROUP BY '}{positions}) AS {self._alias}"
        # DuckDB's own quantiles hold every value in memory. Counts of each value can spill.
        for index, (value, fractions) in enumerate(self._quantiles.items()):
            counted = f"SELECT {value} AS v, count(*) AS n{rows} GROUP BY 1"
            so_far = "sum(n) OVER (ORDER BY v ROWS UNBOUNDED PRECEDING)"
            ranked = f"SELECT v, {so_far} AS rank, sum(n) OVER () AS total FROM ({counted}) WHERE v IS NOT NULL"
            picked = projection(
                (f"min(v) FILTER (rank >= total * CAST('{each}' AS DOUBLE))" for each in fractions), "q"
            )
            text += f" CROSS JOIN (SELECT {', '.join(picked)} FROM ({ranked})) AS {self._alias}_{index}"
        return text
