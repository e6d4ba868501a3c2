"""A metric's result. A failure is a value, so that it does not take other metrics down."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, SupportsFloat

NOT_FINITE = "the data or the result holds NaN or infinity"


@dataclass(frozen=True)
class Measurement:
    value: float | None
    # Why there is no value, or what the value leaves out.
    note: str = ""
    # The value that a rank of TOP_N stands for, or what a count is made of.
    label: str | None = None
    samples: Sequence[dict[str, str | None]] = ()
    # False if its step never ran.
    was_tried: bool = True
    # For a metric with `by`, each under a name such as `country=NO`.
    groups: Mapping[str, "Measurement"] | None = None

    @classmethod
    def of(cls, number: SupportsFloat, note: str = "") -> Self:
        value = float(number)
        return cls(value, note) if math.isfinite(value) else cls(None, NOT_FINITE)
