"""The `translate` deriver."""

from envelope_engine.context import Context, Translated
from envelope_engine.derivers.base import Deriver
from envelope_engine.spec.options.derivers import TranslateOptions
from envelope_engine.translators.applying import apply_translator


class TranslateDeriver(Deriver[TranslateOptions]):
    def derive(self, context: Context) -> Translated:
        return apply_translator(
            context, self.options.translator, context.rows_of(self.options.step), self.options.field
        )
