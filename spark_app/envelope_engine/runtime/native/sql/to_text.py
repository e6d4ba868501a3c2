"""Values as Spark casts them to text."""

from envelope_engine.runtime.native.sql.rules import Value, let, unless, unproven
from envelope_engine.runtime.native.types import DATE, DOUBLE, STRING, TIMESTAMP, decimal_of, is_decimal

SMALLEST_NORMAL = 2.0**-1022


def double_literal(number: float) -> str:
    return f"CAST('{number!r}' AS DOUBLE)"


def as_text(value: Value) -> str:
    if value.type == STRING:
        return value.sql
    if value.type == DOUBLE:
        return let(_double, value.sql)
    if value.type in (DATE, TIMESTAMP):
        return let(lambda time: with_sparks_year(time, f"CAST({time} AS STRING)"), value.sql)
    text = f"CAST({value.sql} AS STRING)"
    if is_decimal(value.type) and decimal_of(value.type).precision == decimal_of(value.type).scale:
        return f"replace({text}, '.', '0.')"
    return text


def with_sparks_year(time: str, text: str) -> str:
    """`text` starts with the year."""
    early = f"WHEN {time} < DATE '0001-01-01' THEN {unproven('a year before 1 as text', STRING)}"
    return f"CASE {early} WHEN {time} < DATE '10000-01-01' THEN {text} ELSE '+' || {text} END"


def _double(number: str) -> str:
    """Java writes 1.0E7 and 1.0E-4 where DuckDB writes 10000000.0 and 0.0001."""
    size, infinity = f"abs({number})", double_literal(float("inf"))
    is_plain = f"{size} = 0 OR ({size} >= {double_literal(1e-3)} AND {size} < {double_literal(1e7)})"
    # DuckDB writes the fewest digits that tell the double from others. For these, Java before 19 often writes more.
    is_power_of_two = f"{size} = pow(2, round(log2({size})))"
    depends_on_java = (
        f"{size} < {double_literal(SMALLEST_NORMAL)} OR {size} BETWEEN {double_literal(2.0**53)} AND "
        f"{double_literal(1e27)} OR ({size} NOT BETWEEN {double_literal(1e-7)} AND {double_literal(2.0**53)} "
        f"AND {is_power_of_two})"
    )
    digits = unless(depends_on_java, "the text of so large or small a double", f"CAST({size} AS STRING)", STRING)
    sign = f"CASE WHEN {number} < 0 THEN '-' ELSE '' END"
    return (
        f"CASE WHEN {number} IS NULL OR {is_plain} THEN CAST({number} AS STRING) WHEN isnan({number}) THEN 'NaN' "
        f"WHEN {size} = {infinity} THEN {sign} || 'Infinity' ELSE {sign} || {let(_scientific, digits)} END"
    )


def _scientific(text: str) -> str:
    digits = f"replace(split_part({text}, 'e', 1), '.', '')"
    zeros = f"strlen({digits}) - strlen(ltrim({digits}, '0'))"
    whole_digits = f"strlen(split_part(split_part({text}, 'e', 1), '.', 1))"
    power = f"coalesce(TRY_CAST(split_part({text}, 'e', 2) AS INT), 0) + {whole_digits} - 1 - ({zeros})"
    significant = f"trim({digits}, '0')"
    fraction = f"coalesce(nullif({significant}[2:], ''), '0')"
    return f"{significant}[1] || '.' || {fraction} || 'E' || CAST({power} AS STRING)"
