"""What an input implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from pyspark.sql import DataFrame
from pyspark.sql.types import DateType, IntegralType, StringType

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.registry import Component

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OptionsT = TypeVar("OptionsT", bound=InputOptions)


@dataclass(frozen=True)
class LowerBound:
    """Rows whose column is below it are not wanted. Those in which it is null are."""

    column: str
    # A time is in UTC.
    least: int | Decimal | datetime

    @property
    def as_text(self) -> str:
        """For a time: something before its ISO 8601 text, whatever offset that has."""
        assert isinstance(self.least, datetime)
        return date.fromordinal(max(1, self.least.toordinal() - 1)).isoformat()

    def narrow(self, rows: DataFrame) -> DataFrame:
        """In a form that Spark hands to the source. It may leave some rows below the bound."""
        field, least = find_field(rows, self.column), F.lit(str(self.least))
        if not isinstance(self.least, datetime):
            least = least.cast("long" if isinstance(field.dataType, IntegralType) else field.dataType)
        elif field.dataType == StringType():
            least = F.lit(self.as_text)
        elif field.dataType == DateType():
            least = F.lit(self.least.date())
        else:
            least = F.timestamp_micros(F.lit((self.least - EPOCH) // timedelta(microseconds=1))).cast(field.dataType)
        return rows.where((column(field.name) >= least) | column(field.name).isNull())


class Input(Component[OptionsT], ABC):
    @abstractmethod
    def read(self, context: Context) -> DataFrame | Translated:
        """The step's rows. With `Translated`, the options' `has_errored` must be true."""

    def read_from(self, context: Context, bound: LowerBound) -> DataFrame:
        """For an incremental input with a column. It may give more rows than are wanted."""
        rows = self.read(context)
        assert not isinstance(rows, Translated)
        return bound.narrow(rows)


class FilesInput(ABC):
    """For an incremental input that takes new files."""

    @abstractmethod
    def files(self, context: Context) -> FileSet: ...

    @abstractmethod
    def read_files(self, context: Context, files: FileSet) -> DataFrame | Translated: ...


@dataclass(frozen=True)
class SourceProgress:
    """One stream input's part of the checkpoint."""

    own_folder: Location
    sparks_folder: Location
    # Whether Spark has planned a batch that it has not recorded as done.
    is_last_pending: bool
    # Whether that batch had begun to publish.
    may_be_partly_published: bool
    # Spark's records of where the last two batches end, the older first. Each has a line for each source.
    last_batches: list[Location]
    source: int


class StreamInput(Input[OptionsT], ABC):
    """For options whose `is_stream` is true. One lives as long as its stream."""

    # Whether `read_batch` gives `Translated` with one row for each message, and computes nothing itself.
    translates_lazily = False

    @abstractmethod
    def open(self, context: Context, is_new: bool) -> DataFrame:
        """A streaming DataFrame of messages. Unless `is_new`, the checkpoint says where it goes on."""

    @abstractmethod
    def read_batch(self, context: Context, messages: DataFrame) -> DataFrame | Translated:
        """The step's rows for some of those messages, perhaps none."""

    def resume(self, context: Context, progress: SourceProgress) -> None:
        """Called after `open`, for an input that keeps something of its own in the checkpoint."""

    def check_between_batches(self) -> None:
        """Raises if the source has changed in a way that the stream would miss. Called several times a second."""

    def note_published(self, batch: int) -> None:
        """Called once the latest batch is published, and before Spark records that."""

    def acknowledge(self, context: Context, end: Any, latest: Any) -> int | None:
        """Called once a batch is published and recorded, with Spark's offsets. Gives how many messages wait."""

    def close(self) -> None:
        """Called when the stream stops."""

    def read(self, context: Context) -> DataFrame | Translated:
        """Some rows of the stream, for a preview. It must acknowledge nothing."""
        raise RunError("this stream can be read only by a run")
