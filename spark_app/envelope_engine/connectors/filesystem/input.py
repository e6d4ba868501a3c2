"""The `filesystem` input."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import reduce
from urllib.parse import unquote

from pyspark.sql import DataFrame

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.connectors.filesystem.copies import readable
from envelope_engine.connectors.filesystem.csv_reader import read_csv
from envelope_engine.connectors.filesystem.json_reader import read_json
from envelope_engine.connectors.filesystem.listing import list_files, new_files
from envelope_engine.connectors.filesystem.nanoseconds import files_with_nanoseconds
from envelope_engine.connectors.filesystem.read_files import ReadFiles
from envelope_engine.core.errors import EmptyInput, RunError
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.fs.stamps import stamps
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.inputs import FilesInput, SourceProgress, StreamInput
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions
from envelope_engine.spec.options.values import any_path
from envelope_engine.transforms.translators.applying import apply_translator

MAX_FILES_A_BATCH = 1000


class FilesystemInput(StreamInput[FilesystemInputOptions], FilesInput):
    # Of the files of a stream's latest batch.
    _marks_of_batch: Mapping[str, tuple[str, str]] = {}

    def read(self, context: Context) -> DataFrame | Translated:
        return self.read_files(context, self.files(context))

    def files(self, context: Context) -> FileSet:
        return list_files(
            context.storage, self.options.path, context.warn, globs_keep_partitions=not context.run.is_from_old_tool
        )

    def read_files(self, context: Context, files: FileSet) -> DataFrame | Translated:
        context.versions.of_inputs[context.step] = (list(map(str, files.paths)), stamps(files.paths))
        return self._read(context, files)

    def open(self, context: Context, is_new: bool) -> DataFrame:
        """Only the files' names are the stream, so that they are read and checked as in any run."""
        schema = "path string, modificationTime timestamp, length long, content binary"
        # By default Spark passes over a file that is a week older than the newest, as a moved one may be.
        options = {"recursiveFileLookup": True, "maxFilesPerTrigger": MAX_FILES_A_BATCH, "maxFileAge": "100000d"}
        reader = context.spark.readStream.format("binaryFile").schema(schema).options(**options)  # type: ignore[arg-type]
        return reader.load(str(context.storage.absolute(self.options.path))).select("path")

    def resume(self, context: Context, progress: SourceProgress) -> None:
        self._read_files = ReadFiles(context.storage, progress.own_folder)
        self._read_files.adopt(progress.sparks_folder, progress.is_last_pending)

    def check_between_batches(self) -> None:
        self._read_files.refuse_changed()

    def note_published(self, batch: int) -> None:
        self._read_files.add(batch, self._marks_of_batch)

    def read_batch(self, context: Context, messages: DataFrame) -> DataFrame | Translated:
        paths = [context.storage.locate(any_path(unquote(uri))) for [uri] in messages.collect()]
        self._marks_of_batch = ReadFiles.marks_of(paths)
        if not paths and self.options.format in ("parquet", "orc", "avro"):
            rows = self.read(context)  # For its columns.
            assert isinstance(rows, DataFrame)
            return rows.limit(0)
        return self._read(context, new_files(sorted(paths, key=str), context.storage.absolute(self.options.path)))

    def _read(self, context: Context, files: FileSet) -> DataFrame | Translated:
        options = self.options
        schema = struct_of(options.declared_schema, context) if options.declared_schema else None
        if options.format in ("csv", "json", "text"):
            text_files.refuse_archives(files.paths)
            context.session.files.unpack(files)
        if options.format == "csv":
            return read_csv(context, options, files, schema)
        if options.format == "json":
            return read_json(context, options, files, schema)
        if options.format == "text":
            return self._read_text(context, files)
        if not files.paths:
            raise EmptyInput(f"the folder {options.path} holds no files")
        if options.format == "avro":
            return self._read_avro(context, files)
        return self._read_columnar(context, files)

    def _read_columnar(self, context: Context, files: FileSet) -> DataFrame:
        def read(in_nanoseconds: Collection[Location]) -> DataFrame:
            usable = readable(context.session, files, {}, in_nanoseconds=in_nanoseconds)
            # Otherwise Spark takes the columns of one file, and drops those that only others have.
            return context.session.files.read(self.options.format, usable, None, {"mergeSchema": True})

        try:
            return read(())
        except Exception:  # Only now, so that other inputs do not have their footers read twice.
            if not (found := files_with_nanoseconds(files.paths)):
                raise
        return read(found)

    def _read_text(self, context: Context, files: FileSet) -> DataFrame | Translated:
        lines = context.session.files.read("text", readable(context.session, files, {}), None, {})
        if self.options.translator:
            return apply_translator(context, self.options.translator, lines, "value")
        for path in files.paths:
            is_framed = path.suffix in text_files.HADOOP_CODECS
            with text_files.reading(path):
                pieces = text_files.utf8_chunks(context.session.files.unpacked(path))
                deque(text_lines.lines(context.session, path) if is_framed else pieces, maxlen=0)
        return lines

    def _read_avro(self, context: Context, files: FileSet) -> DataFrame:
        """Spark takes one file's columns and cannot merge Avro schemas, so files that differ are read apart."""
        context.session.load_connector("avro")
        files = readable(context.session, files, {})
        by_schema = defaultdict(list)
        for path in files.paths:
            by_schema[avro_schema_of(path)].append(path)
        parts = (
            context.session.files.read("avro", replace(files, paths=paths), None, {}) for paths in by_schema.values()
        )
        return reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), parts)


def avro_schema_of(path: Location) -> str:
    import fastavro  # Slow to import.

    try:
        with path.open_bytes() as file:
            return str(fastavro.reader(file).metadata["avro.schema"])
    except (ValueError, KeyError, EOFError):
        raise RunError(f"{path} is not an Avro file") from None
