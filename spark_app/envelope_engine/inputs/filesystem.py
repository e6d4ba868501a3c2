"""The `filesystem` input."""

from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from urllib.parse import unquote

import fastavro
from pyspark.sql import DataFrame

from envelope_engine import storage
from envelope_engine.context import Context, Translated
from envelope_engine.errors import EmptyInput, RunError
from envelope_engine.inputs import text_files
from envelope_engine.inputs.base import StreamInput
from envelope_engine.inputs.copies import readable
from envelope_engine.inputs.csv_reader import read_csv
from envelope_engine.inputs.json_reader import read_json
from envelope_engine.inputs.listing import list_files, new_files
from envelope_engine.inputs.read_files import ReadFiles
from envelope_engine.inputs.stamps import stamps
from envelope_engine.runtime.session import FileSet
from envelope_engine.schemas.base import struct_of
from envelope_engine.spec.options.inputs import FilesystemInputOptions
from envelope_engine.spec.options.values import any_path
from envelope_engine.storage import Location
from envelope_engine.translators.applying import apply_translator

MAX_FILES_A_BATCH = 1000


class FilesystemInput(StreamInput[FilesystemInputOptions]):
    # Of the files of a stream's latest batch.
    marks_of_batch: Mapping[str, tuple[str, str]] = {}

    def read(self, context: Context) -> DataFrame | Translated:
        files = list_files(self.options.path, context.warn, globs_keep_partitions=not context.is_from_old_tool)
        context.input_versions[context.step] = (list(map(str, files.paths)), stamps(files.paths))
        return self._read(context, files)

    def open(self, context: Context, is_new: bool) -> DataFrame:
        """Only the files' names are the stream, so that they are read and checked as in any run."""
        schema = "path string, modificationTime timestamp, length long, content binary"
        # By default Spark passes over a file that is a week older than the newest, as a moved one may be.
        options = {"recursiveFileLookup": True, "maxFilesPerTrigger": MAX_FILES_A_BATCH, "maxFileAge": "100000d"}
        reader = context.spark.readStream.format("binaryFile").schema(schema).options(**options)  # type: ignore[arg-type]
        return reader.load(str(storage.absolute(self.options.path))).select("path")

    def read_batch(self, context: Context, messages: DataFrame) -> DataFrame | Translated:
        paths = [storage.locate(any_path(unquote(uri))) for [uri] in messages.collect()]
        self.marks_of_batch = ReadFiles.marks_of(paths)
        if not paths and self.options.format in ("parquet", "orc", "avro"):
            rows = self.read(context)  # For its columns.
            assert isinstance(rows, DataFrame)
            return rows.limit(0)
        return self._read(context, new_files(sorted(paths, key=str), storage.absolute(self.options.path)))

    def _read(self, context: Context, files: FileSet) -> DataFrame | Translated:
        options = self.options
        schema = struct_of(options.declared_schema, context) if options.declared_schema else None
        if options.format in ("csv", "json", "text"):
            text_files.refuse_archives(files.paths)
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
        # Otherwise Spark takes the columns of one file, and drops those that only others have.
        return context.session.read(options.format, readable(context.session, files, {}), None, {"mergeSchema": True})

    def _read_text(self, context: Context, files: FileSet) -> DataFrame | Translated:
        lines = context.session.read("text", readable(context.session, files, {}), None, {})
        if self.options.translator:
            return apply_translator(context, self.options.translator, lines, "value")
        for path in files.paths:
            is_framed = path.suffix in text_files.HADOOP_CODECS
            with text_files.reading(path):
                deque(text_files.lines(context.session, path) if is_framed else text_files.utf8_chunks(path), maxlen=0)
        return lines

    def _read_avro(self, context: Context, files: FileSet) -> DataFrame:
        """Spark takes one file's columns and cannot merge Avro schemas, so files that differ are read apart."""
        context.session.load_connector("avro")
        files = readable(context.session, files, {})
        by_schema = defaultdict(list)
        for path in files.paths:
            by_schema[avro_schema_of(path)].append(path)
        parts = (context.session.read("avro", replace(files, paths=paths), None, {}) for paths in by_schema.values())
        return reduce(lambda rows, more: rows.unionByName(more, allowMissingColumns=True), parts)


def avro_schema_of(path: Location) -> str:
    try:
        with path.open("rb") as file:
            return str(fastavro.reader(file).metadata["avro.schema"])
    except (ValueError, KeyError, EOFError):
        raise RunError(f"{path} is not an Avro file") from None
