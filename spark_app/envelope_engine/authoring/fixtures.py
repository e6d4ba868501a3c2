"""A test case's rows as tables."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from envelope_engine.connectors.filesystem.csv_inference import infer
from envelope_engine.core.errors import RunError
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import aggregate, column, find_field
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.spec.formats.tree import map_text
from envelope_engine.spec.model.cases import Given, Rows
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions


def as_texts(context: Context, rows: Rows, folder: Path, more: list[str]) -> DataFrame:
    """With the columns `more` too, which are null if the rows lack them."""
    found: DataFrame
    if rows.file:
        reading = {"type": "filesystem", "format": "csv", "header": True, "path": str(folder / rows.file)}
        found = FilesystemInputOptions.read(reading).create().read(context)
    else:
        names = list(dict.fromkeys(name for row in rows.rows or () for name in row)) or more
        if not names:
            raise RunError("its rows have no columns; name them in 'types'")
        batch = pa.record_batch(
            [pa.array([_as_text(row.get(n)) for row in rows.rows or ()], pa.string()) for n in names], names
        )
        found = context.session.transfer.from_batches(
            T.StructType([T.StructField(n, T.StringType()) for n in names]), [batch]
        )
    known = {name.lower() for name in found.columns}
    return found.select("*", *(F.lit(None).cast("string").alias(n) for n in more if n.lower() not in known))


def _as_text(value: object) -> object:
    return json.dumps(value, default=str, ensure_ascii=False) if isinstance(value, list | dict) else value


def _with_fractions(value: Any) -> Any:
    """The YAML reader keeps a fraction as it is written."""
    return map_text(value, lambda _, text: float(text) if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) else text)


def _nested_type(name: str, values: list[object]) -> T.DataType:
    try:
        found = from_arrow_type(pa.array(values).type).json()
    except pa.ArrowException:
        raise RunError(f"the given values of the column '{name}' are not all of one type") from None
    return T.StructField.fromJson({"name": name, "type": json.loads(found.replace(':"void"', ':"string"'))}).dataType


def _typed(name: str, kind: T.DataType) -> Column:
    if isinstance(kind, T.AtomicType):
        return conversion.convert(column(name), kind)
    return F.from_json(column(name), kind, {"mode": "FAILFAST"})  # type: ignore[arg-type]


def given_rows(context: Context, step: DataStep | None, given: Given, folder: Path) -> DataFrame:
    if nested := given.nested:
        rows = [{n: _with_fractions(v) if n in nested else v for n, v in row.items()} for row in given.rows or ()]
        given = given.model_copy(update={"rows": rows})
    source = step and (step.input or step.deriver)
    schema = getattr(getattr(source, "translator", None) or source, "declared_schema", None)
    declared = list(struct_of(schema, context)) if schema else []
    if given.types:
        flat = {"type": "flat", "field.names": list(given.types), "field.types": list(given.types.values())}
        declared += struct_of(SchemaOptions.read(flat, path="types"), context)
    texts = as_texts(context, given, folder, list(dict.fromkeys(field.name for field in declared)))
    types = {find_field(texts, field.name).name: field.dataType for field in declared}
    types |= {name: _nested_type(name, values) for name, values in given.nested.items() if name not in types}
    is_text = isinstance(source, FilesystemInputOptions) and source.format == "csv" and not source.infer_schema
    if not is_text and (others := [name for name in texts.columns if name not in types]):
        types |= {
            name: found.type
            for name, found in infer(context.session, texts, others, lambda text: text, conversion.ISO_8601).items()
        }
    values = {name: _typed(name, types.get(name, T.StringType())) for name in texts.columns}
    misfits = [F.when(conversion.does_not_fit(column(n), value), column(n)) for n, value in values.items()]
    for name, text in zip(values, aggregate(texts, [(F.min, misfit) for misfit in misfits]), strict=True):
        if text is not None:
            raise RunError(
                f"the given value '{text}' of the column '{name}' is not of type {types[name].simpleString()}"
            )
    return context.session.pinning.pin(texts.select(*(value.alias(name) for name, value in values.items())))
