"""A metric's result. A failure is a value, so that it does not take other metrics down."""

import math
from dataclasses import dataclass
from typing import Self, SupportsFloat


@dataclass(frozen=True)
class Measurement:
    value: float | None
    # Why there is no value, or what the value leaves out.
    note: str = ""

    @classmethod
    def of(cls, number: SupportsFloat, note: str = "") -> Self:
        value = float(number)
        return cls(value, note) if math.isfinite(value) else cls(None, "the data holds NaN or infinity")
