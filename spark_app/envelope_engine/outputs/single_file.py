"""Writing one file so that readers never see half of it."""

from pathlib import Path
from uuid import uuid4

from envelope_engine.errors import RunError


def partial_path(path: Path) -> Path:
    """Beside the file, and hidden from Spark."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid4().hex}.partial")


def replace_file(path: Path, content: bytes, owner: str) -> None:
    try:
        partial = partial_path(path)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        raise RunError(f"{owner}: cannot write {path}: {error.strerror}") from None
