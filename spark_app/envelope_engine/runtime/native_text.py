"""Values as the text that Spark writes. Sail's own writers spell doubles, nulls and empty strings differently."""

import json
import re

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from envelope_engine.columns import column

ISO_TIMESTAMP = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"


def as_text(field: T.StructField) -> Column:
    """As CAST(... AS STRING) on Spark."""
    value = column(field.name)
    return _double(value) if isinstance(field.dataType, T.DoubleType) else value.cast("string")


def csv_line(schema: T.StructType, separator: str) -> Column:
    null = '""' if len(schema) == 1 else ""
    return F.concat_ws(separator, *(_csv_value(f, _needs_quotes(separator, i), null) for i, f in enumerate(schema)))


def csv_header(schema: T.StructType, separator: str) -> str:
    def written(position: int, name: str) -> str:
        needs_quotes = re.search(_needs_quotes(separator, position).replace(r"\z", r"\Z"), name)
        return '"' + name.replace('"', '""') + '"' if needs_quotes else name

    return separator.join(written(position, name) for position, name in enumerate(schema.names))


def json_line(schema: T.StructType) -> Column:
    pairs = (
        F.when(
            column(f.name).isNotNull(), F.concat(F.lit(json.dumps(f.name, ensure_ascii=False) + ":"), _json_value(f))
        )
        for f in schema
    )
    return F.concat(F.lit("{"), F.concat_ws(",", *pairs), F.lit("}"))


def _needs_quotes(separator: str, position: int) -> str:
    """A line that starts with # could be taken for a comment."""
    return rf'[{separator}"\r\n]|\A\z' + (r"|\A#" if position == 0 else "")


def _written(field: T.StructField) -> Column:
    if isinstance(field.dataType, T.TimestampType):
        return F.concat(F.date_format(column(field.name), ISO_TIMESTAMP), F.lit("Z"))
    return as_text(field)


def _csv_value(field: T.StructField, needs_quotes: str, null: str) -> Column:
    text = _written(field)
    if isinstance(field.dataType, T.StringType):
        in_quotes = F.concat(F.lit('"'), F.replace(text, F.lit('"'), F.lit('""')), F.lit('"'))
        text = F.when(text.rlike(needs_quotes), in_quotes).otherwise(text)
    return F.coalesce(text, F.lit(null))


def _json_value(field: T.StructField) -> Column:
    value, text = column(field.name), _written(field)
    in_quotes = F.concat(F.lit('"'), text, F.lit('"'))
    if isinstance(field.dataType, T.StringType):
        wrapped = F.to_json(F.struct(value.alias("v")))
        escaped = F.substring(wrapped, F.lit(len('{"v":') + 1), F.length(wrapped) - len('{"v":}'))
        return F.when(value.rlike(r'["\\\x00-\x1f]'), escaped).otherwise(in_quotes)
    if isinstance(field.dataType, T.DoubleType):
        return F.when(F.abs(value) < float("inf"), text).otherwise(in_quotes)
    return in_quotes if isinstance(field.dataType, T.DateType | T.TimestampType) else text


def _double(value: Column) -> Column:
    """Java writes 1.0E7 and 1.0E-4 where Sail writes 10000000.0 and 0.0001."""
    size = F.abs(value)
    text = size.cast("string")
    mantissa = F.split_part(text, F.lit("e"), F.lit(1))
    exponent = F.coalesce(F.split_part(text, F.lit("e"), F.lit(2)).try_cast("int"), F.lit(0))
    whole_digits = F.length(F.split_part(mantissa, F.lit("."), F.lit(1)))
    digits = F.replace(mantissa, F.lit("."), F.lit(""))
    leading_zeros = F.length(digits) - F.length(F.regexp_replace(digits, r"\A0+", ""))
    significant = F.regexp_replace(digits, r"\A0+|0+\z", "")
    fraction = F.when(F.length(significant) > 1, F.substring(significant, 2, 20)).otherwise("0")
    sign = F.when(value < 0.0, "-").otherwise("")
    power = (exponent + whole_digits - 1 - leading_zeros).cast("string")
    return (
        F.when(value.isNull() | (size == 0.0) | ((size >= 1e-3) & (size < 1e7)), value.cast("string"))
        .when(F.isnan(value), "NaN")
        .when(size == float("inf"), F.concat(sign, F.lit("Infinity")))
        .otherwise(F.concat(sign, F.substring(significant, 1, 1), F.lit("."), fraction, F.lit("E"), power))
    )
