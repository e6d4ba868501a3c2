"""The `filesystem` input."""

from pyspark.sql import DataFrame

from envelope_engine.context import Context, Translated
from envelope_engine.errors import RunError
from envelope_engine.inputs.base import Input
from envelope_engine.inputs.csv_reader import read_csv
from envelope_engine.inputs.json_reader import read_json
from envelope_engine.inputs.listing import list_files
from envelope_engine.spec.options.inputs import FilesystemInputOptions


class FilesystemInput(Input[FilesystemInputOptions]):
    def read(self, context: Context) -> DataFrame | Translated:
        options = self.options
        files = list_files(options.path, context.warn)
        schema = options.declared_schema.create().struct() if options.declared_schema else None
        if options.format == "csv":
            return read_csv(context, options, files, schema)
        if options.format == "json":
            return read_json(context, options, files, schema)
        if not files.paths:
            raise RunError(f"the folder {options.path} holds no files")
        # Otherwise Spark takes the columns of one file, and drops those that only others have.
        return context.session.read(options.format, files, None, {"mergeSchema": True})
