"""Text functions."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import function
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS, subject
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, name_of, refuse, rule
from envelope_engine.runtime.native.sql.to_text import as_text
from envelope_engine.runtime.native.types import BOOLEAN, INT, NULL, STRING

MAX_POSITION = 100_000
IS_ASCII = "strlen({0}) = length({0})"

# Spark trims only spaces. Few values have any, and naming the letter makes DuckDB's trim slow.
for name in ("TRIM", "LTRIM", "RTRIM"):
    is_padded = "starts_with({0}, ' ') OR ends_with({0}, ' ')"
    function(name, [STRING], STRING, f"CASE WHEN {is_padded} THEN {name}({{0}}, ' ') ELSE {{0}} END")
# DuckDB reverses what look like letters, and Spark reverses code points.
BY_CODE_POINT = "array_to_string(list_reverse(string_split({0}, '')), '')"
function("REVERSE", [STRING], STRING, f"CASE WHEN NOT {IS_ASCII} THEN {BY_CODE_POINT} ELSE reverse({{0}}) END")
function("MD5", [STRING], STRING, "md5({0})")
function("STARTSWITH", [STRING, STRING], BOOLEAN, "starts_with({0}, {1})")
function("ENDSWITH", [STRING, STRING], BOOLEAN, "ends_with({0}, {1})")
function("CONTAINS", [STRING, STRING], BOOLEAN, "contains({0}, {1})")
function("LENGTH CHAR_LENGTH", [STRING], INT, "length({0})")
function("ASCII", [STRING], INT, "ascii({0})")
function("INSTR", [STRING, STRING], INT, "instr({0}, {1})")
function("REPLACE", [STRING] * 3, STRING, "replace({0}, {1}, {2})")


def _as_text(value: Value, node: Any) -> str:
    return refuse(node) if value.type == NULL else as_text(value)


@rule(exp.DPipe, "CONCAT", parts="this expression safe", forms=["{0} || {1}", "CONCAT({0}, {1}, {2})"])
def _concatenation(of: Expressions, node: Any) -> Value:
    parts = arguments(node, 1, MAX_ARGUMENTS) if name_of(node) else [node.this, node.expression]
    if any(isinstance(part, exp.Add | exp.Sub | exp.Mul | exp.Div) for part in parts) and not name_of(node):
        refuse(node)  # To Spark, || binds as tightly as +.
    return Value(f"({' || '.join(_as_text(of(part), node) for part in parts)})", STRING)


@rule("CONCAT_WS", forms=["CONCAT_WS({'-'|''|', '}, {0}, {1})"])
def _joined(of: Expressions, node: Any) -> Value:
    separator, *parts = map(of, arguments(node, 2, MAX_ARGUMENTS))
    if separator.type != STRING or separator.literal is None:
        refuse(node)
    return Value(f"concat_ws({separator.sql}, {', '.join(_as_text(part, node) for part in parts)})", STRING)


@rule(
    "SUBSTRING",
    "SUBSTR",
    forms=["{name}({0}, {0|1|2|9}{|, 0|, 1|, 3})", "{name}({0}, -1{|, 1})", "SUBSTRING({0} FROM 2{| FOR 1})"],
)
def _substring(of: Expressions, node: Any) -> Value:
    text, start, *length = arguments(node, 2, 3)
    # DuckDB counts otherwise from before the text's start, where -1 never is.
    numbers = [of.constant(start, -1, MAX_POSITION) or 1, *(of.constant(n, 0, MAX_POSITION) for n in length)]
    return Value(f"substring({of.typed(text, STRING).sql}, {', '.join(map(str, numbers))})", STRING)


@rule("LEFT", "RIGHT", forms=["{name}({0}, {0|1|3|40})"])
def _end(of: Expressions, node: Any) -> Value:
    text, length = arguments(node, 2)
    return Value(f"{name_of(node)}({of.typed(text, STRING).sql}, {of.constant(length, 0, MAX_POSITION)})", STRING)


@rule("LPAD", "RPAD", forms=["{name}({0}, {1|2|6}, '{0| |ab}')"])
def _padded(of: Expressions, node: Any) -> Value:
    given, size, filling = arguments(node, 3)
    text, length, pad = of.typed(given, STRING).sql, of.constant(size, 1, 1000), of.typed(filling, STRING)
    return Value(f"{name_of(node)}({text}, {length}, {pad.sql})", STRING) if pad.literal else refuse(node)


@rule("SPLIT_PART", forms=["SPLIT_PART({0}, '{ |-|,|a|é}', {1|2|5})"])
def _part(of: Expressions, node: Any) -> Value:
    text, delimiter, number = arguments(node, 3)
    between, position = of.typed(delimiter, STRING), of.constant(number, 1, MAX_POSITION)
    if not between.literal:
        refuse(node)
    return Value(f"split_part({of.typed(text, STRING).sql}, {between.sql}, {position})", STRING)


@rule("SHA2", forms=["SHA2({0}, {256|512})"])
def _digest(of: Expressions, node: Any) -> Value:
    text, size = arguments(node, 2)
    bits = of.constant(size, 256, 512)
    return Value(f"sha{bits}({of.typed(text, STRING).sql})", STRING) if bits in (256, 512) else refuse(node)


@rule(exp.Like, parts="this expression negate", forms=["{0} {|NOT }LIKE '{%|_|a%|%a|%e%|%a%d%|_x_|é|__%|%.%|}'"])
def _like(of: Expressions, node: exp.Like) -> Value:
    text, pattern = subject(of, node), of.typed(node.expression, STRING)
    if text.type != STRING or pattern.literal is None or "\\" in pattern.literal:
        refuse(node)
    return Value(f"({text.sql} {'NOT ' if node.args.get('negate') else ''}LIKE {pattern.sql})", BOOLEAN)
