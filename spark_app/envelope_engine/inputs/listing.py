"""From a path, a folder or a glob to files."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from envelope_engine.errors import RunError
from envelope_engine.runtime.session import FileSet
from envelope_engine.spec.errors import nearest

ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
MAX_ALTERNATIVES = 10_000


def list_files(pattern: str, warn: Callable[[str], None]) -> FileSet:
    if Path(pattern).exists():
        roots = [Path(pattern)]
        if roots[0].is_file() and _is_hidden(roots[0]):
            raise RunError(f"Spark skips files whose names start with '_' or '.'; rename {pattern}")
    else:
        matches = {Path(match) for each in _expand(pattern) for match in glob.glob(each)}  # noqa: PTH207
        roots = sorted(match for match in matches if not _is_hidden(match))
    if not roots:
        raise RunError(_nothing_at(pattern))
    roots = [root.parent.resolve() / root.name if root.is_file() else root.resolve() for root in roots]
    paths = [path for root in roots for path in _files_under(root, warn)]
    if len(roots) > 1:
        if any(path.parent not in roots and path not in roots for path in paths):
            raise RunError(f"{pattern} matches several partitioned folders; read each in its own step")
        return FileSet(paths)
    partitions = defaultdict(set)
    for path in paths:
        for folder in path.relative_to(roots[0]).parts[:-1]:
            name, _, value = folder.partition("=")
            partitions[name].add(value)
    return FileSet(paths, roots[0] if partitions else None, dict(partitions))


def _files_under(path: Path, warn: Callable[[str], None]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if child.is_dir() and "=" not in child.name and not _is_hidden(child):
            warn(f"the subfolder {child} is not read; end the path with /* to read subfolders")
        elif not _is_hidden(child):
            yield from _files_under(child, warn)


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name)


def _expand(pattern: str) -> list[str]:
    """Hadoop's globs have `{a,b}` and `[^a]`, which Python's lack."""
    pending, done = [pattern.replace("[^", "[!")], list[str]()
    while pending:
        text = pending.pop()
        if group := ALTERNATIVES.search(text):
            pending += [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")]
        else:
            done.append(text)
        if len(done) > MAX_ALTERNATIVES:
            raise RunError(f"{pattern} has more than the limit of {MAX_ALTERNATIVES:,} alternatives")
    return done


def _nothing_at(pattern: str) -> str:
    path = Path(pattern)
    if path.parent.is_dir() and (match := nearest(path.name, (child.name for child in path.parent.iterdir()), 0.8)):
        return f"there is no file at {pattern}; did you mean {path.with_name(match)}?"
    return f"there is no file at {pattern}" + ("" if path.is_absolute() else f" (relative to {Path.cwd()})")
