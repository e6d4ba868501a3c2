"""The Parquet files of a table that keeps a list of them, as Delta and Iceberg do."""

from collections.abc import Container, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from envelope_engine.core.spellings import NULL_PARTITION
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel


def written_in(folder: Location) -> Iterator[tuple[Location, int, Any]]:
    """The new files that have rows, each with its size and footer, and safe from a power cut."""
    sizes = {file: size for file, size in folder.sizes_under().items() if file.suffix == ".parquet"}
    footers = in_parallel(lambda file: file.parquet_footer(), sizes)
    for (file, size), footer in zip(sizes.items(), footers, strict=True):
        file.flush()
        if footer.num_rows:
            yield file, size, footer


def partition_of(file: Location, names: Sequence[str]) -> tuple[str | None, ...] | None:
    """The values in the names of the folders around a file, if they are those of these columns."""
    folders = [each.partition("=") for each in str(file).split("/")[-1 - len(names) : -1]]
    if [name for name, _, _ in folders] != list(names):
        return None
    return tuple(None if value == NULL_PARTITION else unquote(value) for _, _, value in folders)


def column_statistics(footer: Any, names: Container[str]) -> Iterator[tuple[Any, list[Any]]]:
    """Each of these columns whose nulls are counted, with the statistics of all its row groups."""
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    for index, column in enumerate(footer.schema):
        parts = [group.column(index).statistics for group in groups]
        if column.path in names and all(part and part.has_null_count for part in parts):
            yield column, parts
