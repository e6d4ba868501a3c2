"""Files that a runtime cannot read as they are. It gets a private copy, or a link under another name."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from envelope_engine import storage
from envelope_engine.errors import RunError
from envelope_engine.inputs import text_files
from envelope_engine.runtime.session import FileSet, Session
from envelope_engine.storage import Location


def readable(session: Session, files: FileSet, skipped: Mapping[Location, int], encoding: str = "UTF-8") -> FileSet:
    """Without the first lines that are `skipped`."""
    cures = {path: cure for path in files.paths if (cure := _cure(session, path, skipped.get(path, 0)))}
    if not cures:
        return files
    if not session.is_local:
        path, cure = next(iter(cures.items()))
        raise RunError(f"executors cannot read {path} as it is; {cure}, or run without executors")
    folder, paths = session.new_folder(), list[Location]()
    for index, path in enumerate(files.paths):
        # Spark finds partitions only among files that all lie under one folder.
        if path in cures or files.base:
            place = folder / storage.within(path.parent, files.base) if files.base else folder
            place.mkdir(parents=True, exist_ok=True)
            name = f"{index}-{path.name.replace(':', '-').lower()}"
            path = _copy(session, path, place / name, skipped.get(path, 0), encoding)
        paths.append(path)
    return replace(files, paths=paths, base=files.base and folder)


def _cure(session: Session, path: Location, skipped: int) -> str | None:
    if skipped:
        return "remove the lines above its rows"
    if path.suffix != path.suffix.lower() and text_files.is_compressed(path):
        return "put its extension in lower case"
    # Hadoop takes the start of such a name for a scheme.
    return "rename it without ':'" if ":" in path.name and session.runtime == "spark" else None


def _copy(session: Session, path: Location, copy: Path, skipped: int, encoding: str) -> Path:
    if skipped:
        copy = copy.with_suffix(".txt")
        with copy.open("w", encoding=encoding, errors="replace", newline="") as text:
            text.writelines(islice(text_files.lines(session, path, encoding, "replace"), skipped, None))
    elif isinstance(path, Path):
        copy.symlink_to(path)
    else:
        with storage.open_bytes(path) as source, copy.open("wb") as file:
            shutil.copyfileobj(source, file)
    return copy
