"""Telling an output's own files from everything else, so that a write harms no other data."""

import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import some_of
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.spec.options.connectors import CONNECTORS

# What Spark, Hadoop's committers and file browsers leave beside data.
MARKER = re.compile(
    r"_SUCCESS|_PUBLISHING|\.\w{32}\.partial|"
    r"_metadata|_common_metadata|_(started|committed)_\w+|\..+\.crc|\.DS_Store|Thumbs\.db|.*_\$folder\$"
)
CODEC = r"(\.(gz|bz2|lz4|snappy|deflate|zst|zstd))?"
ANY_DATA_FILE = r"[^_.].*"


def data_files(file_format: str) -> str:
    """A pattern for the names that we, Spark and Envelope give them."""
    return rf"part-.+\.{file_format}{CODEC}"


def refuse_foreign(folder: Location, files: Iterable[str], own: str) -> None:
    """Before the whole folder is replaced."""
    refuse_foreign_files(folder, files, own)
    if (local := folder.local) and local.is_dir():
        # A listing of files shows neither empty folders nor links to others.
        folders = (name for name, is_folder in folder.entries().items() if is_folder)
        _refuse(folder, [f"{n}/" for n in folders if (local / n).is_symlink() or not ("=" in n or n == "_temporary")])


def refuse_foreign_files(folder: Location, files: Iterable[str], own: str) -> None:
    def is_own(path: str) -> bool:
        *folders, name = path.split("/")
        is_data = all("=" in each for each in folders) and (re.fullmatch(own, name) or MARKER.fullmatch(name))
        return bool(is_data) or folders[:1] == ["_temporary"]

    _refuse(folder, [path for path in files if not is_own(path)])


def _refuse(folder: Location, foreign: list[str]) -> None:
    if foreign:
        raise RunError(
            f"overwriting {folder} would delete {some_of(foreign)}, which is not this output's data; "
            "move that away, or give the output a folder of its own"
        )


def dropped_partitions(files: Iterable[str], written: Collection[str]) -> list[str]:
    folders = {posixpath.dirname(path) for path in files if not MARKER.fullmatch(posixpath.basename(path))}
    return sorted(folder for folder in folders if "=" in folder and folder not in written)


def refuse_inside_a_table(folder: Location) -> None:
    """A table never reads a file that it did not commit, and its clean-up deletes it."""

    marks = {mark: kind for connector in CONNECTORS.values() for mark, kind in connector.table_marks.items()}

    def table_at(place: Location) -> str | None:
        with suppress(OSError):  # A writer may have no rights above its folder.
            return next((f"{kind}, {place}" for mark, kind in marks.items() if (place / mark).exists()), None)
        return None

    places = [folder]
    while places[-1].name and places[-1].parent != places[-1]:
        places.append(places[-1].parent)
    if table := next(filter(None, in_parallel(table_at, places)), None):
        raise RunError(f"its folder belongs to {table}; write to that table with its own output type, or elsewhere")
