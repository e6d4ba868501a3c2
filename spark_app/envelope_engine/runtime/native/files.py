"""Naming files to DuckDB, and unpacking those that it should not read as they are."""

import re
import shutil
import zlib
from collections.abc import Sequence
from itertools import takewhile
from uuid import uuid4

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs import text_files
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.sql.rules import text_literal

COMPRESSED = (".gz", ".bz2", ".deflate", ".lz4", ".snappy", ".zst", ".zstd", ".xz")
# The last column of a reader that names each row's file.
FILE = "envelope_file_of_the_row"


def check_names(paths: Sequence[Location]) -> None:
    """DuckDB would take a name with a wildcard for a pattern."""
    for path in paths:
        if path.suffix.lower() in COMPRESSED or re.search(r"[\\*?\[\]{}\x00-\x1f]", str(path)):
            raise NeedsSpark(f"the compressed or unusually named file {path.name}")


def listed(database: Database, paths: Sequence[Location]) -> str:
    check_names(paths)
    return f"[{', '.join(text_literal(database.address(path)) for path in paths)}]"


def naming_files(names_files: bool) -> str:
    """A reader's options."""
    return "hive_partitioning = false" + f", filename = '{FILE}'" * names_files


def place_of(path: Location, folder: LocalLocation) -> LocalLocation:
    """For a copy of the file, in the same partitions, whichever of them a reader takes as columns."""
    partitions = list(takewhile(lambda name: "=" in name, reversed(str(path).split("/")[:-1])))
    place = folder / "/".join(reversed(partitions)) if partitions else folder
    place.make_folder()
    return place / f"{uuid4().hex}.txt"


def unpacked_copies(files: FileSet, folder: LocalLocation) -> dict[Location, Location]:
    """Through Python, since DuckDB does not look at gzip's checksums. A damaged file gets none."""

    def copy(path: Location) -> Location:
        try:
            with text_files.open_bytes(path) as source, (own := place_of(path, folder)).path.open("wb") as file:
                shutil.copyfileobj(source, file, text_files.CHUNK_BYTES)
        except (OSError, EOFError, zlib.error):
            return path
        return own

    packed = [path for path in files.paths if path.suffix in text_files.UNPACKERS]
    return dict(zip(packed, in_parallel(copy, packed), strict=True))
