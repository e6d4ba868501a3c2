"""Applies a translator to a column, so that every row lands in exactly one of the step and `<step>_errored`."""

from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import BinaryType, StringType

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_field, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.transforms.registries.client import registry_at
from envelope_engine.transforms.translators.framing import Framed, Unframed, registry_of, schema_ids_in

REASON, NULL_MESSAGE = "_error", "the message is null"
NEW_ID = "the id of the message's schema has not been looked up"
# Private-use characters keep these apart from any column of the user's.
PARSED, ERROR, RAW = "\ue000parsed", "\ue000error", "\ue000raw"


@dataclass(frozen=True)
class Pinned(Translated):
    size: int = 0


def apply_translator(context: Context, options: TranslatorOptions, rows: DataFrame, field_name: str) -> Translated:
    field = _message_field(options, rows, field_name)
    ids = schema_ids_in(rows, column(field)) if registry_of(options) else ()
    changed = raise_in_step(context.step, F.lit("its rows changed while it ran; set 'cache' on the step before it"))
    return _applied(context, options, rows, field, False, ids, changed)


def apply_to_messages(context: Context, options: TranslatorOptions, messages: DataFrame, ids: set[int]) -> Translated:
    """For a stream. It starts from the schema `ids` of its earlier batches, so that most batches are read only once."""
    made = _applied(context, options, messages, "value", True, ids, F.lit(NEW_ID))
    if not (registry := registry_of(options)):
        return made
    first = pinned(context, made)
    if not (first.failures and (new := schema_ids_in(first.rows.where(column(ERROR) == NEW_ID), column(RAW)))):
        return first
    again = _applied(context, options, messages, "value", True, ids | new, F.lit(NEW_ID))
    ids.update(each for each in new if registry_at(context, registry).by_id(each))
    return pinned(context, again)


def pinned(context: Context, made: Translated) -> Pinned:
    if isinstance(made, Pinned):
        return made
    counts = [F.count(F.lit(1)).alias("all"), F.count_if(made.failed).alias("failed")]
    rows, found = context.session.pinning.pin_and_measure(made.rows, counts)
    return Pinned(
        rows, made.failed, made.kept, made.errored, made.can_fail, found.get("failed", 0), found.get("all", 0)
    )


def _message_field(options: TranslatorOptions, rows: DataFrame, name: str) -> str:
    field, takes_bytes = find_field(rows, name), options.takes_bytes or bool(registry_of(options))
    if field.dataType != BinaryType() and (takes_bytes or field.dataType != StringType()):
        wanted, found = "binary" if takes_bytes else "string", field.dataType.simpleString()
        raise RunError(f"the {options.type} translator needs a {wanted} field, and '{field.name}' is {found}")
    return field.name


def _applied(
    context: Context,
    options: TranslatorOptions,
    rows: DataFrame,
    field: str,
    is_message: bool,
    ids: Collection[int],
    other_id: Column,
) -> Translated:
    """With `is_message`, the other columns are parts of the message. They are kept only if its raw value is.

    `other_id` is the error of a message whose schema's id is not among the `ids`.
    """
    raw, originals = column(field), rows.columns
    is_wrapped = is_message and options.type != "raw"
    # A part gets a name that no field has.
    working = {name: f"\ue000{name}" if is_wrapped else name for name in originals if name != field}
    if is_wrapped:
        rows = rows.toDF(*(working.get(name, name) for name in originals))
    others = list(working.values())

    translator, registry = options.create(), registry_of(options)
    framing = (
        Framed(context, translator, registry_at(context, registry), ids, other_id)
        if registry
        else Unframed(context, translator)
    )
    # `raw` passes any message on, null included.
    can_fail = options.type != "raw"
    parsed = rows.withColumn(PARSED, framing.parse(raw) if can_fail else raw)
    translation = translator.translate(context, column(PARSED))
    kept = [(name, name) for name in (*([] if is_wrapped else others), *translation.fields)]
    if options.append_raw:
        kept += [(f"_{name}", working.get(name, RAW)) for name in originals] if is_wrapped else [("_value", RAW)]
    refuse_clashes((name for name, _ in kept), "rename the field in the schema, or the column in an earlier step")
    refuse_clashes([*originals, REASON], "rename it in an earlier step")

    error, message = translation.error, column(RAW)
    if can_fail:
        error = F.when(message.isNull(), NULL_MESSAGE).otherwise(framing.error(message, error))
    fields = [value.alias(name) for name, value in translation.fields.items()]
    both = parsed.select(*map(column, others), *fields, raw.alias(RAW), column(PARSED))
    both = both.withColumn(ERROR, error.cast("string")).drop(PARSED)
    failed = column(ERROR).isNotNull()
    if not options.append_raw:
        both = both.withColumn(RAW, F.when(failed, column(RAW)))
    original = [column(working.get(name, RAW)).alias(name) for name in originals]
    shown = [column(source).alias(name) for name, source in kept]
    return Translated(both, failed, shown, [*original, column(ERROR).alias(REASON)], can_fail)
