"""Marks that differ whenever files do, and cost far less than reading them."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from upath import UPath

from envelope_engine import storage
from envelope_engine.storage import Location

# So much of an input is known by its content, and so stays the same when it is only saved again.
HASHED_BYTES = 4 << 20


def stamps(paths: Sequence[Location]) -> list[str]:
    tags, budget, found = _listed_tags(paths), HASHED_BYTES, []
    for path in paths:
        if isinstance(path, UPath):
            found.append(tags[path.path])
            continue
        status = path.stat()
        is_hashed = isinstance(path, Path) and status.st_size <= budget
        budget -= status.st_size * is_hashed
        found.append(f"{status.st_size} {zlib.crc32(path.read_bytes()) if is_hashed else status.st_mtime}")
    return found


def _listed_tags(paths: Sequence[Location]) -> dict[str, str]:
    by_folder: dict[UPath, list[UPath]] = defaultdict(list)
    for path in paths:
        if isinstance(path, UPath):
            by_folder[path.parent].append(path)

    def look(folder: UPath) -> dict[str, str]:
        files = by_folder[folder]
        found = folder.fs.ls(folder.path, detail=True) if len(files) > 1 else [folder.fs.info(files[0].path)]
        return {entry["name"]: str(entry.get("ETag")) for entry in found}

    return {name: tag for tags in storage.each(look, by_folder) for name, tag in tags.items()}
