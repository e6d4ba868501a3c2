"""Text functions."""

import re
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.arrays import of_known
from envelope_engine.runtime.native.sql.coercion import as_position, function, taken_as, unify
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS, subject
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    name_of,
    plain_cast,
    refuse,
    rule,
    text_literal,
    unless,
)
from envelope_engine.runtime.native.types import BINARY, BOOLEAN, INT, INTEGERS, LONG, STRING

MAX_POSITION = 100_000
IS_ASCII = "strlen({0}) = length({0})"
TRIMS = {"TRIM": "trim", "LTRIM": "ltrim", "RTRIM": "rtrim", "BTRIM": "trim"}
SIDES = {"TRIM BOTH": "trim", "TRIM LEADING": "ltrim", "TRIM TRAILING": "rtrim"}
# What each gives of text or of bytes.
OF_BYTES = {"MD5": "md5", "SHA1": "sha1", "SHA": "sha1"}

function("STARTSWITH", [STRING, STRING], BOOLEAN, "starts_with({0}, {1})")
function("ENDSWITH", [STRING, STRING], BOOLEAN, "ends_with({0}, {1})")
function("CONTAINS", [STRING, STRING], BOOLEAN, "contains({0}, {1})")
function("ASCII", [STRING], INT, "ascii({0})")
function("INSTR", [STRING, STRING], INT, "instr({0}, {1})")
function(
    "FIND_IN_SET",
    [STRING, STRING],
    INT,
    "CASE WHEN {0} || {1} IS NOT NULL THEN coalesce(list_position(string_split({1}, ','), {0}), 0) END",
    "FIND_IN_SET({0}, CONCAT('a,,', {0}, '{|,|,b}'))",
)
function("LOCATE", [STRING, STRING], INT, "instr({1}, {0})")
function(
    "REPEAT", [STRING, INT], STRING, unless(f"{{1}} > {MAX_POSITION}", "so long a text", "repeat({0}, {1})", STRING)
)


@rule("LEVENSHTEIN", forms=["LEVENSHTEIN({0}, {1})", "LEVENSHTEIN(s, CONCAT('é😀', s))"])
def _edits(of: Expressions, node: Any) -> Value:
    """DuckDB counts the edits of bytes, so other letters than ASCII's get one byte each."""

    def recoded(one: str, other: str, letters: str) -> str:
        codes = "array_to_string(list_transform(range(1, 128), lambda e: chr(CAST(e AS INT))), '')"
        both = ", ".join(f"translate({each}, {letters}, {codes})" for each in (one, other))
        return unless(f"length({letters}) > 127", "edits of so many letters", f"levenshtein({both})", LONG)

    def body(one: str, other: str) -> str:
        letters = f"array_to_string(list_distinct(string_split({one} || {other}, '')), '')"
        is_ascii = IS_ASCII.format(f"{one} || {other}")
        return f"CASE WHEN NOT {is_ascii} THEN {let(recoded, one, other, letters)} ELSE levenshtein({one}, {other}) END"

    return plain_cast(let(body, *(_text(of, each) for each in arguments(node, 2))), INT)


def _text(of: Expressions, given: Any) -> str:
    return taken_as(of(given), STRING, given.parent or given)


@rule(
    *TRIMS,
    *SIDES,
    forms=["{TRIM|LTRIM|RTRIM|BTRIM}({0})", "TRIM({BOTH|LEADING|TRAILING} '{a|0 |é}' FROM {0})", "BTRIM({0}, 'a')"],
)
def _trimmed(of: Expressions, node: Any) -> Value:
    name, given = name_of(node) or "", arguments(node, 1, 2)
    if given[1:]:
        text, letters = given if name == "BTRIM" else given[::-1]
        return Value(f"{(TRIMS | SIDES)[name]}({_text(of, text)}, {text_literal(of.text(letters))})", STRING)
    # Spark trims only spaces. Few values have any, and naming the letter makes DuckDB's trim slow.
    is_padded = "starts_with({0}, ' ') OR ends_with({0}, ' ')"
    return Value(
        let(f"CASE WHEN {is_padded} THEN {TRIMS[name]}({{0}}, ' ') ELSE {{0}} END".format, _text(of, given[0])), STRING
    )


@rule("LENGTH", "LEN", "CHAR_LENGTH", "CHARACTER_LENGTH", "OCTET_LENGTH", forms=["{name}({0})"])
def _length(of: Expressions, node: Any) -> Value:
    value = of(*arguments(node, 1))
    if value.type == BINARY:
        return plain_cast(f"octet_length({value.sql})", INT)
    return plain_cast(
        f"{'strlen' if name_of(node) == 'OCTET_LENGTH' else 'length'}({taken_as(value, STRING, node)})", INT
    )


@rule("REVERSE", forms=["REVERSE({0})"])
def _reversed(of: Expressions, node: Any) -> Value:
    value = of(*arguments(node, 1))
    if isinstance(value.type, T.ArrayType):
        return Value(f"list_reverse({value.sql})", value.type)
    # DuckDB reverses what look like letters, and Spark reverses code points.
    by_code_point = "array_to_string(list_reverse(string_split({0}, '')), '')"
    sql = f"CASE WHEN NOT {IS_ASCII} THEN {by_code_point} ELSE reverse({{0}}) END"
    return Value(let(sql.format, taken_as(value, STRING, node)), STRING)


@rule("REPLACE", forms=["REPLACE({0}, {1}{|, 'x'})", "REPLACE({0}, {1}, {2})"])
def _replaced(of: Expressions, node: Any) -> Value:
    text, old, new, *_ = [*(_text(of, each) for each in arguments(node, 2, 3)), "''"]
    return Value(f"replace({text}, {old}, {new})", STRING)


@rule("TRANSLATE", forms=["TRANSLATE({0}, '{aé|0-|abc}', '{|X|_É}')"])
def _translated(of: Expressions, node: Any) -> Value:
    text, *given = arguments(node, 3)
    old, new = map(of.text, given)
    if len(set(old)) < len(old) or not all(0 < ord(letter) < 0x10000 for letter in old + new):
        refuse(node)
    return Value(f"translate({_text(of, text)}, {text_literal(old)}, {text_literal(new)})", STRING)


@rule(exp.DPipe, "CONCAT", parts="this expression safe", forms=["{0} || {1}", "CONCAT({0}, {1}, {2})"])
def _concatenation(of: Expressions, node: Any) -> Value:
    parts = arguments(node, 1, MAX_ARGUMENTS) if name_of(node) else [node.this, node.expression]
    if any(isinstance(part, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Mod) for part in parts) and not name_of(node):
        refuse(node)  # To Spark, || binds as tightly as +.
    values = list(map(of, parts))
    if all(isinstance(value.type, T.ArrayType) for value in values):
        values = unify(values, node)
        return Value(
            of_known(f"list_concat({', '.join(f'{{{n}}}' for n in range(len(values)))})", *values), values[0].type
        )
    return Value(f"({' || '.join(taken_as(value, STRING, node) for value in values)})", STRING)


@rule("CONCAT_WS", forms=["CONCAT_WS({'-'|''|', '}, {0}, {1})"])
def _joined(of: Expressions, node: Any) -> Value:
    separator, *parts = arguments(node, 2, MAX_ARGUMENTS)
    between = text_literal(of.text(separator))
    texts = (
        f"list_aggr({part.sql}, 'string_agg', {between})"
        if part.type == T.ArrayType(STRING)
        else taken_as(part, STRING, node)
        for part in map(of, parts)
    )
    return Value(f"concat_ws({between}, {', '.join(texts)})", STRING)


@rule(
    "SUBSTRING",
    "SUBSTR",
    forms=[
        "{name}({0}, {0|1|2|9|-1|-4}{|, 0|, 1|, 3|, -1})",
        "{name}({0}, {1}, {2})",
        "SUBSTRING({0} FROM 2{| FOR 1})",
    ],
)
def _substring(of: Expressions, node: Any) -> Value:
    text, *given = arguments(node, 2, 3)
    numbers = list(map(of, given))
    if all(each.type == INT and each.literal and 0 <= int(each.literal) < MAX_POSITION for each in numbers):
        start, *length = (int(each.literal or 0) for each in numbers)
        return Value(f"substring({_text(of, text)}, {', '.join(map(str, [start or 1, *length]))})", STRING)
    if [(each.type, each.literal) for each in numbers] == [(INT, "-1"), (INT, "1")]:
        return Value(f"right({_text(of, text)}, 1)", STRING)
    first, size, *_ = [*(plain_cast(as_position(each, node), LONG) for each in numbers), Value(str(2**31 - 1), LONG)]
    # From 0, and perhaps before the text's start.
    at = "CASE WHEN {1} > 0 THEN {1} - 1 WHEN {1} < 0 THEN length({0}) + {1} ELSE 0 END"
    sql = f"substring({{0}}, greatest({at}, 0) + 1, greatest(least({at}, 0) + {{2}}, 0))"
    return Value(of_known(sql, Value(_text(of, text), STRING), first, size), STRING)


@rule("LEFT", "RIGHT", forms=["{name}({0}, {0|1|3|40|-1})", "{name}({0}, {1})"])
def _end(of: Expressions, node: Any) -> Value:
    text, length = arguments(node, 2)
    count = let("CASE WHEN {0} < 0 THEN 0 ELSE {0} END".format, as_position(of(length), node))
    return Value(f"{name_of(node)}({_text(of, text)}, {count})", STRING)


@rule("LPAD", "RPAD", forms=["{name}({0}, {1|2|6}{|, '0'|, 'ab'})"])
def _padded(of: Expressions, node: Any) -> Value:
    text, size, *filling = arguments(node, 2, 3)
    pad = text_literal((of.text(filling[0]) if filling else " ") or refuse(node))
    return Value(f"{name_of(node)}({_text(of, text)}, {of.constant(size, 1, 1000)}, {pad})", STRING)


@rule("SPLIT_PART", "SUBSTRING_INDEX", forms=["{name}({0}, '{ |-|,|a|é|de}', {1|2|5|-1|-2})"])
def _part(of: Expressions, node: Any) -> Value:
    text, delimiter, number = arguments(node, 3)
    letters, count = (
        of.text(delimiter) or refuse(node),
        of.constant(number, -MAX_POSITION, MAX_POSITION) or refuse(node),
    )
    between = text_literal(letters)
    if name_of(node) == "SPLIT_PART" or count in (1, -1):
        sql = f"split_part({_text(of, text)}, {between}, {count})"
    else:
        parts = f"string_split({_text(of, text)}, {between})"
        kept = f":{count}" if count > 0 else f"greatest(1, len({{0}}) + {count + 1}):"
        sql = let(lambda found: f"array_to_string({found}[{kept.format(found)}], {between})", parts)
    # SUBSTRING_INDEX also finds a delimiter that overlaps the one before.
    may_overlap = any(letters.startswith(letters[at:]) for at in range(1, len(letters)))
    return refuse(node) if may_overlap and name_of(node) != "SPLIT_PART" and count != 1 else Value(sql, STRING)


@rule(*OF_BYTES, "SHA2", forms=["{MD5|SHA1|SHA}({0})", "SHA2({0}, {0|256})"])
def _digest(of: Expressions, node: Any) -> Value:
    given, *size = arguments(node, 2 if name_of(node) == "SHA2" else 1)
    value, bits = of.typed(given, STRING, BINARY), of.constant(size[0], 0, 512) or 256 if size else None
    if bits not in (None, 256):
        refuse(node)
    return Value(f"{'sha256' if bits else OF_BYTES[name_of(node) or '']}({value.sql})", STRING)


@rule("HEX", "BASE64", forms=["{name}({0})"])
def _encoded(of: Expressions, node: Any) -> Value:
    value = of.typed(*arguments(node, 1), STRING, BINARY, *INTEGERS * (name_of(node) == "HEX"))
    data = f"encode({value.sql})" if value.type == STRING else value.sql
    if name_of(node) == "HEX":
        return Value(f"hex({plain_cast(data, LONG).sql if value.type in INTEGERS else data})", STRING)
    # Spark breaks the line after 76 letters.
    return Value(f"rtrim(regexp_replace(base64({data}), '.{{76}}', '\\0\r\n', 'g'), '\r\n')", STRING)


@rule("CHR", "CHAR", forms=["{name}({0})"])
def _letter(of: Expressions, node: Any) -> Value:
    number = taken_as(of(*arguments(node, 1)), LONG, node)
    return Value(let("CASE WHEN {0} < 0 THEN '' ELSE chr(CAST({0} % 256 AS INT)) END".format, number), STRING)


@rule(
    exp.Like,
    exp.ILike,
    parts="this expression negate",
    forms=[
        r"{0} {|NOT }{LIKE|ILIKE} '{%|_|a%|%A|%e%|%a%d%|_x_|é|__%|%.%||%\%|%\_%}'",
        "{0} LIKE CONCAT('%', {1}, '%')",
        "{0} {|NOT }{LIKE|ILIKE} {ANY|ALL} ('{a%|%|%E%}'{|, '%e%'|, '_', 'A'})",
    ],
)
def _like(of: Expressions, node: Any) -> Value:
    if type(given := node.expression) not in (exp.Any, exp.All):
        return _like_one(of, node, given)
    patterns = given.this.expressions if type(given.this) is exp.Tuple else [given.this.unnest()]
    tests = [_like_one(of, node, each).sql if each.is_string else refuse(node) for each in patterns or refuse(node)]
    return Value(f"({(' OR ' if type(given) is exp.Any else ' AND ').join(tests)})", BOOLEAN)


def _like_one(of: Expressions, node: Any, given: Any) -> Value:
    text, pattern = taken_as(subject(of, node), STRING, node), of.typed(given, STRING)
    if pattern.literal is None:
        written = let(unless("contains({0}, '\\')", "a pattern with an escape", "{0}", STRING).format, pattern.sql)
    else:
        written = pattern.sql if "\\" not in re.sub(r"\\[\\%_]", "", pattern.literal) else refuse(node)
    if type(node) is exp.ILike:
        text, written = (of(exp.Anonymous(this="LOWER", expressions=[each.copy()])).sql for each in (node.this, given))
    escape = " ESCAPE '\\'" * ("\\" in (pattern.literal or ""))
    if type(node) is exp.ILike and pattern.literal is None:
        refuse(node)
    return Value(f"({text} {'NOT ' if node.args.get('negate') else ''}LIKE {written}{escape})", BOOLEAN)
