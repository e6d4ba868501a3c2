"""An example plugin: a deriver that hides all but the end of some fields."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from envelope_engine.plugin import Context, Deriver, OneStepOptions, key


class MaskOptions(OneStepOptions):
    fields: list[str] = key(None, "The fields to mask.", min_length=1)
    visible: int = key("keep.last", "How many characters stay readable.", 4, ge=0)


class Mask(Deriver[MaskOptions]):
    Options = MaskOptions

    def derive(self, context: Context) -> DataFrame:
        hidden = f"(?s).(?=.{{{self.options.visible}}})"
        masked = {name: F.regexp_replace(name, hidden, "*") for name in self.options.fields}
        return context.rows_of(self.options.step).withColumns(masked)
