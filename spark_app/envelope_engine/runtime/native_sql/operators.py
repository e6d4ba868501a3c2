"""Columns, literals, casts, comparisons, logic and choices."""

import re
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native_sql.coercion import (
    INTEGERS,
    MAX_PRECISION,
    NULL,
    cast,
    comparable,
    is_decimal,
    unify,
)
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, name_of, refuse, rule
from envelope_engine.runtime.native_types import BOOLEAN, DATE, DOUBLE, INT, LONG, STRING, TIMESTAMP

CAST_TYPES = {"INT": INT, "BIGINT": LONG, "DOUBLE": DOUBLE, "STRING": STRING, "DATE": DATE, "TIMESTAMP": TIMESTAMP}
COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "<=>",
}


@rule(exp.Column, parts="this table", forms=["{0}"])
def _column(of: Expressions, node: exp.Column) -> Value:
    return of.resolve(node)


@rule(exp.Paren, parts="this", forms=["({0})"])
def _parentheses(of: Expressions, node: exp.Paren) -> Value:
    return of(node.this)


@rule(exp.Null, forms=["CAST(NULL AS {INT|STRING|DATE|DECIMAL(9, 2)})"])
def _null(of: Expressions, node: exp.Null) -> Value:
    return Value("NULL", NULL)


@rule(exp.Boolean, parts="this", forms=["{TRUE|FALSE}"])
def _boolean(of: Expressions, node: exp.Boolean) -> Value:
    return Value("TRUE" if node.this else "FALSE", BOOLEAN)


@rule(exp.Literal, parts="this is_string", forms=["{0|7|300|3000000000|0.0|0.05|1.50|100.00|'é'|''}"])
def _literal(of: Expressions, node: exp.Literal) -> Value:
    if not node.is_string:
        return number(node.this, node)
    return refuse(node) if re.search(r"['\\]|\$\{", node.this) else Value(f"'{node.this}'", STRING, node.this)


def number(text: str, node: Any) -> Value:
    kind: T.DataType
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        kind = INT if -(2**31) <= int(text) < 2**31 else LONG
    elif (parts := re.fullmatch(r"-?(0|[1-9][0-9]{0,8})?\.([0-9]{1,12})", text)) and (float(text) or text[0] != "-"):
        kind = T.DecimalType(len((parts[1] or "").lstrip("0")) + len(parts[2]), len(parts[2]))
    else:
        refuse(node)
    return Value(f"CAST('{text}' AS {kind.simpleString()})", kind, text if float(text) else text.lstrip("-"))


# sqlglot reads CAST as a TryCast too, but only TRY_CAST has the part `safe`.
@rule(
    exp.Cast,
    exp.TryCast,
    parts="this to",
    forms=[
        *(f"CAST({{0}} AS {name})" for name in CAST_TYPES),
        "CAST({0} AS {DECIMAL|DECIMAL(5)|DECIMAL(12, 2)|DECIMAL(20, 6)|DECIMAL(38, 0)|DECIMAL(38, 18)})",
        "{DATE '2024-02-29'|TIMESTAMP '2024-03-31 02:30:00'}",
    ],
)
def _cast(of: Expressions, node: exp.Cast) -> Value:
    name = node.to.sql(dialect="spark")
    to = CAST_TYPES.get(name)
    if digits := re.fullmatch(r"DECIMAL(?:\(([1-9][0-9]?)(?:, ([0-9]{1,2}))?\))?", name):
        precision, scale = int(digits[1] or 10), int(digits[2] or 0)
        to = T.DecimalType(precision, scale) if scale <= precision <= MAX_PRECISION else None
    value = cast(of(node.this), to or refuse(node), node)
    return Value(value.sql, value.type)


def subject(of: Expressions, node: Any, part: str = "this") -> Value:
    """sqlglot and Spark may group a chain of comparisons differently."""
    return refuse(node) if isinstance(node.args[part], exp.Predicate | exp.Not) else of(node.args[part])


@rule(
    *COMPARISONS,
    forms=[
        "{0} {=|<>|<|<=|>|>=|<=>} {1}",
        "CAST({0} AS {INT|DECIMAL(9, 1)|STRING}) {=|<|>=} {0|1|-1|0.5|'1'}",
        "CAST({0} AS {DATE|TIMESTAMP|STRING}) {=|<|>=} {'2024-03-31'|'2024-02-29 00:00:01'}",
        "{ROUND|FLOOR|ABS}({0}) {=|<|>=} {0|1|-1}",
        "{0} {+|*|/} {1} {=|<|>=} {0|1|0.5}",
    ],
)
def _comparison(of: Expressions, node: Any) -> Value:
    left, right = comparable(subject(of, node), subject(of, node, "expression"), node)
    return Value(f"({left} {COMPARISONS[type(node)]} {right})", BOOLEAN)


@rule(exp.Between, parts="this low high", forms=["{0} {|NOT }BETWEEN {1} AND {2}"])
def _between(of: Expressions, node: exp.Between) -> Value:
    value = subject(of, node)
    low, high = (comparable(value, subject(of, node, end), node) for end in ("low", "high"))
    return Value(f"({low[0]} >= {low[1]} AND {high[0]} <= {high[1]})", BOOLEAN)


@rule(
    exp.In,
    parts="this expressions",
    forms=["{0} {|NOT }IN ({1}, {2})", "{0} {|NOT }IN ({1, 2, 7, 300|'a', '', 'é', NULL})"],
)
def _in(of: Expressions, node: exp.In) -> Value:
    value, *choices = unify([subject(of, node), *map(of, node.expressions)], node)
    if not choices or not (value.type in (STRING, DATE, *INTEGERS) or is_decimal(value.type)):
        refuse(node)
    return Value(f"({value.sql} IN ({', '.join(choice.sql for choice in choices)}))", BOOLEAN)


@rule(exp.Is, forms=["{0} IS {|NOT }NULL"])
def _is_null(of: Expressions, node: exp.Is) -> Value:
    return Value(f"({subject(of, node).sql} IS NULL)", BOOLEAN) if type(node.expression) is exp.Null else refuse(node)


@rule(exp.And, exp.Or, forms=["{0} {AND|OR} {1}"])
def _logic(of: Expressions, node: Any) -> Value:
    return Value(f"({of.condition(node.this)} {node.key} {of.condition(node.expression)})", BOOLEAN)


@rule(exp.Not, parts="this", forms=["NOT {0}"])
def _not(of: Expressions, node: exp.Not) -> Value:
    return Value(f"(NOT {of.condition(node.this)})", BOOLEAN)


@rule(
    exp.Case,
    parts="this ifs default",
    forms=["CASE WHEN {0} THEN {1} ELSE {2} END", "CASE WHEN {0} THEN {1} END", "CASE {0} WHEN {1} THEN {2} END"],
)
def _case(of: Expressions, node: exp.Case) -> Value:
    branches = node.args["ifs"]
    if node.this:
        tests = [" = ".join(comparable(of(node.this), of(when.this), node)) for when in branches]
    else:
        tests = [of.condition(when.this) for when in branches]
    return _choice(tests, [*(of(w.args["true"]) for w in branches), of(node.args.get("default") or exp.Null())], node)


@rule("IF", forms=["IF({0}, {1}, {2})"])
def _if(of: Expressions, node: Any) -> Value:
    test, *values = arguments(node, 3)
    return _choice([of.condition(test)], list(map(of, values)), node)


def _choice(tests: list[str], values: list[Value], node: Any) -> Value:
    *results, default = unify(values, node)
    whens = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {whens} ELSE {default.sql} END", default.type)


@rule("COALESCE", "NVL", "IFNULL", forms=["{name}({0}, {1})"])
def _coalesce(of: Expressions, node: Any) -> Value:
    given = arguments(node, 1, 100) if name_of(node) == "COALESCE" else arguments(node, 2)
    values = unify(list(map(of, given)), node)
    return Value(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


@rule("NULLIF", forms=["NULLIF({0}, {1})"])
def _null_if(of: Expressions, node: Any) -> Value:
    value, other = map(of, arguments(node, 2))
    # Spark does not take a literal here for one, where that decides a decimal's digits.
    test = " = ".join(comparable(Value(value.sql, value.type), other, node))
    return _choice([test], [Value("NULL", NULL), value], node)


@rule("GREATEST", "LEAST", forms=["{name}({0}, {1})"])
def _greatest(of: Expressions, node: Any) -> Value:
    values = unify(list(map(of, arguments(node, 2, 100))), node)
    if values[0].type == DOUBLE:
        refuse(node)
    return Value(f"{name_of(node)}({', '.join(value.sql for value in values)})", values[0].type)
