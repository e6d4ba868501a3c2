"""Writing one file so that readers never see half of it."""

from pathlib import Path
from uuid import uuid4

from envelope_engine import storage
from envelope_engine.errors import RunError
from envelope_engine.storage import Location


def partial_path(path: Location) -> Location:
    """Beside the file, and hidden from Spark."""
    storage.make_folder(path.parent)
    return path.with_name(f".{uuid4().hex}.partial")


def write_whole(path: Location, content: bytes) -> None:
    # An object appears only once its upload is complete.
    partial = partial_path(path) if isinstance(path, Path) else path
    if isinstance(partial, Path):
        partial.touch()
        storage.copy_rights(path, partial)
    partial.write_bytes(content)
    if partial is not path:
        storage.flush(partial)
        storage.move(partial, path)


def replace_file(path: Location, content: bytes, owner: str) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        raise RunError(f"{owner}: cannot write {path}: {storage.explain(error) or error.strerror or error}") from None
