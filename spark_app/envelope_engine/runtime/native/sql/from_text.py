"""Casts of text. Usual spellings are read here, and whatever else Spark might accept is left to it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import types as T

from envelope_engine.core import spellings
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.rules import Value, failure, let, plain_cast, text_literal, unproven
from envelope_engine.runtime.native.types import BOOLEAN, DATE, FLOATS, INTEGERS, TIMESTAMP, TIMESTAMP_NTZ, sql_name

ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_TIMESTAMP = ISO_DATE + "(?:[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:[.][0-9]{1,6})?Z?)?"
TIME_PARTS = r"^ *([0-9-]+)(?:[T ]([0-9]+):([0-9]+)(?::([0-9]+)[.]?([0-9]*))? ?(Z|UTC|[+-][0-9]{2})?:?([0-9]*))?"
# Spark's optimizer reads these where the text is a constant.
NAMED_DAYS = "(?:epoch|now|today|yesterday|tomorrow).*"
MAX_OFFSET_MINUTES = 18 * 60


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {text_literal(pattern)})"


def _directly(text: str, to: str) -> str:
    return f"TRY_CAST({text} AS {to})"


def _date(text: str, to: str) -> str:
    """Spark ignores what follows the day."""
    day = f"regexp_extract({text}, '[0-9-]+')"
    return _directly(f"CASE WHEN {_matches(text, ISO_DATE)} THEN {text} ELSE {day} END", to)


def _timestamp(text: str, to: str) -> str:
    def of_parts(parts: str) -> str:
        hour, minute, second, zone_hours, zone_minutes = (
            f"coalesce(TRY_CAST({parts}.{name} AS BIGINT), 0)" for name in ("h", "m", "s", "zone", "zone_m")
        )
        offset = f"(abs({zone_hours}) * 60 + {zone_minutes})"
        # Spark takes a zone only after seconds.
        is_valid = (
            f"{hour} < 24 AND {minute} < 60 AND {second} < 60 AND {zone_minutes} < 60 "
            f"AND {offset} <= {MAX_OFFSET_MINUTES} AND ({parts}.s <> '' OR {parts}.zone = '')"
        )
        minutes = f"{hour} * 60 + {minute} + CASE WHEN starts_with({parts}.zone, '-') THEN {offset} ELSE -{offset} END"
        micros = f"(({minutes}) * 60 + {second}) * 1000000 + CAST(rpad({parts}.fraction, 6, '0') AS BIGINT)"
        return f"CASE WHEN {is_valid} THEN make_timestamp(epoch_us(TRY_CAST({parts}.day AS DATE)) + {micros}) END"

    parts = f"regexp_extract({text}, '{TIME_PARTS}', ['day', 'h', 'm', 's', 'fraction', 'zone', 'zone_m'])"
    return f"CASE WHEN {_matches(text, ISO_TIMESTAMP)} THEN {_directly(text, to)} ELSE {let(of_parts, parts)} END"


@dataclass(frozen=True)
class Spellings:
    # For these, `read` gives Spark's value, or null where Spark finds none.
    usual: str
    # All that Spark might accept, in any letter case and between any blanks.
    possible: str
    read: Callable[[str, str], str] = _directly


DECIMAL = Spellings(r"[+-]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)", r"[+-]?[\pN.]+(?:e[+-]?\pN+)?")
SPELLINGS: dict[T.DataType, Spellings] = {
    **dict.fromkeys(INTEGERS, Spellings(spellings.INTEGER, spellings.INTEGER)),
    **dict.fromkeys(
        FLOATS, Spellings(spellings.FLOATING, rf"(?:{spellings.REAL})[df]?|[+-]?(?:0x.*|nan|inf|infinity)")
    ),
    TIMESTAMP_NTZ: Spellings(
        ISO_TIMESTAMP, rf"[+T-]?[0-9]+(?:[:-].*)?|{NAMED_DAYS}", lambda text, to: _directly(f"trim({text})", to)
    ),
    BOOLEAN: Spellings(
        spellings.BOOLEAN, "[tfyn01]|true|false|yes|no", lambda text, to: _directly(f"trim({text})", to)
    ),
    DATE: Spellings(rf"{spellings.DATE}(?:[T ].*)?", rf"[+-]?[0-9]{{4,7}}(?:-.*)?|{NAMED_DAYS}", _date),
    TIMESTAMP: Spellings(spellings.TIMESTAMP, rf"[+T-]?[0-9]+(?:[:-].*)?|{NAMED_DAYS}", _timestamp),
}


def parsed(text: Value, to: T.DataType, or_null: bool) -> Value:
    """`or_null` makes it a TRY_CAST."""
    spellings, name = SPELLINGS.get(to, DECIMAL), sql_name(to)
    usual, possible = f" *(?:{spellings.usual}) *", f"(?is)[^!-~]*(?:{spellings.possible})[^!-~]*"
    if text.literal is not None and not or_null:
        if not re.fullmatch(usual, text.literal):
            raise NeedsSpark(f"the text '{text.literal}' as {name}")
        if to == DATE and re.fullmatch(ISO_DATE, text.literal):
            return plain_cast(text.sql, to)

    def body(each: str) -> str:
        read = f"WHEN {_matches(each, usual)} THEN {spellings.read(each, name)}"
        if or_null:
            return (
                f"CASE {read} WHEN {_matches(each, possible)} THEN {unproven(f'so unusual a {name} as text', to)} END"
            )
        misfit = failure(f"""'the value "' || {each} || '" cannot be cast to {name}'""", to)
        return f"coalesce(CASE {read} END, {misfit})"

    return as_printed(text, to, body) if to in INTEGERS else Value(let(body, text.sql), to)


def as_printed(text: Value, to: T.DataType, otherwise: Callable[[str], str]) -> Value:
    """Most whole numbers are spelt as they are printed, which is quicker to see than to match."""

    def chosen(each: str, number: str) -> str:
        return f"CASE WHEN CAST({number} AS STRING) = {each} THEN {number} ELSE {otherwise(each)} END"

    return Value(let(lambda each: let(chosen, each, _directly(each, sql_name(to))), text.sql), to)
