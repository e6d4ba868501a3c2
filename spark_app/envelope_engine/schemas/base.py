"""What a schema implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql.types import StructType

from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.registry import Component

OptionsT = TypeVar("OptionsT", bound=SchemaOptions)


class Schema(Component[OptionsT], ABC):
    @abstractmethod
    def struct(self) -> StructType:
        """The columns and their types."""
