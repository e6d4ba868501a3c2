"""Options of time models: how a planner reads and writes times."""

from typing import ClassVar

from envelope_engine.spec.model import Name, key
from envelope_engine.spec.registry import Options, built_in


class TimeModelOptions(Options):
    kind = "time model"
    # How many fields hold one time.
    width: ClassVar[int] = 1


@built_in("longmillis", "time_models.numbers:LongMillisTimeModel")
class LongMillisOptions(TimeModelOptions):
    """Milliseconds since 1970, in a whole number. It is the default."""


@built_in("nanoswithseqnum", "time_models.numbers:NanosWithSeqNumTimeModel")
class NanosWithSeqNumOptions(TimeModelOptions):
    """Two fields: nanoseconds since 1970, and a sequence number from 1 within the nanosecond."""

    width = 2


@built_in("stringdate", "time_models.calendar:StringDateTimeModel")
class StringDateOptions(TimeModelOptions):
    """Whole days, as text or in a date column."""

    format: Name = key(None, "A Spark datetime pattern.", "yyyy-MM-dd")


@built_in("stringdatetime", "time_models.calendar:StringDatetimeTimeModel")
class StringDatetimeOptions(TimeModelOptions):
    """Milliseconds, as text."""

    format: Name = key(None, "A Spark datetime pattern.", "yyyy-MM-dd HH:mm:ss.SSS")


@built_in("timestamp", "time_models.calendar:TimestampTimeModel")
class TimestampOptions(TimeModelOptions):
    """Microseconds, in a timestamp column."""


LONG_MILLIS = LongMillisOptions.model_construct(type="longmillis")
