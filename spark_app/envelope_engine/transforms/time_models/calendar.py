"""Times as timestamps, dates and their text."""

from collections.abc import Sequence
from typing import TypeVar

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.time_models import Instant, TimeModel
from envelope_engine.spec.options.time_models import StringDateOptions, StringDatetimeOptions, TimestampOptions

OptionsT = TypeVar("OptionsT", StringDateOptions, StringDatetimeOptions)
MILLIS_A_DAY = 86_400_000


class TimestampTimeModel(TimeModel[TimestampOptions]):
    def takes(self, kind: T.DataType) -> bool:
        return isinstance(kind, T.TimestampType | T.TimestampNTZType)

    def read(self, fields: Sequence[Column], kind: T.DataType) -> Instant:
        return [F.unix_micros(fields[0].cast("timestamp"))]

    def write(self, instant: Instant) -> Sequence[Column]:
        return [F.timestamp_micros(instant[0])]

    def at(self, millis: int) -> Instant:
        return super().at(millis * 1000)


class TextTimeModel(TimeModel[OptionsT]):
    def takes(self, kind: T.DataType) -> bool:
        return isinstance(kind, T.StringType)

    def read(self, fields: Sequence[Column], kind: T.DataType) -> Instant:
        if isinstance(kind, T.DateType):
            return [F.unix_millis(fields[0].cast("timestamp"))]
        return [F.unix_millis(F.try_to_timestamp(F.trim(fields[0]), F.lit(self.options.format)))]

    def write(self, instant: Instant) -> Sequence[Column]:
        return [F.date_format(F.timestamp_millis(instant[0]), self.options.format)]

    def at(self, millis: int) -> Instant:
        """No finer than the format."""
        return self.read(self.write(super().at(millis)), T.StringType())


class StringDatetimeTimeModel(TextTimeModel[StringDatetimeOptions]):
    pass


class StringDateTimeModel(TextTimeModel[StringDateOptions]):
    def takes(self, kind: T.DataType) -> bool:
        return super().takes(kind) or (isinstance(kind, T.DateType) and not self.options.written("format"))

    def preceding(self, instant: Instant) -> Instant:
        return [instant[0] - MILLIS_A_DAY]
