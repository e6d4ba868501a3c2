"""All object stores as the one fsspec file system through which DuckDB reads."""

from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem

from envelope_engine.fs.objects.reading import ObjectFile
from envelope_engine.fs.objects.stores import ObjectStores, root_and_key
from envelope_engine.spec.options.values import OBJECT_STORES


class ObjectFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """It is given the whole addresses of files that were listed already."""

    protocol = tuple(start.removesuffix("://") for start in OBJECT_STORES.values())
    cachable = False

    def __init__(self, stores: ObjectStores) -> None:
        super().__init__()
        self._stores = stores

    def open(self, path: str, *_: Any, **__: Any) -> ObjectFile:
        root, key = root_and_key(path)
        return self._stores.reader.open(self._stores.bucket(root), key)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self.open(path).size, "type": "file"}

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        return [path]

    def unstrip_protocol(self, name: str) -> str:
        return name

    def modified(self, path: str) -> datetime:
        """DuckDB asks only for its cache of files, which is off."""
        return datetime.fromtimestamp(0, UTC)
