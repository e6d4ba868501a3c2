"""What an input implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.registry import Component

OptionsT = TypeVar("OptionsT", bound=InputOptions)


class Input(Component[OptionsT], ABC):
    @abstractmethod
    def read(self, context: Context) -> DataFrame | Translated:
        """The step's rows. With `Translated`, the options' `has_errored` must be true."""
