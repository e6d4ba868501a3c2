"""The `raw` translator."""

from pyspark.sql import Column

from envelope_engine.context import Context
from envelope_engine.expressions import F
from envelope_engine.spec.options.translators import RawTranslatorOptions
from envelope_engine.translators.base import Translation, Translator


class RawTranslator(Translator[RawTranslatorOptions]):
    def translate(self, context: Context, parsed: Column) -> Translation:
        return Translation({"value": parsed}, F.lit(None))
