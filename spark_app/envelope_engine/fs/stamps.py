"""Marks that differ whenever files do, and cost far less than reading them."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel

# So much of a local input is known by its content, and so stays the same when it is only saved again.
HASHED_BYTES = 4 << 20


def stamps(paths: Sequence[Location]) -> list[str]:
    names: dict[Location, list[str]] = defaultdict(list)
    for path in paths:
        names[path.parent].append(path.name)
    statuses = dict(in_parallel(lambda folder: (folder, folder.statuses(names[folder])), names))
    budget, found = HASHED_BYTES, []
    for path in paths:
        size, modified, tag = statuses[path.parent][path.name]
        is_hashed = path.local is not None and size <= budget
        budget -= size * is_hashed
        found.append(tag or f"{size} {zlib.crc32(path.read_bytes()) if is_hashed else modified}")
    return found
