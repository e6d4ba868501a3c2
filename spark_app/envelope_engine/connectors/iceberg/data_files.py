"""Writing rows as an Iceberg table's data files, and describing those for its manifests."""

from collections.abc import Callable
from typing import Any

from pyiceberg import types as iceberg
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionField
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.typedef import Record
from pyspark.sql import DataFrame

from envelope_engine.connectors.iceberg.schemas import field_ids
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.core.quoting import quoted
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.file_access import FileAccess
from envelope_engine.sdk.data_files import column_statistics, partition_of, written_in

BOUNDED = (
    *(iceberg.IntegerType, iceberg.LongType, iceberg.StringType),
    *(iceberg.DateType, iceberg.TimestampType, iceberg.TimestamptzType),
)
MAX_BOUND_BYTES = 32
DAY = "unix_date(CAST({0} AS date))"
# By transform, and for the identity by type: SQL for the value as a folder's name holds it, and the way back.
PARTITION_VALUES: dict[str, tuple[str, Callable[[str], object]]] = {
    "int": ("{0}", int),
    "long": ("{0}", int),
    "boolean": ("{0}", "true".__eq__),
    # Empty text is another partition than null.
    "string": ("concat('x', hex({0}))", lambda text: bytes.fromhex(text[1:]).decode()),
    "date": (DAY, int),
    "year": ("year({0}) - 1970", int),
    "month": ("(year({0}) - 1970) * 12 + month({0}) - 1", int),
    "day": (DAY, int),
    "hour": (f"{DAY} * 24 + hour({{0}})", int),
}


def write_data_files(files: FileAccess, rows: DataFrame, table: TableMetadata, folder: Location) -> list[DataFile]:
    """The rows have the table's schema."""
    schema = table.schema()
    partitions = {f"envelope_{field.field_id}": _partition_value(schema, field) for field in table.spec().fields}
    rows = rows.withColumns({name: F.expr(sql) for name, (sql, _) in partitions.items()})
    files.write_with_field_ids(rows, folder, list(partitions), field_ids(schema))
    written = []
    for file, size, footer in written_in(folder):
        texts = zip(partition_of(file, list(partitions)) or (), partitions.values(), strict=True)
        described = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=str(file),
            file_format=FileFormat.PARQUET,
            partition=Record(*(text and value_of(text) for text, (_, value_of) in texts)),
            record_count=footer.num_rows,
            file_size_in_bytes=size,
            **_metrics(footer, schema),
        )
        described.spec_id = table.default_spec_id
        written.append(described)
    return written


def _partition_value(schema: Schema, field: PartitionField) -> tuple[str, Callable[[str], object]]:
    source = next((column for column in schema.fields if column.field_id == field.source_id), None)
    kind = str(source.field_type if source and str(field.transform) == "identity" else field.transform)
    if source is None or kind not in PARTITION_VALUES:
        raise NeedsSpark(f"Iceberg partitions by {kind}")
    sql, value_of = PARTITION_VALUES[kind]
    return sql.format(quoted(source.name)), value_of


def _metrics(footer: Any, schema: Schema) -> dict[str, Any]:
    """So that readers can skip the file."""
    fields = {field.name: field for field in schema.fields if "." not in field.name}
    counts, nulls, lower, upper = {}, {}, {}, {}
    for column, parts in column_statistics(footer, fields):
        number, kind = fields[column.path].field_id, fields[column.path].field_type
        counts[number], nulls[number] = footer.num_rows, sum(part.null_count for part in parts)
        if isinstance(kind, BOUNDED) and all(part.has_min_max for part in parts):
            ends = min(part.min_raw for part in parts), max(part.max_raw for part in parts)
            low, high = (end if isinstance(end, bytes) else to_bytes(kind, end) for end in ends)
            if max(len(low), len(high)) <= MAX_BOUND_BYTES:
                lower[number], upper[number] = low, high
    return {"value_counts": counts, "null_value_counts": nulls, "lower_bounds": lower, "upper_bounds": upper}
