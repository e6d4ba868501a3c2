"""Writing and reading times by Spark's datetime patterns."""

import re
from typing import Any

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql.casts import cast, timestamp_at, try_cast
from envelope_engine.runtime.native.sql.coercion import taken_as
from envelope_engine.runtime.native.sql.epochs_and_zones import now
from envelope_engine.runtime.native.sql.rules import (
    Expressions,
    Value,
    arguments,
    failure,
    let,
    name_of,
    refuse,
    rule,
    text_literal,
    unless,
)
from envelope_engine.runtime.native.types import BOOLEAN, DATE, INTEGERS, LONG, STRING, TIMES, TIMESTAMP

DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"
PART = re.compile(r"([A-Za-z])\1*|'([^']+)'(?!')|([^A-Za-z'\[\]{}#\x00])")
WRITTEN = {"yyyy": "%Y", "yy": "%y", "MM": "%m", "M": "%-m", "MMM": "%b", "MMMM": "%B", "dd": "%d", "d": "%-d"}
WRITTEN |= {"HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I", "mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "a": "%p"}
WRITTEN |= {"E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "D": "%-j", "DDD": "%j", "SSS": "%g", "SSSSSS": "%f"}
WRITTEN |= {"X": "Z", "XX": "Z", "XXX": "Z", "Z": "+0000", "xxx": "+00:00"}
# `strftime` has no quarter, so this stands in for it.
QUARTER = "\ue004"
WRITTEN |= {"Q": QUARTER, "QQ": f"0{QUARTER}", "QQQ": f"Q{QUARTER}"}
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
# For reading: the field that each sets, and what it takes.
READ = {"yyyy": ("year", "[0-9]{4}"), "yy": ("year", "[0-9]{2}"), "a": ("half", "[ap]m")}
READ |= {"MMM": ("month", "|".join(name[:3] for name in MONTHS)), "MMMM": ("month", "|".join(MONTHS))}
READ |= {"XXX": ("zone", "z|[+-][0-9]{2}:[0-9]{2}"), "Z": ("zone", "[+-][0-9]{4}")}
for letter, field in zip("MdHhms", ("month", "day", "hour", "hour", "minute", "second"), strict=True):
    READ |= {letter: (field, "[0-9]+"), letter * 2: (field, "[0-9]{2}")}
READ |= {"S" * digits: ("fraction", f"[0-9]{{1,{digits}}}") for digits in range(1, 10)}
PATTERNS = (
    "yyyy|yyyy-MM|yyyyMMdd|dd/MM/yyyy|M/d/yy|d MMM yyyy|MMMM d, yyyy|yyyy-MM-dd HH:mm:ss|yyyy-MM-dd h:mm a"
    r"|yyyy-MM-dd\'T\'HH:mm:ss.SSSXXX|yyyyMMddHHmmss"
)
REREAD = [f"{{name}}(DATE_FORMAT({{0}}, '{each}'), '{each}')" for each in PATTERNS.split("|")[2::3]]


def _parts(pattern: str) -> list[tuple[str, str]]:
    """Each is letters or else plain text."""
    found = list(PART.finditer(pattern))
    if not pattern or sum(len(part[0]) for part in found) != len(pattern):
        raise NeedsSpark(f"the datetime pattern {pattern}")
    return [(part[0], "") if part[1] else ("", part[2] or part[3]) for part in found]


def formatted(time: str, pattern: str) -> str:
    parts = _parts(pattern)
    if any(letters not in WRITTEN for letters, _ in parts if letters) or QUARTER in pattern:
        raise NeedsSpark(f"the datetime pattern {pattern}")
    spelled = text_literal("".join(WRITTEN.get(letters) or text.replace("%", "%%") for letters, text in parts))

    def body(each: str) -> str:
        text = f"strftime({each}, {spelled})"
        text = f"replace({text}, '{QUARTER}', CAST(quarter({each}) AS STRING))" if QUARTER in spelled else text
        return unless(f"year({each}) NOT BETWEEN 1 AND 9999", "so distant a date", text, STRING)

    return let(body, time)


def read_as(text: str, pattern: str) -> str:
    """A timestamp, or null where the text does not fit."""
    parts = _parts(pattern)
    fields = {READ[letters][0]: letters for letters, _ in parts if letters in READ}
    # Java shares the digits of adjacent numbers out by rules of its own, unless all have a fixed width.
    shape = "".join("v" if len(letters) == 1 or "S" in letters else "f" if letters else text for letters, text in parts)
    is_plain = "".join(text for _, text in parts).isascii() and not re.search(
        "v[vf0-9]|[f0-9]v", shape.replace("vf", "v f", pattern.endswith(("SXXX", "SZ")))
    )
    if (
        len(fields) != sum(bool(each) for each, _ in parts)
        or not is_plain
        or ("half" in fields) != ("h" in fields.get("hour", ""))
    ):
        raise NeedsSpark(f"the datetime pattern {pattern}")
    whole = "".join(f"({READ[letters][1]})" if letters else re.escape(text) for letters, text in parts)

    def of_fields(found: str) -> str:
        def number(name: str, default: int) -> str:
            return f"TRY_CAST({found}.{name} AS INT)" if name in fields else str(default)

        month, hour, zone = number("month", 1), number("hour", 0), "0"
        if len(fields.get("month", "")) > 2:
            month = f"list_position({[name[:3] for name in MONTHS]}, lower({found}.month[:3]))"
        year = f"{number('year', 1970)} + {2000 * (fields.get('year') == 'yy')}"
        valid = [f"{month} BETWEEN 1 AND 12", f"{number('minute', 0)} < 60", f"{number('second', 0)} < 60"]
        valid.append(f"{hour} BETWEEN 1 AND 12" if "half" in fields else f"{hour} < 24")
        if "half" in fields:
            hour = f"({hour} % 12 + CASE WHEN lower({found}.half) = 'pm' THEN 12 ELSE 0 END)"
        if "zone" in fields:
            hours, minutes = (f"coalesce(TRY_CAST({found}.zone[{at}] AS INT), 0)" for at in ("2:3", "-2:"))
            valid += [f"{minutes} < 60", f"{hours} * 60 + {minutes} <= 18 * 60"]
            zone = f"({hours} * 60 + {minutes}) * CASE WHEN {found}.zone[1] = '-' THEN -1 ELSE 1 END"
        first, day = f"make_date({year}, {month}, 1)", number("day", 1)
        fraction = f"CAST(rpad({found}.fraction, 6, '0') AS BIGINT)" if "fraction" in fields else "0"
        seconds = f"((({day} - 1) * 24 + {hour}) * 60 + {number('minute', 0)} - {zone}) * 60 + {number('second', 0)}"
        moment = f"make_timestamp(epoch_us({first}) + CAST({seconds} AS BIGINT) * 1000000 + {fraction})"
        is_a_day = f"{day} BETWEEN 1 AND 28 OR {day} BETWEEN 29 AND day(last_day({first}))"
        is_valid = " AND ".join([f"{found}.{next(iter(fields))} <> ''", *valid])
        return f"CASE WHEN {is_valid} THEN CASE WHEN {is_a_day} THEN {moment} END END"

    def body(each: str) -> str:
        anchored = text_literal(rf"(?i)\A{whole}\z")
        found = f"regexp_extract({each}, {anchored}, {list(fields)})"
        # A year may have a sign and more digits, and Java folds the case of more letters.
        is_odd = f"regexp_matches({each}, '(?:^|[^0-9])[+-][0-9]{{5}}|^[+-]|[0-9]{{19}}|0000[-/ ]|[^\\x00-\\x7f]')"
        return unless(is_odd, "so unusual a time as text", let(of_fields, found), TIMESTAMP)

    return let(body, text) if fields else failure("'a pattern with no field'", TIMESTAMP)


def _parsed(of: Expressions, node: Any, or_null: bool, default: str | None = None) -> Value:
    """The timestamp of a function's first argument, by the pattern in its second."""
    given, *named = arguments(node, 1, 2)
    value, pattern = of(given), of.text(named[0]) if named else default
    is_seconds = value.type in INTEGERS and name_of(node) == "TO_TIMESTAMP" and not named
    if is_seconds or (value.type in TIMES and not (named and or_null)):
        return cast(value, TIMESTAMP, node)
    if value.type != STRING:
        refuse(node)
    if pattern is None:
        return (try_cast if or_null else cast)(value, TIMESTAMP, node)

    def checked(each: str) -> str:
        misfit = failure(f"""'the text "' || {each} || '" does not fit its pattern'""", TIMESTAMP)
        return f"coalesce({read_as(each, pattern)}, {misfit})"

    return Value(read_as(value.sql, pattern) if or_null else let(checked, value.sql), TIMESTAMP)


@rule("TO_TIMESTAMP", "TRY_TO_TIMESTAMP", forms=["{name}({0})", f"{{name}}({{0}}, '{{{PATTERNS}}}')", *REREAD])
def _to_timestamp(of: Expressions, node: Any) -> Value:
    return _parsed(of, node, or_null=name_of(node) != "TO_TIMESTAMP")


@rule("TO_DATE", "TRY_TO_DATE", forms=["{name}({0})", "{name}({0}, 'yyyy-MM-dd')", *REREAD[:1]])
def _to_date(of: Expressions, node: Any) -> Value:
    or_null = name_of(node) != "TO_DATE"
    if len(node.expressions) == 2:
        return cast(_parsed(of, node, or_null), DATE, node)
    return (try_cast if or_null else cast)(of.typed(*arguments(node, 1), STRING, *TIMES), DATE, node)


@rule("UNIX_TIMESTAMP", "TO_UNIX_TIMESTAMP", forms=["{name}({0})", "{name}({0}, 'yyyy-MM-dd')"])
def _seconds(of: Expressions, node: Any) -> Value:
    is_now = not node.expressions and name_of(node) == "UNIX_TIMESTAMP"
    moment = now(node) if is_now else _parsed(of, node, or_null=False, default=DEFAULT_PATTERN)
    return Value(f"(epoch_us({moment.sql}) // 1000000)", LONG)


@rule(
    "DATE_FORMAT",
    "TO_CHAR",
    "TO_VARCHAR",
    forms=[f"{{name}}({{0}}, '{{{PATTERNS}}}')", "{name}({0}, '{EEE, D|EEEE hh.m.s|SSSSSS Z|yyyy-Q|QQ QQQ}')"],
)
def _format(of: Expressions, node: Any) -> Value:
    given, pattern = arguments(node, 2)
    value = of(given) if name_of(node) == "DATE_FORMAT" else of.typed(given, *TIMES)
    return Value(formatted(taken_as(value, TIMESTAMP, node), of.text(pattern)), STRING)


@rule("FROM_UNIXTIME", forms=["FROM_UNIXTIME({0}{|, 'yyyy-MM-dd'})", "FROM_UNIXTIME({0} / 1000)"])
def _from_seconds(of: Expressions, node: Any) -> Value:
    given, *named = arguments(node, 1, 2)
    seconds = value if (value := of(given)).type not in (*TIMES, BOOLEAN) else refuse(node)
    moment = timestamp_at(f"multiply({cast(seconds, LONG, node).sql}, 1000000)")
    return Value(formatted(moment, of.text(named[0]) if named else DEFAULT_PATTERN), STRING)
