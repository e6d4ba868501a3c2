"""An Iceberg table that has no catalog, through PyIceberg. The runtime reads and writes the data files.

Its versions are the files `metadata/v<number>.metadata.json`, as Iceberg's Hadoop catalog keeps them.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, read_manifest_list
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import MetadataLogEntry, ancestors_of
from pyspark.sql import DataFrame

from envelope_engine.connectors.iceberg.file_io import StorageIO
from envelope_engine.connectors.iceberg.publishes import BATCH, RECEIPT, WRITER, Publish, with_expired
from envelope_engine.connectors.iceberg.schemas import field_ids, spark_schema
from envelope_engine.connectors.iceberg.table import PUBLISH_LOCK, WORK
from envelope_engine.core.errors import NeedsSpark
from envelope_engine.fs.location import Confirm
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.iceberg import IcebergLocation

VERSION_FILE = re.compile(r"v(\d+)(?:\.gz)?\.metadata\.json(?:\.gz)?")
HINT, EARLIER_VERSIONS_LISTED = "version-hint.text", 100


@dataclass(frozen=True)
class TableVersion:
    number: int
    metadata: TableMetadata
    file: str

    @property
    def snapshot_id(self) -> int | None:
        return self.metadata.current_snapshot_id

    def publishes(self) -> list[Publish]:
        history = ancestors_of(self.metadata.current_snapshot(), self.metadata)
        notes = ((each.summary.additional_properties, each.timestamp_ms) for each in history if each.summary)
        found = [Publish(n[WRITER], int(n[BATCH]), n.get(RECEIPT), millis) for n, millis in notes if WRITER in n]
        return with_expired(found, self.metadata.properties) if self.snapshot_id is not None else []


class TableFolder:
    def __init__(self, context: Context, path: str) -> None:
        self._files, self.io = context.session.files, StorageIO(context.storage)
        self.location = context.storage.absolute(path)
        self._metadata = self.location / "metadata"

    @classmethod
    def of(cls, context: Context, options: IcebergLocation) -> "TableFolder | None":
        """None where Iceberg's Spark connector is to do the work."""
        if options.path and not context.session.files.has_field_ids:
            # The driver's own client names a store that cannot be used, where Hadoop's would keep trying.
            context.storage.locate(options.path).is_dir()
            return None
        return cls(context, options.path) if options.path else None

    def _versions(self) -> dict[int, str]:
        names = self._metadata.names()
        return {int(found[1]): name for name in names if (found := VERSION_FILE.fullmatch(name))}

    def latest(self) -> TableVersion | None:
        if not (versions := self._versions()):
            return None
        file = str(self._metadata / versions[max(versions)])
        metadata = FromInputFile.table_metadata(self.io.new_input(file))
        if metadata.format_version > 2:
            raise NeedsSpark(f"an Iceberg table of format version {metadata.format_version}")
        return TableVersion(max(versions), metadata, file)

    def read(self, version: TableVersion) -> DataFrame:
        metadata, snapshot = version.metadata, version.metadata.current_snapshot()
        manifests = list(read_manifest_list(self.io.new_input(snapshot.manifest_list))) if snapshot else []
        listed = in_parallel(lambda manifest: manifest.fetch_manifest_entry(self.io), manifests)
        files = [entry.data_file for entries in listed for entry in entries]
        if any((file.content, file.file_format) != (DataFileContent.DATA, FileFormat.PARQUET) for file in files):
            raise NeedsSpark("an Iceberg table with delete files, or with other files than Parquet")
        paths = [self.io.locate(file.file_path) for file in files]
        return self._files.read_by_field_id(paths, spark_schema(metadata.schema()), field_ids(metadata.schema()))

    def append(self, base: TableVersion, files: Sequence[DataFile], notes: Mapping[str, str]) -> None:
        """The caller holds the table's lock. A new table's base has the number 0."""
        transaction = Table(("table",), base.metadata, base.file, self.io, NoopCatalog("folder")).transaction()
        with transaction.update_snapshot(dict(notes)).fast_append() as snapshot:
            for file in files:
                snapshot.append_data_file(file)
        earlier = list(base.metadata.metadata_log)
        if base.number:
            entry = {"metadata-file": base.file, "timestamp-ms": base.metadata.last_updated_ms}
            earlier.append(MetadataLogEntry.model_validate(entry))
        metadata = transaction.table_metadata.model_copy(update={"metadata_log": earlier[-EARLIER_VERSIONS_LISTED:]})
        (self._metadata / f"v{base.number + 1}.metadata.json").write_whole(metadata.model_dump_json().encode())
        self._hint_at(base.number + 1)

    def _hint_at(self, number: int) -> None:
        # Hadoop would hold the new hint against the old one's checksum.
        (self._metadata / f".{HINT}.crc").remove()
        (self._metadata / HINT).write_whole(str(number).encode())

    def locked(self) -> AbstractContextManager[Confirm]:
        return (self.location / WORK / PUBLISH_LOCK).locked()

    def repair(self) -> None:
        """A crash may leave the hint behind, and not every reader looks beyond it."""
        hint, latest = self._metadata / HINT, max(self._versions(), default=0)
        if latest and not (hint.exists() and hint.read_bytes().strip() == str(latest).encode()):
            with self.locked():
                self._hint_at(max(self._versions()))
