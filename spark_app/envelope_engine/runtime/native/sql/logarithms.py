"""EXP and the logarithms, to Java's last digit.

Spark calls StrictMath, which is defined as fdlibm's approximations. They need only IEEE arithmetic, so the same
operations in the same order give the same bits here.
"""

import struct
from collections.abc import Callable
from typing import Any

from envelope_engine.runtime.native.sql.coercion import taken_as
from envelope_engine.runtime.native.sql.rules import Expressions, Value, arguments, let, name_of, rule, unless
from envelope_engine.runtime.native.sql.to_text import double_literal as number
from envelope_engine.runtime.native.types import DOUBLE

# Each constant in two parts, the first short enough to be multiplied exactly.
LN2_HIGH, LN2_LOW = number(6.93147180369123816490e-01), number(1.90821492927058770002e-10)
LOG10_2_HIGH, LOG10_2_LOW = number(3.01029995663611771306e-01), number(3.69423907715893078616e-13)
LOG2_E, LOG10_E, LN2 = number(1.44269504088896338700), number(4.34294481903251816668e-01), number(0.6931471805599453)
ODD_TERMS = (6.666666666666735130e-01, 2.857142874366239149e-01, 1.818357216161805012e-01, 1.479819860511658591e-01)
EVEN_TERMS = (3.999999999940941908e-01, 2.222219843214978396e-01, 1.531383769920937332e-01)
EXP_TERMS = (
    *(1.66666666666666019037e-01, -2.77777777770155933842e-03, 6.61375632143793436117e-05),
    *(-1.65339022054652515390e-06, 4.13813679705723846039e-08),
)
HALF, THIRD = number(0.5), number(1 / 3)


def _at(high_word: int) -> str:
    """The least double with these upper 32 bits, by which fdlibm chooses its way."""
    return number(struct.unpack(">d", struct.pack(">Q", high_word << 32))[0])


def _polynomial(x: str, terms: tuple[float, ...]) -> str:
    return f"({number(terms[0])} + {x} * {_polynomial(x, terms[1:])})" if terms[1:] else number(terms[0])


def _exponent(x: str) -> str:
    """The whole k for which x / 2^k is from 1 to below 2."""
    mended = "{1} - CAST({0} < pow(2, {1}) AS INT) + CAST({0} >= pow(2, {1} + 1) AS INT)"
    return let(mended.format, x, f"floor(log2({x}))")


def _ln_of_parts(m: str, k: str) -> str:
    def series(m: str, k: str, f: str, s: str, z: str) -> str:
        rest = (
            f"({z} * {_polynomial(f'({z} * {z})', ODD_TERMS)} + {z} * {z} * {_polynomial(f'({z} * {z})', EVEN_TERMS)})"
        )
        half_square, low = f"({HALF} * {f} * {f})", f"{k} * {LN2_LOW}"
        return (
            f"{k} * {LN2_HIGH} - (CASE WHEN {m} < {_at(0x3FF00001)} OR {m} >= {_at(0x3FFFFFFE)} "
            f"THEN {f} * {f} * ({HALF} - {THIRD} * {f}) - {low} "
            f"WHEN {m} >= {_at(0x3FF6147A)} AND {m} < {_at(0x3FF6B852)} "
            f"THEN {half_square} - ({s} * ({half_square} + {rest}) + {low}) "
            f"ELSE {s} * ({f} - {rest}) - {low} END - {f})"
        )

    def around_one(m: str, k: str, f: str) -> str:
        return let(lambda m, k, f, s: let(series, m, k, f, s, f"{s} * {s}"), m, k, f, f"{f} / (2 + {f})")

    is_high = f"{m} >= {_at(0x3FF6A09C)}"
    return let(around_one, m, f"{k} + CAST({is_high} AS INT)", f"CASE WHEN {is_high} THEN {m} / 2 ELSE {m} END - 1")


def _ln(x: str) -> str:
    return let(lambda x, k: let(_ln_of_parts, f"{x} / pow(2, {k})", k), x, _exponent(x))


def _log10(x: str) -> str:
    def of_parts(x: str, k: str) -> str:
        return f"{k} * {LOG10_2_LOW} + {LOG10_E} * {let(_ln, f'{x} / pow(2, {k})')} + {k} * {LOG10_2_HIGH}"

    return let(of_parts, x, let("{0} + CAST({0} < 0 AS INT)".format, _exponent(x)))


def _exp(x: str) -> str:
    def of_rest(k: str, high: str, low: str, r: str) -> str:
        c = f"({r} - {r} * {r} * {_polynomial(f'({r} * {r})', EXP_TERMS)})"
        return f"(1 - (({low} - ({r} * {c}) / (2 - {c})) - {high})) * pow(2, {k})"

    def reduced(k: str, high: str, low: str) -> str:
        return let(of_rest, k, high, low, f"{high} - {low}")

    k = (
        f"CASE WHEN abs({x}) < {_at(0x3FD62E43)} THEN 0 WHEN abs({x}) < {_at(0x3FF0A2B2)} THEN sign({x}) "
        f"ELSE trunc({LOG2_E} * {x} + sign({x}) * {HALF}) END"
    )
    usual = let(lambda x, k: let(reduced, k, f"{x} - {k} * {LN2_HIGH}", f"{k} * {LN2_LOW}"), x, k)
    tiny = f"CASE WHEN abs({x}) < {_at(0x3E300000)} THEN 1 + {x}"
    far = unless(f"abs({x}) > 700", "EXP of so large a number", usual, DOUBLE)
    return f"{tiny} WHEN isnan({x}) THEN {x} ELSE {far} END"


def _of_positive(function: Callable[[str], str], x: str) -> str:
    return let(lambda x: f"CASE WHEN {x} > 0 THEN CASE WHEN isfinite({x}) THEN {function(x)} ELSE {x} END END", x)


@rule("EXP", forms=["EXP({0})"])
def _exponential(of: Expressions, node: Any) -> Value:
    return Value(let(_exp, taken_as(of(*arguments(node, 1)), DOUBLE, node)), DOUBLE)


@rule("LN", "LOG2", "LOG10", forms=["{name}({0})"])
def _logarithm(of: Expressions, node: Any) -> Value:
    found = _of_positive(_log10 if name_of(node) == "LOG10" else _ln, taken_as(of(*arguments(node, 1)), DOUBLE, node))
    return Value(f"({found} / {LN2})" if name_of(node) == "LOG2" else found, DOUBLE)


@rule("LOG", forms=["LOG({0})", "LOG({2|10|0.5}, {0})", "LOG({0}, {1})"])
def _to_a_base(of: Expressions, node: Any) -> Value:
    found = [_of_positive(_ln, taken_as(of(each), DOUBLE, node)) for each in arguments(node, 1, 2)]
    # In a bare division by a constant null, DuckDB would not compute the other side, which may fail.
    return Value(let(lambda *parts: " / ".join(reversed(parts)), *found), DOUBLE)
