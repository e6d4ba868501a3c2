"""Reads JSON: one object a line, or one document a file, as people save it."""

import io
import json
from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.connectors.filesystem import text_lines
from envelope_engine.connectors.filesystem.copies import readable
from envelope_engine.connectors.filesystem.json_fit import refuse_altered_numbers, refuse_wrappers
from envelope_engine.connectors.filesystem.json_keys import as_the_files_spell_it, left_out
from envelope_engine.core.errors import EmptyInput, RunError
from envelope_engine.core.suggestions import some_of
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.file_access import FileSet
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

# Spark parses such a document whole, in one task.
MAX_DOCUMENT_CHARACTERS = 256 << 20
OBJECT_AFTER_OBJECT = r"\}[ \t]*\{"


def read_json(
    context: Context, options: FilesystemInputOptions, files: FileSet, schema: StructType | None
) -> DataFrame:
    strict = options.mode == "FAILFAST"
    kinds = {_is_document(context.session, path, strict): path for path in files.paths}
    if kinds.keys() <= {None} and schema is None:
        raise EmptyInput(f"{options.path} is empty, so its columns are unknown; give the input a schema")
    if True in kinds and False in kinds:
        raise RunError(
            f"{kinds[True]} spreads a document over lines and {kinds[False]} does not; read them in two steps"
        )
    formats = {"dateFormat": options.date_format, "timestampFormat": options.timestamp_format}
    spark_options = {"mode": options.mode, "multiLine": True in kinds}
    by_line = [path for path in files.paths if strict and True not in kinds]
    _check_lines(context.session, (path for path in by_line if _may_hide_rows(context.session, path)))
    spelled = schema and as_the_files_spell_it(context.session, files.paths, schema, are_documents=True in kinds)
    if spelled:
        own = StructType([field for field in spelled if field.name not in files.partitions])
        for path in files.paths if own and strict else ():
            refuse_wrappers(context.session, path, own, is_document=True in kinds)
        refuse_altered_numbers(context.session, files.paths, own, are_documents=True in kinds, may_round=not strict)
    if schema and (names := left_out(context.session, files.paths, schema, are_documents=True in kinds)):
        context.warn(f"{options.path}: the schema leaves out the key {some_of(names)}")
    files = readable(context.session, files, {})
    try:
        rows = context.session.files.read(
            "json", files, spelled, spark_options | {k: v for k, v in formats.items() if v}
        )
    except Exception:
        _check_lines(context.session, by_line)  # Spark names neither the file nor the line.
        raise
    if not (schema and spelled) or spelled == schema:
        return rows
    # A cast renames the fields of a struct.
    declared = {
        own.name: column(own.name).cast(field.dataType).alias(field.name)
        for own, field in zip(spelled, schema.toNullable(), strict=True)
    }
    return rows.select(*(declared[name] if name in declared else column(name) for name in rows.columns))


def _may_hide_rows(session: Session, path: Location) -> bool:
    """Spark reads the first object of a line and drops any others, as when two files were joined without a line end."""
    if path.suffix in text_files.HADOOP_CODECS:
        return False
    with text_files.reading(path):
        return any(
            text_files.matches(chunk, OBJECT_AFTER_OBJECT)
            for chunk in text_files.utf8_chunks(session.files.unpacked(path))
        )


def _check_lines(session: Session, paths: Iterable[Location]) -> None:
    for path in paths:
        with text_files.reading(path):
            for number, line in enumerate(text_lines.lines(session, path), 1):
                if line.strip() and (error := _parse_error(path, line.rstrip())):
                    raise RunError(f"{path}, line {number}: {_problem(error)}")


def _is_document(session: Session, path: Location, strict: bool) -> bool | None:
    """Whether the file is one value that spans lines. None for an empty file."""
    with text_files.reading(path):
        lines = enumerate(text_lines.lines(session, path, errors="strict" if strict else "replace"), 1)
        number, text = next(((number, line.rstrip()) for number, line in lines if line.strip()), (0, ""))
        if not text:
            return None
        if (error := _parse_error(path, text)) is None:
            return False
        if error.pos >= len(text):
            # Spark would read the first of several documents and drop the rest.
            error = _parse_error(path, f"{text}\n{_rest(path, (line for _, line in lines))}")
    if error and strict:
        raise RunError(f"{path}, line {number + error.lineno - 1}: {_problem(error)}")
    return error is None


def _rest(path: Location, lines: Iterable[str]) -> str:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > MAX_DOCUMENT_CHARACTERS:
            raise RunError(
                f"{path} is one JSON document of over {MAX_DOCUMENT_CHARACTERS >> 20} MB; write one object a line"
            )
    return text.getvalue()


def _parse_error(path: Location, text: str) -> json.JSONDecodeError | None:
    try:
        json.loads(text, object_pairs_hook=len, parse_int=len)  # The hooks keep it from building the values.
    except json.JSONDecodeError as error:
        return error
    except RecursionError:
        raise RunError(f"{path} is nested too deeply") from None
    return None


def _problem(error: json.JSONDecodeError) -> str:
    if error.msg == "Extra data":
        return "more follows the first JSON value; write one object a line, or put the objects in one array"
    return f"not JSON ({error.msg.lower()} at column {error.colno}); mend it, or set mode to DROPMALFORMED"
