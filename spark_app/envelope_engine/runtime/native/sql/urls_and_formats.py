"""Taking URLs and lists of pairs apart, and filling a format."""

import re
from typing import Any

from pyspark.sql import types as T

from envelope_engine.runtime.native.sql.numbers import unscaled
from envelope_engine.runtime.native.sql.operators import MAX_ARGUMENTS
from envelope_engine.runtime.native.sql.patterns import portable
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    let,
    refuse,
    rule,
    text_literal,
    unless,
)
from envelope_engine.runtime.native.types import DOUBLE, INTEGERS, STRING, decimal_of, is_exact

LABEL = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
LETTER = r"[\w.!~*'():@&=+$,;/-]|%[0-9A-Fa-f]{2}"
HOST = rf"(?:{LABEL}\.)*[A-Za-z](?:-*[A-Za-z0-9])*"
# What Java's URI certainly takes: a URL with a host's name, or a path from the root.
USUAL_URL = rf"(?:[A-Za-z][A-Za-z0-9+.-]*://{HOST}(?::[0-9]{{1,5}})?)?(?:/(?:{LETTER})*)?"
USUAL_URL += rf"(?:\?(?:{LETTER}|[?\[\]])*)?(?:#(?:{LETTER}|[?\[\]])*)?"
# Of such a URL. Where the pattern does not match, the part is null.
URL_PARTS = {
    "PROTOCOL": r"\A([^:/?#]+):",
    "HOST": r"\A[^:/?#]+://([^:/?#]+)",
    "PATH": r"\A(?:[^:/?#]+://[^/?#]+)?([^?#]*)",
    "QUERY": r"\A[^?#]*\?([^#]*)",
    "REF": "#(.*)",
}
URL_STARTS = "'{https://Example.com|http://a-b.example.com:80/p/|/p?|/?k=1&q=|ftp://x/?q=#|//|http://1.2/|}'"
MAX_PLACES = 8
DIRECTIVE = re.compile("%(%|s|d|0[1-9][0-9]?d)")


@rule(
    "PARSE_URL",
    forms=[
        f"PARSE_URL(CONCAT({URL_STARTS}, {{0}}), '{{{'|'.join(URL_PARTS)}}}')",
        f"PARSE_URL(CONCAT({URL_STARTS}, {{0}}, '{{|&q=2|#q=3}}'), 'QUERY', 'q')",
    ],
)
def _url_part(of: Expressions, node: Any) -> Value:
    url, part, *key = arguments(node, 2, 3)
    pattern = URL_PARTS.get(of.text(part)) or refuse(node)
    if key:
        is_plain = of.text(part) == "QUERY" and re.fullmatch(r"[\w-]+", of.text(key[0]), re.ASCII)
        pattern = rf"\A[^?#]*\?(?:[^#]*?&)??{of.text(key[0])}=([^&#]*)" if is_plain else refuse(node)

    def body(each: str) -> str:
        is_odd = f"NOT regexp_full_match({each}, {text_literal(USUAL_URL)}) OR starts_with({each}, '//')"
        found = f"CASE WHEN regexp_matches({each}, '{pattern}') THEN regexp_extract({each}, '{pattern}', 1) END"
        return unless(is_odd, "so unusual a URL", found, STRING)

    return Value(let(body, of.typed(url, STRING).sql), STRING)


@rule("STR_TO_MAP", forms=["STR_TO_MAP({0}{|, '-'|, ' ', '-'|, ';', ','|, '&', 'a'})"])
def _pairs(of: Expressions, node: Any) -> Value:
    """Both refuse a key that is repeated."""
    text, *given = arguments(node, 1, 3)
    patterns = [*map(of.text, given), *(",", ":")[len(given) :]]
    between, within = (portable(each).as_text or refuse(node) for each in patterns)
    at = f"instr(e, {text_literal(within)})"
    key, value = f"CASE WHEN {at} > 0 THEN left(e, {at} - 1) ELSE e END", f"substring(e, {at} + {len(within)})"

    def body(pairs: str) -> str:
        values = f"list_transform({pairs}, lambda e: CASE WHEN {at} > 0 THEN {value} END)"
        return f"map(list_transform({pairs}, lambda e: {key}), {values})"

    pairs = f"string_split({of.typed(text, STRING).sql}, {text_literal(between)})"
    return Value(let(body, pairs), T.MapType(STRING, STRING))


@rule("FORMAT_STRING", "PRINTF", forms=["{name}('{%s|%d|é%05d|%02d%%}-%s', {0}, {1})"])
def _filled(of: Expressions, node: Any) -> Value:
    """Only with text and whole numbers. Java prints a date as its number, and a null as `null`."""
    written, *given = arguments(node, 1, MAX_ARGUMENTS)
    pieces = DIRECTIVE.split(of.text(written))
    if any("%" in text for text in pieces[::2]) or len(given) != sum(each != "%" for each in pieces[1::2]):
        refuse(node)
    operands = iter(given)

    def printed(directive: str) -> str:
        if directive == "%":
            return "'%'"
        value = of.typed(next(operands), *INTEGERS, *[STRING] * (directive == "s"))
        width = int(directive[:-1] or 0)
        text = f"printf('%{directive}', {value.sql})" if width else f"CAST({value.sql} AS STRING)"
        return f"coalesce({text}, '{'null':>{width}}')"

    parts = (printed(piece) if index % 2 else text_literal(piece) for index, piece in enumerate(pieces))
    return Value(f"({' || '.join(parts)})", STRING)


@rule("FORMAT_NUMBER", forms=["FORMAT_NUMBER({0}, {0|1|2|4})", "FORMAT_NUMBER({0} {/ 8|* 0.125|* 1000.5}, {0|1|2})"])
def _with_thousands(of: Expressions, node: Any) -> Value:
    """Java rounds a half to the even digit, and keeps the sign of what becomes zero."""
    given, digits = arguments(node, 2)
    value, places = of(given), of.constant(digits, 0, MAX_PLACES)
    if value.type == DOUBLE:
        # Java starts from the shortest digits, and misjudges a half that has only zeros before it.
        is_unusual = f"NOT abs({{0}}) < 1e{14 - places} OR abs({{0}}) * 1e{places} BETWEEN 0.49 AND 0.51"
        written = f"format('{{{{:,.{places}f}}}}', abs({{0}}))"
        signed = f"CASE WHEN signbit({{0}}) THEN '-' ELSE '' END || {written}"
        return Value(let(unless(is_unusual, "the format of such a double", signed, STRING).format, value.sql), STRING)
    kind = decimal_of(value.type) if is_exact(value.type) else refuse(node)
    dropped, size = 10 ** max(0, kind.scale - places), 10**places
    is_odd = f"abs({{0}}) // {dropped} % 2"
    rounded = f"(abs({{0}}) * 2 + {dropped} - 1 + {is_odd}) // {2 * dropped}" if dropped > 1 else "abs({0})"
    kept = f"CAST({rounded} * {10 ** max(0, places - kind.scale)} AS BIGINT)"
    fraction = f" || '.' || lpad(CAST({kept} % {size} AS STRING), {places}, '0')" * bool(places)
    sql = f"CASE WHEN {{0}} < 0 THEN '-' ELSE '' END || format('{{{{:,}}}}', {kept} // {size}){fraction}"
    return Value(let(sql.format, unscaled(value)), STRING)
