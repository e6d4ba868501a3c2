"""Marks that differ whenever files do, and cost far less than reading them."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from io import BufferedReader
from typing import cast

from envelope_engine.fs.location import FileStatus, Location
from envelope_engine.fs.parallel import in_parallel

# So much of a local input is known by its content, and so stays the same when it is only saved again.
HASHED_BYTES = 4 << 20


def statuses_of(paths: Sequence[Location]) -> dict[Location, FileStatus]:
    """With one listing for each folder."""
    names: dict[Location, list[str]] = defaultdict(list)
    for path in paths:
        names[path.parent].append(path.name)
    found = dict(in_parallel(lambda folder: (folder, folder.statuses(names[folder])), names))
    return {path: found[path.parent][path.name] for path in paths}


def listed_mark(status: FileStatus) -> str:
    """It also differs when a file is only touched."""
    return status.tag or f"{status.size} {status.modified}"


def content_mark(path: Location) -> str:
    if tag := path.status().tag:
        return tag
    with path.open_bytes() as file:
        return hashlib.file_digest(cast(BufferedReader, file), "sha1").hexdigest()


def stamps(paths: Sequence[Location]) -> list[str]:
    statuses = statuses_of(paths)
    budget, found = HASHED_BYTES, []
    for path in paths:
        size, modified, tag = statuses[path]
        is_hashed = path.local is not None and size <= budget
        budget -= size * is_hashed
        found.append(tag or f"{size} {zlib.crc32(path.read_bytes()) if is_hashed else modified}")
    return found
