"""From a path, a folder or a glob to files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from envelope_engine.core.errors import RunError
from envelope_engine.core.suggestions import nearest
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.fs.storage import Storage
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.sdk.folders.folder import PUBLISHING, Folder

ALTERNATIVES, DIGIT = re.compile(r"\{([^{}]*)\}"), re.compile("[0-9]")
MAX_ALTERNATIVES, LISTINGS = 10_000, 5
Lister = Callable[[Location], dict[str, bool]]


def list_files(
    storage: Storage, pattern: str, warn: Callable[[str], None], globs_keep_partitions: bool = True
) -> FileSet:
    given = storage.locate(pattern)
    roots, paths = _between_publishes(storage, given, pattern, warn)
    if globs_keep_partitions and not given.exists() and (base := _above_partitions(storage, pattern, paths)):
        return _partitioned(paths, base)
    if len(roots) > 1:
        matched = set(map(str, roots))
        if any(str(path.parent) not in matched and str(path) not in matched for path in paths):
            raise RunError(f"{pattern} matches several partitioned folders; read each in its own step")
        return FileSet(paths)
    return _partitioned(paths, roots[0])


def _between_publishes(
    storage: Storage, given: Location, pattern: str, warn: Callable[[str], None]
) -> tuple[list[Location], list[Location]]:
    """What the pattern matches, and the files in that, with no output among them half published."""
    named = [Folder(each) for each in _with_those_they_partition({given})]
    for folder in named:
        folder.settle()
    settled = {folder.path for folder in named}
    for _ in range(LISTINGS):
        roots = _roots(storage, given, pattern)
        paths = _files_under(roots, warn)
        marked = {path.parent for path in paths if path.name == PUBLISHING}
        parents = {root.parent for root in roots if "=" in root.name or root.name.startswith("part-")}
        to_settle = (_with_those_they_partition(parents) - settled) | _with_those_they_partition(marked)
        if not any(in_parallel(lambda path: Folder(path).settle(), to_settle)) and not marked:
            return roots, paths
    raise RunError(
        f"{min(marked or to_settle, key=str)} is half published each time it is listed; "
        f"if no run writes there, overwrite it, or check its files and remove {PUBLISHING}"
    )


def _with_those_they_partition(folders: set[Location]) -> set[Location]:
    """An output's path may be a partition, or any folder that it is a partition of."""
    above = {folder.parent for folder in folders if "=" in folder.name}
    return folders | _with_those_they_partition(above) if above else folders


def _roots(storage: Storage, given: Location, pattern: str) -> list[Location]:
    if given.exists():
        roots = [given]
        if given.is_file() and _is_hidden(given.name):
            raise RunError(f"Spark skips files whose names start with '_' or '.'; rename {pattern}")
    else:
        matches = {match for each in _expand(pattern) for match in given.glob(each)}
        roots = [storage.locate(match) for match in sorted(matches) if not _is_hidden(PurePath(match).name)]
    if not roots:
        raise RunError(_nothing_at(given, pattern))
    return list(map(_resolved, roots))


def _above_partitions(storage: Storage, pattern: str, paths: list[Location]) -> Location | None:
    """The folder above a glob's first wildcard, if all folders from there on are partitions."""
    fixed = re.split(r"[*?\[{]", pattern)[0]
    base = _resolved(storage.locate(fixed[: fixed.rfind("/") + 1] or "."))
    columns = {tuple(n.partition("=")[:2] for n in path.within(base).split("/")[:-1]) for path in paths}
    is_under = all(str(path).startswith(str(base)) for path in paths)
    return base if is_under and len(columns) == 1 and {equals for _, equals in min(columns)} == {"="} else None


def new_files(paths: list[Location], root: Location) -> FileSet:
    """Files that a stream has found at any depth. Their folders are columns only if they all look like partitions."""
    folders = (folder for path in paths for folder in path.within(root).split("/")[:-1])
    is_partitioned = all(str(path).startswith(f"{root}/") for path in paths) and all(
        "=" in folder for folder in folders
    )
    return _partitioned(paths, root) if is_partitioned else FileSet(paths)


def _partitioned(paths: list[Location], root: Location) -> FileSet:
    partitions = defaultdict(set)
    for path in paths:
        for folder in path.within(root).split("/")[:-1]:
            name, _, value = folder.partition("=")
            partitions[name].add(value)
    return FileSet(paths, root if partitions else None, dict(partitions))


def _resolved(path: Location) -> Location:
    """A link to a file keeps its own name, whose ending says how to read it."""
    return path.parent.resolved() / path.name if path.local and path.is_file() else path.resolved()


def _files_under(roots: list[Location], warn: Callable[[str], None]) -> list[Location]:
    """One listing tells which of a glob's many matches in a remote folder are files."""
    shared = [parent for parent, count in Counter(root.parent for root in roots if not root.local).items() if count > 1]
    listed = dict(zip(shared, in_parallel(lambda parent: parent.entries(), shared), strict=True))

    def files_of(root: Location) -> list[Location]:
        is_folder = listed.get(root.parent, {}).get(root.name, True) and root.is_dir()
        return list(_walk(root, warn)) if is_folder else [root]

    return [path for files in in_parallel(files_of, roots) for path in files]


def _walk(folder: Location, warn: Callable[[str], None], lister: Lister | None = None) -> Iterator[Location]:
    for name, is_folder in sorted((lister(folder) if lister else folder.entries()).items()):
        if _is_hidden(name) and name != PUBLISHING:
            continue
        if not is_folder:
            yield folder / name
        elif "=" in name:
            lister = lister or folder.lister()
            yield from _walk(folder / name, warn, lister)
        else:
            warn(f"the subfolder {folder / name} is not read; end the path with /* to read subfolders")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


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


def _nothing_at(path: Location, pattern: str) -> str:
    # Another day's file is no misspelling of this one.
    others = (name for name in path.parent.names() if DIGIT.sub("0", name) != DIGIT.sub("0", path.name))
    if match := nearest(path.name, others, 0.8):
        return f"there is no file at {pattern}; did you mean {path.with_name(match)}?"
    is_relative = path.local is not None and not path.local.is_absolute()
    return f"there is no file at {pattern}" + (f" (relative to {Path.cwd()})" if is_relative else "")
