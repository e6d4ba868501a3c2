"""The `kvp` translator."""

from pyspark.sql import Column

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import KvpTranslatorOptions
from envelope_engine.transforms.translators.text_fields import typed_fields


class KVPTranslator(Translator[KvpTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        """The text of each field. `str_to_map` would fail on a repeated key, which FIX messages have."""
        self.schema = struct_of(self.options.declared_schema, context)
        between = self.options.between_pairs
        pairs = F.concat(F.lit(between), message)
        starts = [f"{between}{name}{self.options.within_pair}" for name in self.schema.names]
        values = (F.substring_index(F.substring_index(pairs, start, -1), between, 1) for start in starts)
        return F.array(*(F.when(pairs.contains(start), value) for start, value in zip(starts, values, strict=True)))

    def translate(self, context: Context, parsed: Column) -> Translation:
        texts = [F.get(parsed, index) for index in range(len(self.schema))]
        foreign = F.when(F.coalesce(*texts).isNull(), "the message has none of the schema's keys")
        return typed_fields(self.schema, texts, self.options.timestamp_formats, foreign)
