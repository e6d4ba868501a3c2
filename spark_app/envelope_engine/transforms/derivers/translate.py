"""The `translate` deriver."""

from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import TranslateOptions
from envelope_engine.transforms.translators.applying import apply_translator


class TranslateDeriver(Deriver[TranslateOptions]):
    def derive(self, context: Context) -> Translated:
        return apply_translator(
            context, self.options.translator, context.rows_of(self.options.step), self.options.field
        )
