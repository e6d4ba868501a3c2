"""The `delimited` translator."""

import re

from pyspark.sql import Column

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import DelimitedTranslatorOptions
from envelope_engine.transforms.translators.text_fields import typed_fields


class DelimitedTranslator(Translator[DelimitedTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        self.schema = struct_of(self.options.declared_schema, context)
        pattern = self.options.delimiter if self.options.is_regex else re.escape(self.options.delimiter)
        return F.split(message, pattern, len(self.schema))

    def translate(self, context: Context, parsed: Column) -> Translation:
        texts = [F.get(parsed, index) for index in range(len(self.schema))]
        empty = F.when((F.size(parsed) == 1) & (texts[0] == ""), "the message is empty")
        return typed_fields(self.schema, texts, self.options.timestamp_formats, empty)
