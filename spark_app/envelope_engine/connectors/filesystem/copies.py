"""Files that a runtime cannot read as they are. It gets a private copy, or a link under another name."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from envelope_engine.connectors.filesystem import nanoseconds, text_lines
from envelope_engine.core.errors import RunError
from envelope_engine.fs import text_files
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.session import Session


def readable(
    session: Session,
    files: FileSet,
    skipped: Mapping[Location, int],
    encoding: str = "UTF-8",
    in_nanoseconds: Collection[Location] = (),
    on_top: Mapping[Location, str] | None = None,
) -> FileSet:
    """Without the first lines that are `skipped`, and with the text that goes `on_top`."""
    cures = {path: cure for path in files.paths if (cure := _cure(session, path, skipped.get(path, 0)))}
    cures |= dict.fromkeys(in_nanoseconds, nanoseconds.CURE)
    on_top = on_top or {}
    cures |= dict.fromkeys(on_top, "take the line break out of its first row")
    if not cures:
        return files
    if not session.files.is_local:
        path, cure = next(iter(cures.items()))
        raise RunError(f"executors cannot read {path} as it is; {cure}, or run without executors")
    folder, paths = session.files.new_folder(), list[Location]()
    for index, path in enumerate(files.paths):
        # Spark finds partitions only among files that all lie under one folder.
        if path in cures or files.base:
            place = folder / path.parent.within(files.base) if files.base else folder
            place.make_folder()
            name = f"{index}-{path.name.replace(':', '-').lower()}"
            if path in in_nanoseconds:
                nanoseconds.copy_in_microseconds(path, copy := place.path / name)
            else:
                copy = _copy(session, path, place.path / name, skipped.get(path, 0), encoding, on_top.get(path, ""))
            path = LocalLocation(copy)
        paths.append(path)
    return replace(files, paths=paths, base=files.base and folder)


def _cure(session: Session, path: Location, skipped: int) -> str | None:
    if skipped:
        return "remove the lines above its rows"
    if path.suffix != path.suffix.lower() and text_files.is_compressed(path):
        return "put its extension in lower case"
    # Hadoop takes the start of such a name for a scheme.
    return "rename it without ':'" if ":" in path.name and session.runtime == "spark" else None


def _copy(session: Session, path: Location, copy: Path, skipped: int, encoding: str, on_top: str) -> Path:
    if skipped or on_top:
        copy = copy.with_suffix(".txt")
        with copy.open("w", encoding=encoding, errors="replace", newline="") as text:
            text.write(on_top)
            text.writelines(islice(text_lines.lines(session, path, encoding, "replace"), skipped, None))
    elif path.local:
        copy.symlink_to(path.local)
    else:
        with path.open_bytes() as source, copy.open("wb") as file:
            shutil.copyfileobj(source, file)
    return copy
