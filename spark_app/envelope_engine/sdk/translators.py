"""What a translator implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pyspark.sql import Column

from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.translators import TranslatorOptions

OptionsT = TypeVar("OptionsT", bound=TranslatorOptions)


@dataclass(frozen=True)
class Translation:
    fields: Mapping[str, Column]
    # Why the message cannot be translated, or null. It may refer to the fields by name.
    error: Column


class Translator(Component[OptionsT], ABC):
    def parse(self, context: Context, message: Column) -> Column:
        """Costly work that all the fields share. It must not raise for a malformed message."""
        return message

    @abstractmethod
    def translate(self, context: Context, parsed: Column) -> Translation:
        """`parsed` holds what `parse` gave."""
