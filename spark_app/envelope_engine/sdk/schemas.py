"""What a schema implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql import Column
from pyspark.sql.types import StructType

from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.schemas import SchemaOptions

OptionsT = TypeVar("OptionsT", bound=SchemaOptions)


class Schema(Component[OptionsT], ABC):
    @abstractmethod
    def struct(self, context: Context) -> StructType:
        """The columns and their types."""


def struct_of(options: SchemaOptions, context: Context) -> StructType:
    schema: Schema[SchemaOptions] = options.create()
    return schema.struct(context)


def struct_made_by(context: Context, decoded: Column) -> StructType:
    """The type of a decoding expression, so that Spark alone maps other formats' types to its own."""
    struct = context.spark.range(0).select(decoded).schema[0].dataType
    assert isinstance(struct, StructType)
    return struct
