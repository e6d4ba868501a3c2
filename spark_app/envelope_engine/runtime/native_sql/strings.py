"""Text functions."""

from typing import Any

from sqlglot import exp

from envelope_engine.runtime.native_sql.coercion import cast, function, is_exact
from envelope_engine.runtime.native_sql.operators import subject
from envelope_engine.runtime.native_sql.rules import Expressions, Value, arguments, name_of, refuse, rule, unless
from envelope_engine.runtime.native_types import BOOLEAN, DATE, INT, STRING, TIMESTAMP

MAX_POSITION = 100_000
# Rust and Spark know different versions of Unicode. These blocks have gained cased letters in the latest ones.
NEW_LETTERS = "\u019b\u0264\u1c89\u1c8a\ua7cb-\ua7df\U00010d40-\U00010d8f\U00016ea0-\U00016edf"
OLD_LETTERS = unless(f"{{0}} RLIKE '[{NEW_LETTERS}]'", "the case of so new a letter", "{0}")

function("UPPER UCASE", [STRING], STRING, f"upper({OLD_LETTERS})")
function("LOWER LCASE", [STRING], STRING, f"lower({OLD_LETTERS})")
for name in ("TRIM", "LTRIM", "RTRIM", "REVERSE", "MD5"):
    function(name, [STRING], STRING, f"{name}({{0}})")
for name in ("STARTSWITH", "ENDSWITH", "CONTAINS"):
    function(name, [STRING, STRING], BOOLEAN, f"{name}({{0}}, {{1}})")
function("LENGTH CHAR_LENGTH", [STRING], INT, "length({0})")
function("INSTR", [STRING, STRING], INT, "instr({0}, {1})")
function(
    "REPLACE", [STRING] * 3, STRING, "CASE WHEN {1} = '' AND {2} IS NOT NULL THEN {0} ELSE replace({0}, {1}, {2}) END"
)


def _as_text(value: Value, node: Any) -> str:
    is_known = value.type in (STRING, DATE, TIMESTAMP) or is_exact(value.type)
    return cast(value, STRING, node).sql if is_known else refuse(node)


@rule(exp.DPipe, "CONCAT", parts="this expression safe", forms=["{0} || {1}", "CONCAT({0}, {1}, {2})"])
def _concatenation(of: Expressions, node: Any) -> Value:
    parts = arguments(node, 1, 100) if name_of(node) else [node.this, node.expression]
    if any(isinstance(part, exp.Add | exp.Sub | exp.Mul | exp.Div) for part in parts) and not name_of(node):
        refuse(node)  # To Spark, || binds as tightly as +.
    return Value(f"concat({', '.join(_as_text(of(part), node) for part in parts)})", STRING)


@rule("CONCAT_WS", forms=["CONCAT_WS({'-'|''|', '}, {0}, {1})"])
def _joined(of: Expressions, node: Any) -> Value:
    separator, *parts = map(of, arguments(node, 2, 100))
    if separator.type != STRING or separator.literal is None:
        refuse(node)
    return Value(f"concat_ws({separator.sql}, {', '.join(_as_text(part, node) for part in parts)})", STRING)


@rule("SUBSTRING", "SUBSTR", forms=["{name}({0}, {0|1|2|9}{|, 0|, 1|, 3})", "SUBSTRING({0} FROM 2{| FOR 1})"])
def _substring(of: Expressions, node: Any) -> Value:
    text, start, *length = arguments(node, 2, 3)
    numbers = [max(1, of.constant(start, 0, MAX_POSITION)), *(of.constant(n, 0, MAX_POSITION) for n in length)]
    return Value(f"substring({of.typed(text, STRING).sql}, {', '.join(map(str, numbers))})", STRING)


@rule("LEFT", "RIGHT", forms=["{name}({0}, {0|1|3|40})"])
def _end(of: Expressions, node: Any) -> Value:
    text, length = arguments(node, 2)
    return Value(f"{name_of(node)}({of.typed(text, STRING).sql}, {of.constant(length, 0, MAX_POSITION)})", STRING)


@rule("LPAD", "RPAD", forms=["{name}({0}, {1|2|6}, '{0| |ab}')"])
def _padded(of: Expressions, node: Any) -> Value:
    given, size, filling = arguments(node, 3)
    text, length, pad = of.typed(given, STRING).sql, of.constant(size, 1, 1000), of.typed(filling, STRING).literal
    # Sail's own functions count what looks like one letter, and Spark counts code points.
    missing = f"left('{(pad or refuse(node)) * length}', greatest({length} - length({text}), 0))"
    parts = (missing, f"left({text}, {length})")
    return Value(f"concat({', '.join(parts if name_of(node) == 'LPAD' else parts[::-1])})", STRING)


@rule("SPLIT_PART", forms=["SPLIT_PART({0}, '{ |-|,|a|é}', {1|2|5})"])
def _part(of: Expressions, node: Any) -> Value:
    text, delimiter, number = arguments(node, 3)
    between = of.typed(delimiter, STRING).literal or refuse(node)
    position = of.constant(number, 1, MAX_POSITION)
    return Value(f"split_part({of.typed(text, STRING).sql}, '{between}', {position})", STRING)


@rule("SHA2", forms=["SHA2({0}, {256|512})"])
def _digest(of: Expressions, node: Any) -> Value:
    text, size = arguments(node, 2)
    bits = of.constant(size, 256, 512)
    return Value(f"sha2({of.typed(text, STRING).sql}, {bits})", STRING) if bits in (256, 512) else refuse(node)


@rule(exp.Like, parts="this expression negate", forms=["{0} {|NOT }LIKE '{%|_|a%|%a|%e%|%a%d%|_x_|é|__%|%.%|}'"])
def _like(of: Expressions, node: exp.Like) -> Value:
    text, pattern = subject(of, node), of.typed(node.expression, STRING)
    if text.type != STRING or pattern.literal is None:
        refuse(node)
    return Value(f"({text.sql} {'NOT ' if node.args.get('negate') else ''}LIKE {pattern.sql})", BOOLEAN)
