"""Columns, literals, casts, comparisons, logic and choices."""

import math
import re
from functools import reduce
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.casts import NAMED_TYPES, cast, try_cast, type_named
from envelope_engine.runtime.native.sql.coercion import comparable, sortable, unify, unify_strictly
from envelope_engine.runtime.native.sql.dates import TIME_UNITS
from envelope_engine.runtime.native.sql.durations import elapsed, micros_of
from envelope_engine.runtime.native.sql.nesting import member
from envelope_engine.runtime.native.sql.rules import (
    VARIES,
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    plain_cast,
    refuse,
    rule,
    text_literal,
)
from envelope_engine.runtime.native.types import BOOLEAN, DOUBLE, FLOATS, INT, LONG, NULL, STRING, is_nested

MAX_ARGUMENTS = 10_000
MAX_COMPARED_IN_TURN = 10
COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}


@rule(exp.Column, parts="this table db catalog", forms=["{0}", "{st.n|t.st.s|ST.N|mp.a}"])
def _column(of: Expressions, node: exp.Column) -> Value:
    first, *fields = (part.name for part in node.parts)
    if parameter := of.parameters.get(first.lower()):
        return reduce(lambda value, name: member(value, name, node), fields, parameter)
    return of.earlier(node) or of.resolve(node)


@rule(exp.Paren, parts="this", forms=["({0})"])
def _parentheses(of: Expressions, node: exp.Paren) -> Value:
    return of(node.this)


@rule(exp.Null, forms=["CAST(NULL AS {INT|STRING|DATE|DECIMAL(9, 2)})"])
def _null(of: Expressions, node: exp.Null) -> Value:
    return Value("NULL", NULL)


@rule(exp.Boolean, parts="this", forms=["{TRUE|FALSE}"])
def _boolean(of: Expressions, node: exp.Boolean) -> Value:
    return Value("TRUE" if node.this else "FALSE", BOOLEAN)


@rule(
    exp.Literal,
    parts="this is_string",
    forms=[
        "{0|7|300|3000000000|0.0|0.05|1.50|100.00|1e3|2.5E-7|7L|1.5D}",
        r"{'é'|''|'it''s'|'a\'b'|'\t\u00e9\d\\'|'a' 'b'|r'\d'}",
    ],
)
def _literal(of: Expressions, node: exp.Literal) -> Value:
    return Value(text_literal(node.this), STRING, node.this) if node.is_string else number(node.this, node)


def number(text: str, node: Any) -> Value:
    kind: T.DataType
    if re.fullmatch(r"-?[0-9]{1,18}L", text):
        text, kind = text[:-1], LONG
    elif re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,18})?D", text):
        return plain_cast(f"'{text[:-1]}'", DOUBLE)
    elif re.fullmatch(r"-?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        kind = INT if -(2**31) <= int(text) < 2**31 else LONG
    elif (parts := re.fullmatch(r"-?(0|[1-9][0-9]{0,8})?\.([0-9]{1,12})", text)) and (float(text) or text[0] != "-"):
        kind = T.DecimalType(len((parts[1] or "").lstrip("0")) + len(parts[2]), len(parts[2]))
    elif re.fullmatch(r"-?[0-9]+(\.[0-9]+)?[eE][+-]?[0-9]{1,3}", text) and math.isfinite(float(text)):
        return plain_cast(f"'{text}'", DOUBLE)
    else:
        refuse(node)
    return Value(plain_cast(f"'{text}'", kind).sql, kind, text if float(text) else text.lstrip("-"))


# sqlglot reads CAST as a TryCast too, but only TRY_CAST has the part `safe`.
@rule(
    exp.Cast,
    exp.TryCast,
    parts="this to safe",
    forms=[
        *(f"{{|TRY_}}CAST({{0}} AS {name})" for name in NAMED_TYPES),
        "{|TRY_}CAST({0} AS {DECIMAL|DECIMAL(5)|DECIMAL(3, 3)|DECIMAL(12, 2)|DECIMAL(20, 6)|DECIMAL(38, 0)})",
        "{|TRY_}CAST({0} AS DECIMAL(38, 18))",
        "CAST({0} AS {ARRAY<STRING>|ARRAY<BIGINT>|STRUCT<x: DOUBLE, y: STRING>|VARCHAR(2)})",
        "CAST({ts|day|DATE '2024-02-29'} - {0} AS {INT|BIGINT})",
        "{DATE '2024-02-29'|TIMESTAMP '2024-03-31 02:30:00'}",
    ],
)
def _cast(of: Expressions, node: exp.Cast) -> Value:
    kind = type_named(node.to)
    span = elapsed(of, node.this) if kind in (INT, LONG) and not node.args.get("safe") else None
    value = Value(f"({span[0]} // {TIME_UNITS[span[1]]})", LONG) if span else of(node.this)
    converted = (try_cast if node.args.get("safe") else cast)(value, kind, node)
    return Value(converted.sql, converted.type)


@rule("STRING", "INT", "BIGINT", "DOUBLE", "FLOAT", "BOOLEAN", "DATE", "TIMESTAMP", forms=["{name}({0})"])
def _cast_by_name(of: Expressions, node: Any) -> Value:
    converted = cast(of(*arguments(node, 1)), NAMED_TYPES[name_of(node) or ""], node)
    return Value(converted.sql, converted.type)


def subject(of: Expressions, node: Any, part: str = "this") -> Value:
    """sqlglot and Spark may group a chain of comparisons differently."""
    return refuse(node) if isinstance(node.args[part], exp.Predicate | exp.Not) else of(node.args[part])


@rule(
    *COMPARISONS,
    forms=[
        "{0} {=|<>|<|<=|>|>=|<=>|IS DISTINCT FROM} {1}",
        "CAST({0} AS {INT|DECIMAL(9, 1)|STRING}) {=|<|>=} {0|1|-1|0.5|'1'}",
        "CAST({0} AS {DATE|TIMESTAMP|STRING}) {=|<|>=} {'2024-03-31'|'2024-02-29 00:00:01'}",
        "{ROUND|FLOOR|ABS}({0}) {=|<|>=} {0|1|-1}",
        "{0} {+|*|/} {1} {=|<|>=} {0|1|0.5}",
        "{ts|day|LAG(ts) OVER (ORDER BY id)} - {0} {=|<|>=} INTERVAL {0 SECONDS|30 MINUTES|'-1' DAY|400 DAYS|2 WEEKS}",
    ],
)
def _comparison(of: Expressions, node: Any) -> Value:
    if type(node.expression) is exp.Interval:
        micros, _ = elapsed(of, node.this) or refuse(node)
        return Value(f"({micros} {COMPARISONS[type(node)]} {micros_of(node.expression).sql})", BOOLEAN)
    is_ordered = type(node) in (exp.LT, exp.LTE, exp.GT, exp.GTE)
    left, right = comparable(subject(of, node), subject(of, node, "expression"), node, is_ordered)
    return Value(f"({left} {COMPARISONS[type(node)]} {right})", BOOLEAN)


@rule("EQUAL_NULL", forms=["EQUAL_NULL({0}, {1})"])
def _equal_or_both_null(of: Expressions, node: Any) -> Value:
    one, other = map(of, arguments(node, 2))
    return Value(f"({' IS NOT DISTINCT FROM '.join(comparable(one, other, node))})", BOOLEAN)


@rule(exp.Between, parts="this low high", forms=["{0} {|NOT }BETWEEN {1} AND {2}"])
def _between(of: Expressions, node: exp.Between) -> Value:
    value = subject(of, node)
    low, high = (comparable(value, subject(of, node, end), node, is_ordered=True) for end in ("low", "high"))
    return Value(f"({low[0]} >= {low[1]} AND {high[0]} <= {high[1]})", BOOLEAN)


@rule(
    exp.In,
    parts="this expressions query",
    forms=[
        "{0} {|NOT }IN (SELECT {1} FROM t)",
        "{0} {|NOT }IN ({1}, {2})",
        "{0} {|NOT }IN ({1, 2, 7, 300|'a', '', 'é', NULL})",
    ],
)
def _in(of: Expressions, node: exp.In) -> Value:
    if node.args.get("query"):
        subqueries = of.subqueries or refuse(node)
        if type(node.this) is exp.Tuple:
            given = (of(each) if type(each) is exp.Column else refuse(node) for each in node.this.expressions)
            return subqueries.row_among(node, list(given))
        return subqueries.among(node, subject(of, node))
    value, *choices = unify([subject(of, node), *map(of, node.expressions)], node)
    # In a long list, Spark looks a double up by its bits.
    if not choices or is_nested(value.type) or (value.type in FLOATS and len(choices) > MAX_COMPARED_IN_TURN):
        refuse(node)
    return Value(f"({value.sql} IN ({', '.join(choice.sql for choice in choices)}))", BOOLEAN)


@rule(exp.Is, forms=["{0} IS {|NOT }{NULL|NULL|TRUE|FALSE}"])
def _is(of: Expressions, node: exp.Is) -> Value:
    if type(node.expression) is exp.Boolean and (value := subject(of, node)).type == BOOLEAN:
        return Value(f"({value.sql} IS NOT DISTINCT FROM {node.expression.this})", BOOLEAN)
    return Value(f"({subject(of, node).sql} IS NULL)", BOOLEAN) if type(node.expression) is exp.Null else refuse(node)


@rule("ISNULL", "ISNOTNULL", forms=["{name}({0})"])
def _is_null(of: Expressions, node: Any) -> Value:
    return Value(f"({of(*arguments(node, 1)).sql} IS {'NOT ' * (name_of(node) != 'ISNULL')}NULL)", BOOLEAN)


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
    given = arguments(node, 1, MAX_ARGUMENTS) if name_of(node) == "COALESCE" else arguments(node, 2)
    values = unify(list(map(of, given)), node)
    return Value(f"coalesce({', '.join(value.sql for value in values)})", values[0].type)


@rule("NVL2", forms=["NVL2({0}, {1}, {2})"])
def _by_presence(of: Expressions, node: Any) -> Value:
    test, *values = map(of, arguments(node, 3))
    return _choice([f"{test.sql} IS NOT NULL"], values, node)


@rule("DECODE", forms=["DECODE({0}, {1}, {2})", "DECODE({0}, {NULL|1|'a'}, {1}, {0}, {2}, {1})"])
def _decoded(of: Expressions, node: Any) -> Value:
    value, *given = map(of, arguments(node, 3, MAX_ARGUMENTS))
    default = given.pop() if len(given) % 2 else plain_cast("NULL", STRING)
    tests = [" IS NOT DISTINCT FROM ".join(comparable(value, each, node)) for each in given[::2]]
    return _choice(tests, [*given[1::2], default], node)


@rule("ZEROIFNULL", forms=["ZEROIFNULL({0})"])
def _zero_if_null(of: Expressions, node: Any) -> Value:
    value, zero = unify([of(*arguments(node, 1)), number("0", node)], node)
    return Value(f"coalesce({value.sql}, {zero.sql})", value.type)


@rule("NULLIF", "NULLIFZERO", forms=["NULLIF({0}, {1})", "NULLIFZERO({0})"])
def _null_if(of: Expressions, node: Any) -> Value:
    value, other, *_ = *map(of, arguments(node, 2 if name_of(node) == "NULLIF" else 1)), number("0", node)
    # Spark does not take a literal here for one, where that decides a decimal's digits.
    test = " = ".join(comparable(Value(value.sql, value.type), other, node))
    return _choice([test], [Value("NULL", NULL), value], node)


@rule("GREATEST", "LEAST", forms=["{name}({0}, {1})"])
def _greatest(of: Expressions, node: Any) -> Value:
    values = [sortable(v, node) for v in unify_strictly(list(map(of, arguments(node, 2, MAX_ARGUMENTS))), node)]
    if values[0].type not in FLOATS:
        return plain_cast(f"{name_of(node)}({', '.join(value.sql for value in values)})", values[0].type)
    # Of 0.0 and -0.0, Spark keeps the first.
    beats = ">" if name_of(node) == "GREATEST" else "<"
    better = f"CASE WHEN {{0}} IS NULL OR {{1}} {beats} {{0}} THEN {{1}} ELSE {{0}} END"
    return Value(
        reduce(lambda best, next_one: let(better.format, best, next_one), (v.sql for v in values)), values[0].type
    )


@rule("UUID", forms=["LENGTH(UUID())"])
def _uuid(of: Expressions, node: Any) -> Value:
    """Not where a rule would repeat it, and so make another."""
    is_alone = type(node.parent) is exp.Alias or name_of(node.parent) == "LENGTH"
    return Value(f"CAST(uuid() {VARIES} AS STRING)", STRING) if is_alone and not node.expressions else refuse(node)
