"""Which of a folder's partitions an overwrite's `where` picks."""

import posixpath
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.core.spellings import NULL_PARTITION
from envelope_engine.sdk.columns import column, find_field
from envelope_engine.sdk.conditions import columns_of, meeting
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders.ownership import MARKER
from envelope_engine.sdk.planners import Change

FOLDER = "envelope folder"


def check_columns(change: Change, partition_by: Sequence[str]) -> None:
    for name in columns_of(change.rows, change.where or ""):
        if name.lower() not in map(str.lower, partition_by):
            raise RunError(
                f"planner.where: a folder is replaced by whole partitions, and '{name}' is not in partition.by"
            )


def partitions_in(context: Context, change: Change, partition_by: Sequence[str], files: Sequence[str]) -> set[str]:
    folders = sorted(
        {
            posixpath.dirname(path)
            for path in files
            if not (MARKER.fullmatch(posixpath.basename(path)) or path.startswith("_temporary/"))
        }
    )
    fields = [find_field(change.rows, name) for name in partition_by]
    values: list[list[str | None]] = [[] for _ in fields]
    for folder in folders:
        parts = [part.partition("=") for part in folder.split("/")]
        if [unquote(name).lower() for name, _, _ in parts] != [field.name.lower() for field in fields]:
            raise RunError(f"its folder holds files in '{folder or '.'}', which partition.by does not describe")
        for own, (_, _, text) in zip(values, parts, strict=True):
            own.append(None if text == NULL_PARTITION else unquote(text))
    if not folders:
        return set()
    names = [FOLDER, *(field.name for field in fields)]
    batch = pa.record_batch([pa.array(each, pa.string()) for each in (folders, *values)], names)
    texts = context.session.transfer.from_batches(
        T.StructType([T.StructField(n, T.StringType()) for n in names]), [batch]
    )
    typed = texts.withColumns({field.name: column(field.name).cast(field.dataType) for field in fields})
    return {folder for [folder] in meeting(context, typed, change.where or "").select(column(FOLDER)).collect()}
