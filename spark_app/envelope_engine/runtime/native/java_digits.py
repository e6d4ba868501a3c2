"""The digits that Java 17 writes for a double, which for some are more than the fewest that identify it.

Java divides out one digit after another until it is within half a step of the double. It takes a quarter step for
a power of two, works in 64 bits where they seem enough, and has a short cut for whole numbers.
"""

import math

BITS, SMALLEST_POWER = 53, -1074
LOG_OF_TWO = 0.301029995663981


def java_digits(number: float) -> str:
    """Of a positive, finite number, as `<digits>e<power of ten>`."""
    fraction, exponent = math.frexp(number)
    step = max(exponent - BITS, SMALLEST_POWER)
    if number.is_integer() and exponent <= 63:
        dropped = len(str(1 << max(0, step - 2))) - 1
        return f"{(int(number) + 10**dropped // 2) // 10**dropped}e{dropped}"
    power = math.floor((2 * fraction - 1.5) * 0.289529654 + 0.176091259 + (exponent - 1) * LOG_OF_TWO)
    whole = int(math.ldexp(number, -step))
    zeros = (whole & -whole).bit_length() - 1
    odd = whole >> zeros
    # The number is rest / unit times ten to the power, and `margin` is half a step in the same measure.
    twos = (step + zeros, power, step - 1 - (odd == 1))
    rest_twos, unit_twos, margin_twos = (each - min(twos) for each in twos)
    fives, unit_fives = max(0, -power), max(0, power)
    rest, unit, margin = odd * 5**fives << rest_twos, 5**unit_fives << unit_twos, 5**fives << margin_twos
    size = max(odd.bit_length() + rest_twos + _bits_of_fives(fives), unit_twos + 1 + _bits_of_fives(unit_fives + 1))
    digits, count = _divide(rest, unit, margin, 32 if size < 32 else 64 if size < 64 else None)
    return f"{digits}e{power - count + 1}"


def _bits_of_fives(count: int) -> int:
    return 3 * count if count > 26 else int(5**count - 1).bit_length()


def _divide(rest: int, unit: int, margin: int, width: int | None) -> tuple[int, int]:
    """The digits as a number, and how many were divided out. With a `width`, sums overflow as Java's do."""

    def kept(value: int) -> int:
        return (value + (1 << width - 1)) % (1 << width) - (1 << width - 1) if width else value

    digits = count = 0
    may_round_down = may_round_up = False
    while count < 2 or not (may_round_down or may_round_up):
        digit, rest = divmod(rest, unit)
        digits, count, rest, margin = 10 * digits + digit, count + 1, 10 * rest, kept(10 * margin)
        may_round_down = rest < margin or margin <= 0
        may_round_up = kept(rest + margin) + (not width) > 10 * unit or margin <= 0
    excess = kept(2 * rest - 10 * unit)
    return digits + (may_round_up and (not may_round_down or excess > 0 or (excess == 0 and digits % 2))), count
