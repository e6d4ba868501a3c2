"""An overwrite's `where`, as a condition that picks the same rows in a database as it does in Spark.

Only comparisons of columns with constants are taken. The runtime computes each constant in its column's type, and they
reach the database as rows' values do. So no database parses a user's text, or reads a time in a zone of its own.
"""

from collections.abc import Callable, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import find_field
from envelope_engine.sdk.context import Context
from envelope_engine.spec.formats.queries import parse_condition

OPERATORS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class SqlSlice:
    def __init__(self, rows: DataFrame, where: str) -> None:
        self._rows = rows
        # Each is a column, an operator, and the number of a constant or None.
        self._tests: list[tuple[T.StructField, str, int | None]] = []
        self._constants: list[tuple[T.StructField, str]] = []
        self._template = self._template_of(parse_condition(where))

    def _template_of(self, node: exp.Expr) -> str:
        """With {} for each test."""
        match node:
            case exp.Paren():
                return self._template_of(node.this)
            case exp.Not():
                return f"NOT ({self._template_of(node.this)})"
            case exp.And() | exp.Or():
                return f"({self._template_of(node.this)} {node.key.upper()} {self._template_of(node.expression)})"
            case exp.Between():
                low, high = node.args["low"], node.args["high"]
                return f"({self._test(node, node.this, '>=', low)} AND {self._test(node, node.this, '<=', high)})"
            case exp.In() if node.expressions:
                return f"({' OR '.join(self._test(node, node.this, '=', each) for each in node.expressions)})"
            case exp.Is() if isinstance(node.expression, exp.Null):
                return self._test(node, node.this, "IS NOT NULL" if node.args.get("negate") else "IS NULL", None)
        if (operator := OPERATORS.get(type(node))) is None:
            return self._test(node, node, "=", exp.true())
        if isinstance(node.expression, exp.Column):
            return self._test(node, node.expression, MIRRORED.get(operator, operator), node.this)
        return self._test(node, node.this, operator, node.expression)

    def _test(self, whole: exp.Expr, name: exp.Expr, operator: str, constant: exp.Expr | None) -> str:
        if not isinstance(name, exp.Column) or name.table or (constant and constant.find(exp.Column)):
            raise RunError(
                f"planner.where: a database may judge {whole.sql('spark')} otherwise than Spark; compare a column "
                "with a constant of its own type, as in at >= '2026-03-01' AND at < '2026-03-02'"
            )
        field = find_field(self._rows, name.name)
        self._tests.append((field, operator, len(self._constants) if constant else None))
        self._constants += [(field, constant.sql("spark"))] if constant else []
        return "{}"

    def constants(self, context: Context) -> DataFrame | None:
        if not self._constants:
            return None
        casts = [f"CAST({text} AS {field.dataType.simpleString()})" for field, text in self._constants]

        def row_of(values: list[str]) -> DataFrame:
            return context.session.sql(
                "SELECT " + ", ".join(f"{each} AS envelope_{n}" for n, each in enumerate(values))
            )

        given = row_of([text for _, text in self._constants]).schema
        [survives] = row_of(
            [f"{cast} <=> {text}" for cast, (_, text) in zip(casts, self._constants, strict=True)]
        ).collect()
        for (field, text), own, is_exact in zip(self._constants, given, survives, strict=True):
            # Spark would read a column's text as the constant's type.
            if not is_exact or (field.dataType == T.StringType() and own.dataType != T.StringType()):
                kind = field.dataType.simpleString()
                raise RunError(f"planner.where: {text} is no {kind}, as the column '{field.name}' is; cast it")
        return row_of(casts)

    def condition(
        self,
        constants: Sequence[str],
        selected: Callable[[T.StructField], str],
        comparable: Callable[[T.StructField, str, bool], str],
    ) -> str:
        """On the table `t`. The arguments come from the `SqlTable`."""

        def test(field: T.StructField, operator: str, number: int | None) -> str:
            if number is None:
                return f"{selected(field)} {operator}"
            sides = (selected(field), constants[number])
            return f" {operator} ".join(comparable(field, side, operator in MIRRORED) for side in sides)

        return self._template.format(*(test(*each) for each in self._tests))
