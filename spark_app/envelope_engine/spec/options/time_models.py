"""Options of time models: how a planner reads and writes times."""

from typing import ClassVar

from envelope_engine.spec.options.base import Name, key
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, built_in


class TimeModelOptions(Options):
    kind = "time model"
    # How many fields hold one time.
    width: ClassVar[int] = 1


@built_in("longmillis", "transforms.time_models.numbers:LongMillisTimeModel", native={})
class LongMillisOptions(TimeModelOptions):
    """Milliseconds since 1970, in a whole number. It is the default."""


@built_in("nanoswithseqnum", "transforms.time_models.numbers:NanosWithSeqNumTimeModel", native=EVERY_OPTION)
class NanosWithSeqNumOptions(TimeModelOptions):
    """Two fields: nanoseconds since 1970, and a sequence number from 1 within the nanosecond."""

    width = 2


@built_in("stringdate", "transforms.time_models.calendar:StringDateTimeModel", native=EVERY_OPTION)
class StringDateOptions(TimeModelOptions):
    """Whole days, as text or in a date column."""

    format: Name = key(None, "A Spark datetime pattern.", "yyyy-MM-dd")


@built_in("stringdatetime", "transforms.time_models.calendar:StringDatetimeTimeModel", native=EVERY_OPTION)
class StringDatetimeOptions(TimeModelOptions):
    """Milliseconds, as text."""

    format: Name = key(None, "A Spark datetime pattern.", "yyyy-MM-dd HH:mm:ss.SSS")


@built_in("timestamp", "transforms.time_models.calendar:TimestampTimeModel", native={})
class TimestampOptions(TimeModelOptions):
    """Microseconds, in a timestamp column."""


LONG_MILLIS = LongMillisOptions.model_construct(type="longmillis")
