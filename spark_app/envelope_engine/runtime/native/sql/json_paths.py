"""GET_JSON_OBJECT and JSON_TUPLE. What Spark's parser reads otherwise than DuckDB's is left to Spark."""

import re
from typing import Any

from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    refuse,
    rule,
    text_literal,
    unless,
    unproven,
)
from envelope_engine.runtime.native.sql.to_text import as_text
from envelope_engine.runtime.native.types import DOUBLE, STRING

STEP = re.compile(r"\.(\w[\w-]*)|\['(\w[\w -]*)'\]|\[([0-9]{1,9})\]")
# DuckDB takes a last comma, and NaN in any case. It rounds long numbers, and drops the sign of -0.
UNPROVEN = r"(?i),\s*[\]}]|[:,\[]\s*(?:-?(?:nan|inf|[0-9.]{19})|-0[^.0-9])|\\u(?:d|0000)"
# Spark takes single quotes and INF, and stops after the first value.
LENIENT = r"'|NaN|Inf|INF|\\u|\x{FEFF}|\A\s*(?:\[|null)|\}\s*\S"
MAX_KEYS = 100
PATHS = "$.a|$.b.c|$.b|$.l[1]|$.l|$.l[0].x|$[0]|$.none|$.n"


def is_unproven(text: str) -> str:
    return f"regexp_matches({text}, {text_literal(UNPROVEN)})"


def repeats_a_key(document: str) -> str:
    """Of two, DuckDB takes the first."""
    return let(lambda keys: f"len({keys}) <> list_unique({keys})", f"json_keys({document})")


def unquoted(fragment: str) -> str:
    return f"CASE WHEN contains({fragment}, '\\') THEN json_extract_string({fragment}, '$') ELSE {fragment}[2:-2] END"


@rule("GET_JSON_OBJECT", forms=[f"GET_JSON_OBJECT({{js|js|s}}, '{{{PATHS}}}')"] * 3)
def _get_json_object(of: Expressions, node: Any) -> Value:
    text, given = arguments(node, 2)
    return _at_path(of.typed(text, STRING), of.text(given), node)


def json_tuple(of: Expressions, call: Any) -> list[Value]:
    """Of a key that comes twice, it takes the last."""
    given, *keys = arguments(call, 2, MAX_KEYS)
    repeats = f"CASE WHEN json_valid({{0}}) THEN {repeats_a_key('{0}')} END"
    checked = unless(repeats, "JSON with a repeated key", "{0}", STRING)
    text = Value(let(checked.format, of.typed(given, STRING).sql), STRING)
    return [_at_path(text, f"$['{key}']", call) if "'" not in key else refuse(call) for key in map(of.text, keys)]


def _at_path(text: Value, path: str, node: Any) -> Value:
    steps = list(STEP.finditer(path, 1))
    if not (steps and path.startswith("$")) or sum(len(step[0]) for step in steps) != len(path) - 1:
        refuse(node)
    ways = [f"[{int(step[3])}]" if step[3] else f'."{step[1] or step[2]}"' for step in steps]
    odd = unproven("such JSON", STRING)

    def as_spark_writes_it(document: str, found: str) -> str:
        parents = (f"json_extract({document}, '${''.join(ways[:depth])}')" for depth in range(len(ways)))
        # Spark goes on to a repeated key, and writes a null that is an array's element.
        may_find_more = " OR ".join([*map(repeats_a_key, parents), f"{found} IS NOT NULL" if steps[-1][3] else "false"])
        is_plain = rf"NOT regexp_matches({found}, '\\|[:,\[]-?[0-9]+[.eE]')"
        return (
            f"CASE WHEN {found} IS NULL OR {found} = 'null' THEN CASE WHEN {may_find_more} THEN {odd} END "
            f"""WHEN starts_with({found}, '"') THEN {unquoted(found)} """
            f"WHEN regexp_matches({found}, '^-?[0-9]+[.eE]') THEN {as_text(Value(f'CAST({found} AS DOUBLE)', DOUBLE))} "
            f"WHEN {is_plain} THEN {found} ELSE {odd} END"
        )

    def body(document: str) -> str:
        found = let(as_spark_writes_it, document, f"CAST(json_extract({document}, '${''.join(ways)}') AS STRING)")
        may_parse = rf"regexp_matches({document}, '\A[\s\x{{FEFF}}]*[\[{{]') AND {may_be_lenient(document)}"
        return (
            f"CASE WHEN {is_unproven(document)} THEN {odd} WHEN json_valid({document}) THEN {found} "
            f"WHEN {may_parse} OR regexp_matches({document}, '[{{\\[].*[\\x00-\\x1f]') THEN {odd} END"
        )

    return Value(let(body, text.sql), STRING)


def may_be_lenient(text: str) -> str:
    """Whether Spark might read text that DuckDB finds invalid."""
    return f"regexp_matches({text}, {text_literal(LENIENT)})"
