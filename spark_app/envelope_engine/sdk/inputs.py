"""What an input implements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.registry import Component

OptionsT = TypeVar("OptionsT", bound=InputOptions)


class Input(Component[OptionsT], ABC):
    @abstractmethod
    def read(self, context: Context) -> DataFrame | Translated:
        """The step's rows. With `Translated`, the options' `has_errored` must be true."""


@dataclass(frozen=True)
class SourceProgress:
    """One stream input's part of the checkpoint."""

    own_folder: Location
    sparks_folder: Location
    # Whether Spark has planned a batch that it has not recorded as done.
    is_last_pending: bool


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
