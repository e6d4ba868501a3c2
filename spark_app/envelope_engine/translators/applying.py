"""Applies a translator to a column, so that every row lands in exactly one of the step and `<step>_errored`."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, StringType

from envelope_engine.columns import column, find_field, refuse_clashes
from envelope_engine.context import Context, Translated
from envelope_engine.errors import RunError
from envelope_engine.spec.options.translators import TranslatorOptions

REASON = "_error"
# Private-use characters keep these apart from any column of the user's.
PARSED, ERROR, RAW = "\ue000parsed", "\ue000error", "\ue000raw"


def apply_translator(context: Context, options: TranslatorOptions, rows: DataFrame, field_name: str) -> Translated:
    field = find_field(rows, field_name)
    raw, others = column(field.name), [name for name in rows.columns if name != field.name]
    if field.dataType not in (StringType(), BinaryType()) or (options.takes_bytes and field.dataType != BinaryType()):
        wanted = "binary" if options.takes_bytes else "string"
        found = field.dataType.simpleString()
        raise RunError(f"the {options.type} translator needs a {wanted} field, and '{field.name}' is {found}")

    translator = options.create()
    # `raw` passes any message on, null included.
    can_fail = options.type != "raw"
    is_text = can_fail and not options.takes_bytes
    parsed = rows.withColumn(PARSED, translator.parse(context, raw.cast("string") if is_text else raw))
    translation = translator.translate(context, column(PARSED))
    names = [*others, *translation.fields, *["_value"] * options.append_raw]
    refuse_clashes(names, "rename the field in the schema, or the column in an earlier step")
    refuse_clashes([*rows.columns, REASON], "rename it in an earlier step")

    error, message = translation.error, column(RAW)
    if is_text:
        error = F.when(~F.is_valid_utf8(message.cast("string")), "the message is not UTF-8 text").otherwise(error)
    if can_fail:
        error = F.when(message.isNull(), "the message is null").otherwise(error)
    fields = [value.alias(name) for name, value in translation.fields.items()]
    both = parsed.select(*map(column, others), *fields, raw.alias(RAW), column(PARSED))
    both = both.withColumn(ERROR, error.cast("string")).drop(PARSED)
    failed = column(ERROR).isNotNull()
    if not options.append_raw:
        both = both.withColumn(RAW, F.when(failed, column(RAW)))
    kept = [message.alias(name) if name == "_value" and options.append_raw else column(name) for name in names]
    original = [column(RAW).alias(name) if name == field.name else column(name) for name in rows.columns]
    return Translated(both, failed, kept, [*original, column(ERROR).alias(REASON)], can_fail)
