"""Parquet with times in nanoseconds, as pandas writes it. Spark has no such type, so a copy gets microseconds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.transfer import READ_AT_ONCE

CURE = "save its times in microseconds, as pandas does with coerce_timestamps='us'"
# Uncompressed, a copy could take many times its original's space.
COPY = READ_AT_ONCE | {"coerce_timestamps": "us", "compression": "snappy"}


def files_with_nanoseconds(paths: Sequence[Location]) -> set[Location]:
    def has_any(path: Location) -> bool:
        with suppress(pa.ArrowException, OSError, UnicodeError):  # The runtime says what is wrong with it.
            return bool(_columns_in_nanoseconds(path.parquet_footer()))
        return False

    return {path for path, found in zip(paths, in_parallel(has_any, paths), strict=True) if found}


def _columns_in_nanoseconds(footer: Any) -> list[str]:
    kinds = {column.path: str(column.logical_type) for column in footer.schema}
    return [name for name, kind in kinds.items() if kind.startswith("Timestamp") and "nanoseconds" in kind]


def copy_in_microseconds(path: Location, copy: Path) -> None:
    with path.open_bytes() as file:
        source = pq.ParquetFile(file)
        try:
            with pq.ParquetWriter(copy, source.schema_arrow, **COPY) as writer:
                for batch in source.iter_batches():
                    writer.write_batch(batch)
        except (pa.ArrowException, OSError) as error:
            if "would lose data" not in str(error):
                raise RunError(f"{path} cannot be read: {error}") from None
            names = " or ".join(f"'{name}'" for name in _columns_in_nanoseconds(source.metadata))
            raise RunError(
                f"{path}: a time in {names} is finer than a microsecond, which no type holds; "
                "round it before saving, or save it as a number"
            ) from None
