"""What a serializer implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql import Column, DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.serializers import SerializerOptions

OptionsT = TypeVar("OptionsT", bound=SerializerOptions)


class Serializer(Component[OptionsT], ABC):
    @abstractmethod
    def serialize(self, context: Context, rows: DataFrame) -> Column:
        """A row's message, as text or bytes."""

    def prepare(self, context: Context, topic: str) -> None:
        """Called before `serialize`. It changes nothing, since the run may yet be blocked."""

    def header(self) -> bytes:
        """What each message starts with. Called when they are published."""
        return b""
