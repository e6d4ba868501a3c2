"""Functions with a regular expression, where it means the same to Java and to RE2."""

import re
from typing import Any

from pyspark.sql import types as T
from sqlglot import exp

from envelope_engine.runtime.native.sql.coercion import taken_as
from envelope_engine.runtime.native.sql.operators import subject
from envelope_engine.runtime.native.sql.patterns import Pattern, portable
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
from envelope_engine.runtime.native.types import BOOLEAN, INT, STRING

TEXTS = T.ArrayType(STRING)
# In the forms, a bar stands between choices.
FOUND = r"[a-z]+d|\\d+|\\s|[^0-9]|[ .-]|\\W+|a.*?d|é|(\\w)(\\w)?|(?i)A|[\\d,]+"
PATTERNS = rf"{{{FOUND}|^[^0-9]|(a.)?[0-9]*:|^ *[+-]?[0-9]+$|^..?e|\\b\\w|\\S$}}"


def _applied(text: str, pattern: Pattern, sql: str, kind: T.DataType) -> Value:
    """In `sql`, {text} and {pattern} stand for the two."""

    def body(each: str) -> str:
        found = sql.replace("{pattern}", "\0").replace("{text}", each).replace("\0", text_literal(pattern.for_re2))
        is_unproven = f"regexp_matches({each}, {text_literal(pattern.unproven_texts)})"
        return unless(is_unproven, "this pattern on such text", found, kind) if pattern.unproven_texts else found

    return Value(let(body, text) if pattern.unproven_texts else body(text), kind)


def _operands(of: Expressions, node: Any, least: int, most: int) -> tuple[str, Pattern, list[Any]]:
    text, pattern, *more = arguments(node, least, most)
    return taken_as(of(text), STRING, node), portable(of.text(pattern)), more


@rule(
    exp.RegexpLike,
    "REGEXP_LIKE",
    "RLIKE",
    forms=[f"{{0}} {{|NOT }}RLIKE '{PATTERNS}'", f"{{REGEXP_LIKE|RLIKE}}({{0}}, '{PATTERNS}')"],
)
def _matches(of: Expressions, node: Any) -> Value:
    if name_of(node):
        text, pattern, _ = _operands(of, node, 2, 2)
    else:
        text, pattern = taken_as(subject(of, node), STRING, node), portable(of.text(node.expression))
    if pattern.may_be_empty:
        return _applied(text, pattern, "regexp_matches({text}, {pattern})", BOOLEAN)
    # DuckDB computes this once for each entry of a Parquet dictionary, but the other for each row.
    return _applied(text, pattern, "(regexp_extract({text}, {pattern}) <> '')", BOOLEAN)


@rule("REGEXP_REPLACE", forms=[f"REGEXP_REPLACE({{0}}, '{PATTERNS}', '{{|_|<$0>|$1}}')"])
def _replaced(of: Expressions, node: Any) -> Value:
    """The two step over empty matches differently."""
    text, pattern, [given] = _operands(of, node, 3, 3)

    def respelled(part: re.Match[str]) -> str:
        if part[2] and int(part[2]) <= pattern.groups < 10:
            return f"\\{part[2]}"
        return part[1].replace("\\", "\\\\") if part[1] else refuse(node)

    replacement = re.sub(r"(?s)\\(.)|\$([0-9])|[\\$]", respelled, of.text(given))
    if pattern.may_be_empty or re.search("[{\0]", replacement):
        refuse(node)
    return _applied(text, pattern, f"regexp_replace({{text}}, {{pattern}}, {text_literal(replacement)}, 'g')", STRING)


@rule("REGEXP_EXTRACT", "REGEXP_EXTRACT_ALL", forms=[f"{{name}}({{0}}, '{PATTERNS}'{{|, 0|, 0|, 2}})"])
def _extracted(of: Expressions, node: Any) -> Value:
    text, pattern, index = _operands(of, node, 2, 3)
    group = of.constant(index[0], 0, 9) if index else 1
    if group > pattern.groups or (pattern.may_be_empty and name_of(node) != "REGEXP_EXTRACT"):
        refuse(node)
    if name_of(node) == "REGEXP_EXTRACT":
        return _applied(text, pattern, f"regexp_extract({{text}}, {{pattern}}, {group})", STRING)
    found = f"list_transform(regexp_extract_all({{text}}, {{pattern}}, {group}), lambda e: coalesce(e, ''))"
    return _applied(text, pattern, found, TEXTS)


@rule("REGEXP_COUNT", "REGEXP_SUBSTR", forms=[f"{{name}}({{0}}, '{PATTERNS}')"])
def _found(of: Expressions, node: Any) -> Value:
    text, pattern, _ = _operands(of, node, 2, 2)
    if name_of(node) == "REGEXP_SUBSTR":
        return _applied(text, pattern, "nullif(regexp_extract({text}, {pattern}), '')", STRING)
    count = plain_cast("len(regexp_extract_all({text}, {pattern}))", INT).sql
    return refuse(node) if pattern.may_be_empty else _applied(text, pattern, count, INT)


@rule("SPLIT", forms=[f"SPLIT({{0}}, '{{{FOUND}}}')", "SPLIT({0}, '{ |-|a|de}', {-1|1|2|3})"])
def _split(of: Expressions, node: Any) -> Value:
    text, pattern, given = _operands(of, node, 2, 3)
    limit = of.constant(given[0], -(2**31), 2**31) if given else -1
    if pattern.may_be_empty or pattern.has_anchors:
        refuse(node)
    between = text_literal(pattern.as_text or "")
    parts = _applied(text, pattern, "string_split_regex({text}, {pattern})", TEXTS).sql
    parts = f"string_split({text}, {between})" if pattern.as_text else parts

    def limited(found: str) -> str:
        rest = f"list_append({found}[:{limit - 1}], array_to_string({found}[{limit}:], {between}))"
        if not pattern.as_text:
            return unless(f"len({found}) > {limit}", "more parts than a pattern's limit", found, TEXTS)
        return f"CASE WHEN len({found}) > {limit} THEN {rest} ELSE {found} END"

    return Value(let(limited, parts) if limit > 0 else parts, TEXTS)
