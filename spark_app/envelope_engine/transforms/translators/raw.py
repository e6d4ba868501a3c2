"""The `raw` translator."""

from pyspark.sql import Column

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import RawTranslatorOptions


class RawTranslator(Translator[RawTranslatorOptions]):
    def translate(self, context: Context, parsed: Column) -> Translation:
        return Translation({"value": parsed}, F.lit(None))
