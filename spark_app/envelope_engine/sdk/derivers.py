"""What a deriver implements."""

from abc import ABC, abstractmethod
from typing import TypeVar

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.options.derivers import DeriverOptions
from envelope_engine.spec.options.registry import Component

OptionsT = TypeVar("OptionsT", bound=DeriverOptions)


class Deriver(Component[OptionsT], ABC):
    @abstractmethod
    def derive(self, context: Context) -> DataFrame | Translated:
        """The step's rows. With `Translated`, the options' `has_errored` must be true."""
