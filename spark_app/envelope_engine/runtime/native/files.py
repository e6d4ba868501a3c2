"""Naming files to DuckDB."""

import re
from collections.abc import Sequence

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.runtime.native.database import Database
from envelope_engine.runtime.native.sql.rules import text_literal

COMPRESSED = (".gz", ".bz2", ".deflate", ".lz4", ".snappy", ".zst", ".zstd", ".xz")


def check_names(paths: Sequence[Location]) -> None:
    """DuckDB would take a name with a wildcard for a pattern."""
    for path in paths:
        if path.suffix.lower() in COMPRESSED or re.search(r"[\\*?\[\]{}\x00-\x1f]", str(path)):
            raise NeedsSpark(f"the compressed or unusually named file {path.name}")


def listed(database: Database, paths: Sequence[Location]) -> str:
    check_names(paths)
    return f"[{', '.join(text_literal(database.address(path)) for path in paths)}]"
