"""The SQL expressions that the native runtime may run, each rewritten to a form that gives Spark's result.

A rule states Spark's result type and makes Spark's implicit casts explicit. What has no rule is left to Spark.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine import conversion
from envelope_engine.errors import NeedsSpark
from envelope_engine.runtime.native_types import BOOLEAN, DATE, DOUBLE, INT, LONG, STRING

NULL = T.NullType()
NAN = "CAST('NaN' AS DOUBLE)"
INTEGERS = (T.ByteType(), T.ShortType(), INT, LONG)
# Rules repeat their operands, so nesting can multiply the text.
MAX_TEXT = 100_000


@dataclass(frozen=True)
class Value:
    sql: str
    type: T.DataType
    # The text of a string or number literal.
    literal: str | None = None


class Expressions:
    """Rewrites the expressions of one SELECT."""

    def __init__(self, resolve: Callable[[exp.Column], Value]) -> None:
        self.resolve = resolve
        self.aggregates = False

    def __call__(self, node: Any) -> Value:
        if type(node) not in RULES:
            refuse(node)
        rule, parts = RULES[type(node)]
        only(node, *parts)
        self.aggregates |= isinstance(node, exp.AggFunc)
        value = rule(self, node)
        if len(value.sql) > MAX_TEXT:
            raise NeedsSpark("a very long SQL expression")
        return value

    def typed(self, node: Any, *allowed: T.DataType) -> Value:
        value = self(node)
        if value.type not in allowed:
            refuse(node.parent or node)
        return value

    def condition(self, node: Any) -> str:
        return self.typed(node, BOOLEAN).sql


Rule = Callable[[Expressions, Any], Value]
RULES: dict[type, tuple[Rule, tuple[str, ...]]] = {}


def rule(*nodes: type, parts: str = "this expression") -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(nodes, (function, tuple(parts.split()))))
        return function

    return register


def refuse(node: Any) -> NoReturn:
    raise NeedsSpark(f"the SQL {node.sql(dialect='spark', comments=False)}")


def only(node: Any, *parts: str) -> None:
    """Refuse a node with any part that the caller does not handle."""
    if any(value and name not in parts for name, value in node.args.items()):
        refuse(node)


def sortable(value: Value) -> str:
    """To Spark, -0.0 equals 0.0 and every NaN is the largest double. Sail orders doubles by their bits."""
    return f"nanvl({value.sql} + CAST(0 AS DOUBLE), {NAN})" if value.type == DOUBLE and not value.literal else value.sql


def cast(value: Value, to: T.DataType, node: Any) -> Value:
    source = value.type
    if source == to:
        return value
    if source == STRING and to in (INT, LONG, DOUBLE, DATE):
        return _parse(value, to)
    if to == DOUBLE and value.literal and len(value.literal) <= 15:
        return Value(f"CAST('{value.literal}' AS DOUBLE)", to, value.literal)
    from_integer = source in INTEGERS and (to in (*INTEGERS, DOUBLE, STRING))
    if not (source == NULL or from_integer or (to == STRING and source in (BOOLEAN, DATE))):
        refuse(node)
    return Value(f"CAST({value.sql} AS {to.simpleString()})", to)


def _parse(text: Value, to: T.DataType) -> Value:
    """Text outside the pattern fails here even where Spark accepts it, and `auto` then runs Spark."""
    name = to.simpleString()
    if to == DATE and re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text.literal or ""):
        return Value(f"CAST({text.sql} AS DATE)", to)
    pattern = conversion.FLOATING if to == DOUBLE else conversion.DATE if to == DATE else conversion.INTEGER
    fits = f"{text.sql} RLIKE '^ *(?:{pattern}) *$'"
    failure = f"raise_error(concat('the value \"', {text.sql}, '\" cannot be cast to {name.upper()}'))"
    return Value(f"CAST(CASE WHEN {text.sql} IS NULL OR {fits} THEN trim({text.sql}) ELSE {failure} END AS {name})", to)


def unify(values: Sequence[Value], node: Any) -> list[Value]:
    """Cast to the type that Spark gives the branches of a CASE."""
    types = {value.type for value in values} - {NULL}
    if len(types) == 1:
        common = types.pop()
    elif types and types <= set(INTEGERS):
        common = max(types, key=INTEGERS.index)
    elif DOUBLE in types and STRING not in types:
        common = DOUBLE
    else:
        refuse(node)
    return [cast(value, common, node) for value in values]


def comparable(values: Sequence[Value], node: Any) -> list[str]:
    types = {value.type for value in values}
    others = types - {STRING}
    decimals = [kind for kind in types if isinstance(kind, T.DecimalType)]
    if STRING in types and others:
        # With ANSI on, Spark reads text as the widest type of the other side's family.
        common = DATE if others == {DATE} else LONG if others <= set(INTEGERS) else DOUBLE
        values = [cast(value, common, node) for value in values]
    elif decimals and types <= {*decimals, *INTEGERS} and all(kind.precision - kind.scale <= 20 for kind in decimals):
        scale = max(kind.scale for kind in decimals)
        return [f"CAST({value.sql} AS DECIMAL(38, {scale}))" for value in values] if scale <= 18 else refuse(node)
    return [sortable(value) for value in unify(values, node)]


@rule(exp.Column, parts="this table")
def _column(of: Expressions, node: exp.Column) -> Value:
    return of.resolve(node)


@rule(exp.Paren, parts="this")
def _parentheses(of: Expressions, node: exp.Paren) -> Value:
    return of(node.this)


@rule(exp.Null)
def _null(of: Expressions, node: exp.Null) -> Value:
    return Value("NULL", NULL)


@rule(exp.Boolean, parts="this")
def _boolean(of: Expressions, node: exp.Boolean) -> Value:
    return Value("TRUE" if node.this else "FALSE", BOOLEAN)


@rule(exp.Literal, parts="this is_string")
def _literal(of: Expressions, node: exp.Literal) -> Value:
    if not node.is_string:
        return _number(node.this, node)
    return refuse(node) if re.search(r"['\\]", node.this) else Value(f"'{node.this}'", STRING, node.this)


def _number(text: str, node: Any) -> Value:
    kind: T.DataType
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        kind = INT if -(2**31) <= int(text) < 2**31 else LONG
    elif (parts := re.fullmatch(r"-?(0|[1-9][0-9]{0,8})\.([0-9]{1,9})", text)) and (float(text) or text[0] != "-"):
        kind = T.DecimalType(len(parts[1].lstrip("0")) + len(parts[2]), len(parts[2]))
    else:
        refuse(node)
    return Value(f"CAST('{text}' AS {kind.simpleString()})", kind, text if float(text) else text.lstrip("-"))


@rule(exp.Neg, parts="this")
def _negative(of: Expressions, node: exp.Neg) -> Value:
    if isinstance(node.this, exp.Literal) and not node.this.is_string:
        return _number(f"-{node.this.this}", node)
    return Value(f"(-{of.typed(node.this, DOUBLE).sql})", DOUBLE)


CAST_TYPES = {"INT": INT, "BIGINT": LONG, "DOUBLE": DOUBLE, "STRING": STRING, "DATE": DATE}


# sqlglot reads CAST as a TryCast too, but only TRY_CAST has the part `safe`.
@rule(exp.Cast, exp.TryCast, parts="this to")
def _cast(of: Expressions, node: exp.Cast) -> Value:
    value = cast(of(node.this), CAST_TYPES.get(node.to.sql(dialect="spark")) or refuse(node), node)
    return Value(value.sql, value.type)


OPERATORS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.And: "AND",
    exp.Or: "OR",
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
}


@rule(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
def _comparison(of: Expressions, node: Any) -> Value:
    if isinstance(node.this, exp.Predicate | exp.Not) or isinstance(node.expression, exp.Predicate | exp.Not):
        refuse(node)  # sqlglot and Spark may group a chain of comparisons differently.
    left, right = comparable([of(node.this), of(node.expression)], node)
    return Value(f"({left} {OPERATORS[type(node)]} {right})", BOOLEAN)


def _subject(of: Expressions, node: Any) -> Value:
    return refuse(node) if isinstance(node.this, exp.Predicate | exp.Not) else of(node.this)


@rule(exp.Between, parts="this low high")
def _between(of: Expressions, node: exp.Between) -> Value:
    subject = _subject(of, node)
    low, high = (comparable([subject, of(node.args[end])], node) for end in ("low", "high"))
    return Value(f"({low[0]} >= {low[1]} AND {high[0]} <= {high[1]})", BOOLEAN)


@rule(exp.In, parts="this expressions")
def _in(of: Expressions, node: exp.In) -> Value:
    subject, *choices = unify([_subject(of, node), *map(of, node.expressions)], node)
    if not choices or subject.type not in (STRING, *INTEGERS):
        refuse(node)
    return Value(f"({subject.sql} IN ({', '.join(choice.sql for choice in choices)}))", BOOLEAN)


@rule(exp.Is)
def _is_null(of: Expressions, node: exp.Is) -> Value:
    return (
        Value(f"({_subject(of, node).sql} IS NULL)", BOOLEAN) if isinstance(node.expression, exp.Null) else refuse(node)
    )


@rule(exp.And, exp.Or)
def _logic(of: Expressions, node: Any) -> Value:
    return Value(f"({of.condition(node.this)} {OPERATORS[type(node)]} {of.condition(node.expression)})", BOOLEAN)


@rule(exp.Not, parts="this")
def _not(of: Expressions, node: exp.Not) -> Value:
    return Value(f"(NOT {of.condition(node.this)})", BOOLEAN)


@rule(exp.Add, exp.Sub, exp.Mul)
def _arithmetic(of: Expressions, node: Any) -> Value:
    left, right = unify([of(node.this), of(node.expression)], node)
    operator = OPERATORS[type(node)]
    if left.type == DOUBLE:
        return Value(f"({left.sql} {operator} {right.sql})", DOUBLE)
    if left.type not in (INT, LONG):
        refuse(node)
    # Sail wraps around on overflow. Narrowing a wider result fails, as Spark does.
    wide = "BIGINT" if left.type == INT else "DECIMAL(19, 0)"
    exact = f"CAST({left.sql} AS {wide}) {operator} CAST({right.sql} AS {wide})"
    return Value(f"CAST({exact} AS {left.type.simpleString()})", left.type)


@rule(exp.Div, parts="this expression safe")
def _division(of: Expressions, node: exp.Div) -> Value:
    operands = [of(node.this), of(node.expression)]
    if unify(operands, node)[0].type not in (DOUBLE, *INTEGERS):
        refuse(node)
    left, right = (cast(operand, DOUBLE, node) for operand in operands)
    divisor = f"CASE WHEN {left.sql} IS NOT NULL THEN {right.sql} + CAST(0 AS DOUBLE) END"
    return Value(f"({left.sql} / {divisor})", DOUBLE)


@rule(exp.Case, parts="this ifs default")
def _case(of: Expressions, node: exp.Case) -> Value:
    branches = node.args["ifs"]
    if node.this:
        tests = [" = ".join(comparable(unify([of(node.this), of(when.this)], node), node)) for when in branches]
    else:
        tests = [of.condition(when.this) for when in branches]
    *results, default = unify(
        [*(of(when.args["true"]) for when in branches), of(node.args.get("default") or exp.Null())], node
    )
    whens = " ".join(f"WHEN {test} THEN {result.sql}" for test, result in zip(tests, results, strict=True))
    return Value(f"CASE {whens} ELSE {default.sql} END", default.type)


@rule(exp.Coalesce, parts="this expressions")
def _coalesce(of: Expressions, node: exp.Coalesce) -> Value:
    values = unify([of(node.this), *map(of, node.expressions)], node)
    return Value(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


@rule(exp.DPipe, exp.Concat, parts="this expression expressions safe")
def _concatenation(of: Expressions, node: Any) -> Value:
    parts = node.expressions if isinstance(node, exp.Concat) else [node.this, node.expression]
    return (
        Value(f"concat({', '.join(of.typed(part, STRING).sql for part in parts)})", STRING) if parts else refuse(node)
    )


@rule(exp.Trim, parts="this")
def _trim(of: Expressions, node: exp.Trim) -> Value:
    return Value(f"trim({of.typed(node.this, STRING).sql})", STRING)


@rule(exp.Length, parts="this binary")
def _length(of: Expressions, node: exp.Length) -> Value:
    return Value(f"CAST(length({of.typed(node.this, STRING).sql}) AS INT)", INT)


@rule(exp.Round, parts="this decimals")
def _round(of: Expressions, node: exp.Round) -> Value:
    """Spark rounds the double's decimal text half up, so 2.675 gives 2.68 although its bits lie just below."""
    value = of.typed(node.this, DOUBLE).sql
    places = of.typed(node.args["decimals"], INT).literal if node.args.get("decimals") else "0"
    if places not in ("0", "1", "2", "3", "4"):
        refuse(node)
    rounded = f"CAST(CAST(CAST(CAST({value} AS STRING) AS DECIMAL(38, {places})) AS STRING) AS DOUBLE)"
    tiny, exact = (f"abs({value}) < CAST('{bound}' AS DOUBLE)" for bound in ("1e-5", "1e16"))
    return Value(f"CASE WHEN {tiny} THEN CAST(0 AS DOUBLE) WHEN {exact} THEN {rounded} ELSE {value} END", DOUBLE)


@rule(exp.Count, parts="this big_int")
def _count(of: Expressions, node: exp.Count) -> Value:
    if isinstance(node.this, exp.Star):
        only(node.this)
        return Value("count(*)", LONG)
    if isinstance(node.this, exp.Distinct) and len(node.this.expressions) == 1:
        return Value(f"count(DISTINCT {sortable(of(node.this.expressions[0]))})", LONG)
    value = of(node.this or refuse(node))
    return refuse(node) if value.type == NULL else Value(f"count({value.sql})", LONG)


@rule(exp.Sum, parts="this")
def _sum(of: Expressions, node: exp.Sum) -> Value:
    value = of(node.this)
    if value.type in INTEGERS:
        return Value(f"CAST(sum(CAST({value.sql} AS DECIMAL(19, 0))) AS BIGINT)", LONG)
    if isinstance(value.type, T.DecimalType) and value.type.precision <= 28:
        return Value(f"sum({value.sql})", T.DecimalType(value.type.precision + 10, value.type.scale))
    return Value(f"(sum({cast(value, DOUBLE, node).sql}) + CAST(0 AS DOUBLE))", DOUBLE)


@rule(exp.Avg, parts="this")
def _average(of: Expressions, node: exp.Avg) -> Value:
    value = cast(of.typed(node.this, DOUBLE, STRING, *INTEGERS), DOUBLE, node)
    return Value(f"(avg({value.sql}) + CAST(0 AS DOUBLE))", DOUBLE)


@rule(exp.Min, exp.Max, parts="this")
def _extreme(of: Expressions, node: Any) -> Value:
    value = of(node.this)
    if value.type == NULL:
        refuse(node)
    if value.type != DOUBLE:
        return Value(f"{node.key}({value.sql})", value.type)
    # Sail's result depends on where a NaN or an infinity comes, so those are ranked apart from the finite values.
    x, infinity = value.sql, "CAST('Infinity' AS DOUBLE)"
    unusual = f"WHEN isnan({x}) THEN 3 WHEN {x} = {infinity} THEN 2 WHEN {x} = -{infinity} THEN 0"
    rank = f"CASE {unusual} WHEN {x} IS NOT NULL THEN 1 END"
    finite = f"{node.key}(CASE WHEN abs({x}) < {infinity} THEN {x} END)"
    cases = f"WHEN 0 THEN -{infinity} WHEN 1 THEN {finite} WHEN 2 THEN {infinity} WHEN 3 THEN {NAN}"
    return Value(f"CASE {node.key}({rank}) {cases} END", DOUBLE)
