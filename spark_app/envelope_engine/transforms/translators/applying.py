"""Applies a translator to a column, so that every row lands in exactly one of the step and `<step>_errored`."""

from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, StringType

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field, refuse_clashes
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.options.translators import TranslatorOptions

REASON, NULL_MESSAGE = "_error", "the message is null"
# Private-use characters keep these apart from any column of the user's.
PARSED, ERROR, RAW = "\ue000parsed", "\ue000error", "\ue000raw"


def apply_translator(
    context: Context, options: TranslatorOptions, rows: DataFrame, field_name: str, is_message: bool = False
) -> Translated:
    """With `is_message`, the other columns are parts of the message. They are kept only if its raw value is."""
    field = find_field(rows, field_name)
    raw, originals = column(field.name), rows.columns
    is_wrapped = is_message and options.type != "raw"
    # A part gets a name that no field has.
    working = {name: f"\ue000{name}" if is_wrapped else name for name in originals if name != field.name}
    if is_wrapped:
        rows = rows.toDF(*(working.get(name, name) for name in originals))
    others = list(working.values())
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
    kept = [(name, name) for name in (*([] if is_wrapped else others), *translation.fields)]
    if options.append_raw:
        kept += [(f"_{name}", working.get(name, RAW)) for name in originals] if is_wrapped else [("_value", RAW)]
    refuse_clashes((name for name, _ in kept), "rename the field in the schema, or the column in an earlier step")
    refuse_clashes([*originals, REASON], "rename it in an earlier step")

    error, message = translation.error, column(RAW)
    if is_text:
        error = F.when(~F.is_valid_utf8(message.cast("string")), "the message is not UTF-8 text").otherwise(error)
    if can_fail:
        error = F.when(message.isNull(), NULL_MESSAGE).otherwise(error)
    fields = [value.alias(name) for name, value in translation.fields.items()]
    both = parsed.select(*map(column, others), *fields, raw.alias(RAW), column(PARSED))
    both = both.withColumn(ERROR, error.cast("string")).drop(PARSED)
    failed = column(ERROR).isNotNull()
    if not options.append_raw:
        both = both.withColumn(RAW, F.when(failed, column(RAW)))
    original = [column(working.get(name, RAW)).alias(name) for name in originals]
    shown = [column(source).alias(name) for name, source in kept]
    return Translated(both, failed, shown, [*original, column(ERROR).alias(REASON)], can_fail)
