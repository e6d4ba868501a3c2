"""The `debezium` translator. An event's own schema says how each value is spelt: a decimal's scale, a time's unit."""

import base64
import hashlib
import json
from collections.abc import Callable
from uuid import UUID

from pyspark.sql import Column
from pyspark.sql import types as T

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import column, raise_in_step, refuse_clashes
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.translators import Translation, Translator
from envelope_engine.spec.options.translators import DebeziumTranslatorOptions

COLUMN = """STRUCT<field: STRING, type: STRING, name: STRING, parameters: MAP<STRING, STRING>,
    items: STRUCT<type: STRING, name: STRING>>"""
EVENT = f"""schema STRUCT<fields: ARRAY<STRUCT<field: STRING, fields: ARRAY<{COLUMN}>>>>,
    payload STRUCT<op: STRING, before: MAP<STRING, VARIANT>, after: MAP<STRING, VARIANT>,
        source: STRUCT<ts_ms: LONG, ts_us: LONG, lsn: LONG, snapshot: STRING>>"""
DECIMAL, ANY_DECIMAL = "org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal"
DATES = ("io.debezium.time.Date", "org.apache.kafka.connect.data.Date")
MILLIS = ("io.debezium.time.Timestamp", "org.apache.kafka.connect.data.Timestamp")
MICROS, NANOS = "io.debezium.time.MicroTimestamp", "io.debezium.time.NanoTimestamp"
# Debezium has no placeholder for other arrays, so a large one that an update keeps would look like a null.
ITEMS = ("string", "int32", "int64", "io.debezium.data.Uuid", "io.debezium.data.Json")
NO_EVENT = (
    "the message is not a Debezium event in JSON with its schema; the connector needs 'value.converter.schemas.enable' "
    "and no transform that unwraps its events"
)

PLACEHOLDER = "__debezium_unavailable_value"
LEFT_OUT = (
    "an update leaves out a large value that it keeps; set keep-placeholders: true, and give a history planner "
    f"unchanged.value: {PLACEHOLDER}. With REPLICA IDENTITY FULL on the table, later events have the value"
)
# What stands for it in a bytea, in arrays of text, of numbers and of UUIDs, and in an hstore.
OTHER_PLACEHOLDERS = [
    base64.b64encode(PLACEHOLDER.encode()).decode(),
    *(
        json.dumps(form, separators=(",", ":"))
        for form in (
            [PLACEHOLDER],
            list(PLACEHOLDER.encode()),
            [str(UUID(bytes=hashlib.md5(PLACEHOLDER.encode(), usedforsecurity=False).digest(), version=3))],
            {PLACEHOLDER: PLACEHOLDER},
        )
    ),
]
# A snapshot takes its time after it has fixed what it sees, so a change that it lacks may have an earlier one.
# The lead is shorter than a connector's restart, so that a second snapshot still follows all that was sent before it.
SNAPSHOT_LEAD_MICROS = 2_000_000


class DebeziumTranslator(Translator[DebeziumTranslatorOptions]):
    def parse(self, context: Context, message: Column) -> Column:
        self.schema = struct_of(self.options.declared_schema, context)
        refuse_clashes([*self.schema.names, "_op", "_changed", "_lsn"], "the translator adds it, so leave it out")
        return _let(F.from_json(message, EVENT), self._unwrapped)

    def _unwrapped(self, event: Column) -> Column:
        change = event["payload"]
        row = F.when(change["op"] == "d", change["before"]).otherwise(change["after"])
        columns = _first(event["schema"]["fields"], lambda part: part["field"] == "after")["fields"]

        def cell(name: Column) -> Column:
            exact = _first(columns, lambda each: each["field"] == name)
            described = F.coalesce(exact, _first(columns, lambda each: F.lower(each["field"]) == F.lower(name)))
            return _let(described, lambda it: _cell(it, row[it["field"]]))

        cells = F.transform(F.array(*map(F.lit, self.schema.names)), cell)
        parts = {"op": change["op"], "source": change["source"], "has_row": row.isNotNull(), "cells": cells}
        return F.when(columns.isNotNull(), F.struct(*(value.alias(name) for name, value in parts.items())))

    def translate(self, context: Context, parsed: Column) -> Translation:
        source, fields = parsed["source"], {}
        errors = [
            F.when(parsed.isNull(), NO_EVENT)
            .when(
                ~(parsed["op"].isin(*"crud").eqNullSafe(True) & parsed["has_row"]),
                "the event is not a change of one row",
            )
            .when(
                ~F.exists(parsed["cells"], lambda each: each["type"].isNotNull()),
                "the row has none of the schema's fields",
            )
        ]
        for index, field in enumerate(self.schema):
            cell, kind = parsed["cells"][index], field.dataType
            fields[field.name] = conversion.convert(cell["text"], kind)
            if kind == T.BinaryType():
                is_encoded = (cell["type"] == "bytes") & (cell["text"] != PLACEHOLDER)
                fields[field.name] = F.when(is_encoded, _bytes(cell["text"])).otherwise(fields[field.name])
            if not self.options.keeps_placeholders:
                refusal = raise_in_step(context.step, F.lit(f"field '{field.name}': {LEFT_OUT}")).cast(kind)
                fields[field.name] = F.when(cell["text"] == PLACEHOLDER, refusal).otherwise(fields[field.name])
            shown = F.coalesce(
                F.concat(F.lit("'"), F.left(cell["text"], F.lit(100)), F.lit("'")),
                F.concat(F.lit("a value of "), cell["type"]),
            )
            misfit = F.concat(
                F.lit(f"field '{field.name}': "), shown, F.lit(f" does not fit the type {kind.simpleString()}")
            )
            errors.append(F.when(cell["is_set"] & column(field.name).isNull(), misfit))
        micros = F.coalesce(source["ts_us"], F.try_multiply(source["ts_ms"], F.lit(1000)))
        is_initial = (parsed["op"] == "r") & ~source["snapshot"].eqNullSafe("incremental")
        changed = F.timestamp_micros(F.try_subtract(micros, F.when(is_initial, SNAPSHOT_LEAD_MICROS).otherwise(0)))
        return Translation(
            fields | {"_op": parsed["op"], "_changed": changed, "_lsn": source["lsn"]}, F.coalesce(*errors)
        )


def _let(value: Column, use: Callable[[Column], Column]) -> Column:
    """Computes the value once, however often it is used."""
    return F.transform(F.array(value), use)[0]


def _first(items: Column, condition: Callable[[Column], Column]) -> Column:
    return F.get(F.filter(items, condition), 0)


def _cell(described: Column, value: Column) -> Column:
    """A value as the text that people write, or null if it has none."""
    kind, meaning, items = described["type"], described["name"], described["items"]
    text = value.cast("string")
    number = text.try_cast("long")
    micros = F.when(meaning == MICROS, number).when(
        meaning == NANOS, F.when(number % 1000 == 0, F.call_function("div", number, F.lit(1000)))
    )
    micros = micros.otherwise(F.try_multiply(number, F.lit(1000)))
    moment = F.timestamp_add("MICROSECOND", micros, F.lit("1970-01-01").cast("timestamp_ntz"))
    is_unsupported = (kind == "array") & ~F.coalesce(items["name"], items["type"]).isin(*ITEMS)
    # With `decimal.format: numeric`, it is a number already.
    is_encoded = F.schema_of_variant(value) == "STRING"
    unscaled, scale = (F.try_variant_get(value, f"$.{part}", "string") for part in ("value", "scale"))
    written = (
        F.when((meaning == DECIMAL) & is_encoded, _decimal(text, described["parameters"]["scale"]))
        .when(meaning == ANY_DECIMAL, _decimal(unscaled, scale))
        .when(meaning.isin(*DATES), F.date_from_unix_date(text.try_cast("int")).cast("string"))
        .when(meaning.isin(*MILLIS, MICROS, NANOS), F.concat(moment.cast("string"), F.lit("Z")))
        .when(kind.isin("struct", "map") | is_unsupported, None)
        .when(text.isin(*OTHER_PLACEHOLDERS), PLACEHOLDER)
        .otherwise(text)
    )
    is_set = text.isNotNull() | is_unsupported
    return F.struct(written.alias("text"), kind.alias("type"), is_set.alias("is_set"))


def _bytes(encoded: Column) -> Column:
    return F.try_to_binary(encoded, F.lit("base64"))


def _decimal(encoded: Column, written_scale: Column) -> Column:
    """From its unscaled value in two's complement. Null beyond 38 digits."""
    hexes, scale = F.hex(_bytes(encoded)), written_scale.try_cast("int")

    def whole(digits: Column) -> Column:
        high, low = F.conv(F.substring(digits, 1, 16), 16, -10), F.conv(F.substring(digits, 17, 16), 16, 10)
        # A negative number borrows from its high half, so that no part of the sum has more digits than the whole.
        base, borrowed = F.lit(str(2**64)).cast("decimal(20,0)"), high.startswith("-").cast("int")
        shifted = F.try_multiply(high.cast("decimal(19,0)") + borrowed, base)
        return F.try_add(shifted, low.cast("decimal(20,0)") - borrowed * base)

    def with_point(number: Column) -> Column:
        # Spark's `abs` would round it to 34 digits.
        digits = F.concat(F.replace(number.cast("string"), F.lit("-")), F.repeat(F.lit("0"), -scale))
        digits = F.concat(F.repeat(F.lit("0"), scale + 1 - F.length(digits)), digits)
        fraction = F.when(scale > 0, F.right(digits, scale))
        point = F.concat_ws(".", F.left(digits, F.length(digits) - F.greatest(scale, F.lit(0))), fraction)
        return F.when(number < 0, F.concat(F.lit("-"), point)).when(number >= 0, point)

    extended = F.lpad(hexes, 32, F.when(hexes >= "8", "F").otherwise("0"))
    return F.when((F.length(hexes) <= 32) & scale.between(-38, 38), _let(_let(extended, whole), with_point))
