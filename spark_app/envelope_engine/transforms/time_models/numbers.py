"""Times as numbers."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.time_models import Instant, TimeModel
from envelope_engine.spec.options.time_models import LongMillisOptions, NanosWithSeqNumOptions

NANOS = T.DecimalType(38, 0)
LAST_IN_SEQUENCE = 2**31 - 1


class LongMillisTimeModel(TimeModel[LongMillisOptions]):
    def takes(self, kind: T.DataType) -> bool:
        return isinstance(kind, T.IntegralType)


class NanosWithSeqNumTimeModel(TimeModel[NanosWithSeqNumOptions]):
    def takes(self, kind: T.DataType) -> bool:
        return isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and kind.scale == 0)

    def read(self, fields: Sequence[Column], kind: T.DataType) -> Instant:
        return [fields[0].cast(NANOS), fields[1].cast("int")]

    def at(self, millis: int) -> Instant:
        return [F.lit(f"{millis}000000").cast(NANOS), F.lit(1)]

    def preceding(self, instant: Instant) -> Instant:
        nanos, number = instant
        return [
            F.when(number > 1, nanos).otherwise(nanos - 1).cast(NANOS),
            F.when(number > 1, number - 1).otherwise(LAST_IN_SEQUENCE),
        ]
