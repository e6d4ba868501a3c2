"""Typing the pieces of a text message."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql.types import StringType, StructType

from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.translators import Translation


def typed_fields(
    schema: StructType, texts: Sequence[Column], joda_formats: Sequence[str] | None, error: Column
) -> Translation:
    """Empty text is null. `error` is the message's own, and comes before any field's."""
    formats = conversion.Formats(timestamps=[conversion.from_joda(pattern) for pattern in joda_formats or []])
    fields, errors = {}, [error]
    for field, text in zip(schema, texts, strict=True):
        if field.dataType == StringType():
            fields[field.name] = F.nullif(text, F.lit(""))
            continue
        fields[field.name] = conversion.convert(text, field.dataType, formats)
        misfit = F.concat(
            F.lit(f"field '{field.name}': '"), text, F.lit(f"' does not fit the type {field.dataType.simpleString()}")
        )
        errors.append(F.when(conversion.does_not_fit(text, column(field.name)), misfit))
    return Translation(fields, F.coalesce(*errors))
