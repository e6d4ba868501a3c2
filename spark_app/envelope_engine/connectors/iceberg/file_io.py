"""PyIceberg's way to files, through the run's own storage."""

from io import BytesIO

from pyiceberg.io import FileIO, InputFile, OutputFile

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Location
from envelope_engine.fs.storage import Storage
from envelope_engine.spec.options.values import SPELLINGS


class StorageIO(FileIO):
    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self._storage = storage

    def locate(self, address: str) -> Location:
        """Hadoop takes the path in an address as it stands, with no escapes."""
        scheme, _, path = address.partition(":") if not address.startswith("/") else ("file", "", address)
        if scheme not in ("file", *SPELLINGS):
            raise NeedsSpark(f"an Iceberg table with files at {scheme}:")
        return self._storage.locate(SPELLINGS.get(scheme, "/") + path.lstrip("/"))

    def new_input(self, location: str) -> "_File":
        return _File(location, self.locate(location))

    def new_output(self, location: str) -> "_File":
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self.locate(location if isinstance(location, str) else location.location).remove()


class _File(InputFile, OutputFile):
    """A file of metadata, which is small enough to be read and written whole."""

    def __init__(self, address: str, file: Location) -> None:
        super().__init__(address)
        self._file = file

    def __len__(self) -> int:
        return self._file.status().size

    def exists(self) -> bool:
        return self._file.exists()

    def to_input_file(self) -> InputFile:
        return self

    def open(self, seekable: bool = True) -> BytesIO:
        return BytesIO(self._file.read_bytes())

    def create(self, overwrite: bool = False) -> BytesIO:
        return _SavedAtExit(self._file)


class _SavedAtExit(BytesIO):
    def __init__(self, file: Location) -> None:
        super().__init__()
        self._file: Location | None = file

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.write_whole(self.getvalue())
        super().close()
