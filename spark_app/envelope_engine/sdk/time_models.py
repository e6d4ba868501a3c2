"""What a time model implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from pyspark.sql import Column
from pyspark.sql.types import DataType

from envelope_engine.runtime.expressions import F
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.time_models import TimeModelOptions

OptionsT = TypeVar("OptionsT", bound=TimeModelOptions)
# Values that sort as the times do, one for each of the model's fields.
Instant = Sequence[Column]
# 9999-12-31, where the current version ends.
FAR_FUTURE_MILLIS = 253_402_214_400_000


class TimeModel(Component[OptionsT], ABC):
    """Unless overridden, an instant is a number of milliseconds, and is stored as it is."""

    @abstractmethod
    def takes(self, kind: DataType) -> bool:
        """Whether a field of this type can hold its times."""

    def read(self, fields: Sequence[Column], kind: DataType) -> Instant:
        """Null where the fields hold no time. `kind` is the first field's type."""
        return [fields[0].cast("long")]

    def write(self, instant: Instant) -> Sequence[Column]:
        return instant

    def at(self, millis: int) -> Instant:
        return [F.lit(millis).cast("long")]

    def preceding(self, instant: Instant) -> Instant:
        return [instant[0] - 1]
