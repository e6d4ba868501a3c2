"""Reads CSV as text, then types it with expressions that name any value that does not fit."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import or_

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.connectors.filesystem.copies import readable
from envelope_engine.connectors.filesystem.csv_header import folded
from envelope_engine.connectors.filesystem.csv_inference import (
    REAL,
    SEPARATED,
    Inferred,
    infer,
    is_gap,
    why_it_stays_text,
)
from envelope_engine.connectors.filesystem.csv_numbers import (
    SEPARATOR_CURE,
    has_own_spellings,
    refuse_ambiguous_points,
    text_of_number,
)
from envelope_engine.connectors.filesystem.csv_patterns import has_usual_values
from envelope_engine.connectors.filesystem.csv_survey import Layout, Survey
from envelope_engine.core.errors import EmptyInput, RunError
from envelope_engine.core.suggestions import some_of
from envelope_engine.fs import text_files
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.runtime.file_access import FileOptions, FileSet
from envelope_engine.sdk import conversion
from envelope_engine.sdk.columns import aggregate, column, raise_in_step
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.evolution import completed
from envelope_engine.spec.options.stores.filesystem import FilesystemInputOptions

SAMPLE_ROWS = 10_000
MALFORMED = "_malformed\ue000"


def read_csv(
    context: Context, options: FilesystemInputOptions, files: FileSet, schema: T.StructType | None
) -> DataFrame:
    declared = [field for field in schema or [] if field.name not in files.partitions]
    if options.merges_by_name and (groups := _by_header(context, options, files)):
        return _merged(context, options, files, groups, schema)
    # A row of data would have a value in a typed column. Envelope and DataQuality always rename by position.
    trusts_header = context.run.is_from_old_tool or any(field.dataType != T.StringType() for field in declared)
    layout = Survey(context.session, options, [field.name for field in declared], trusts_header).of(files.paths)
    files = readable(context.session, files, layout.skipped, options.encoding, on_top=layout.misleading)
    if not layout.width:
        raise EmptyInput(f"{options.path} is empty, so its columns are unknown; give the input a schema")
    names = [field.name for field in declared] or _column_names(layout)
    if len(names) > options.max_columns:
        raise RunError(f"{options.path} has {len(names):,} columns, more than max-columns")
    _report_left_out(context, options, (layout.names or [])[len(names) :])
    rows = _read_text(context, options, files, layout, names, schema)
    if declared or options.infer_schema:
        return _with_types(context, options, files, layout, rows, declared)
    return rows


def _by_header(context: Context, options: FilesystemInputOptions, files: FileSet) -> list[list[Location]]:
    groups = defaultdict(list)
    for path in files.paths:
        (survey := Survey(context.session, options, [], trusts_header=True)).look_at_head(path)
        if survey.layout.names:
            groups[survey.layout.separator, *folded(survey.layout.names)].append(path)
    return list(groups.values())


def _merged(
    context: Context,
    options: FilesystemInputOptions,
    files: FileSet,
    groups: list[list[Location]],
    schema: T.StructType | None,
) -> DataFrame:
    """Each group is read as text, and all are typed together."""
    declared = [field for field in schema or [] if field.name not in files.partitions]
    # By its folded name, each column as the schema or the first file spells it.
    spelt, parts, separators = {folded([field.name])[0]: field.name for field in declared}, [], set()
    for paths in groups:
        layout = Survey(context.session, options, [], trusts_header=True).of(paths)
        own = _column_names(layout)
        if declared and spelt.keys().isdisjoint(folded(own)):
            raise RunError(f"{paths[0]}: its header has none of the schema's names")
        names = [spelt.setdefault(key, name) for key, name in zip(folded(own), own, strict=True)]
        group = readable(
            context.session, replace(files, paths=paths), layout.skipped, options.encoding, on_top=layout.misleading
        )
        parts.append(_read_text(context, options, group, layout, names, schema))
        separators.add(layout.separator)
    names = [field.name for field in declared] or list(spelt.values())
    _report_left_out(context, options, list(spelt.values())[len(names) :])
    fields = [T.StructField(name, T.StringType()) for name in names]
    together = T.StructType(fields + [field for field in parts[0].schema if field.name in files.partitions])
    rows = reduce(lambda one, other: one.union(other), (completed(part, together) for part in parts))
    layout = Layout(";" if ";" in separators else ",", width=len(names))
    return _with_types(context, options, None, layout, rows, declared) if declared or options.infer_schema else rows


def _report_left_out(context: Context, options: FilesystemInputOptions, names: list[str]) -> None:
    if names:
        context.warn(f"{options.path}: the schema leaves out the column {some_of(names)}")


def _with_types(
    context: Context,
    options: FilesystemInputOptions,
    files: FileSet | None,
    layout: Layout,
    rows: DataFrame,
    declared: list[T.StructField],
) -> DataFrame:
    """`files` are given if they all have the columns of `layout`."""
    names = rows.columns[: layout.width]
    sample = rows.limit(SAMPLE_ROWS)
    infer_in = partial(infer, context.session, number_in=partial(text_of_number, options), formats=_formats(options))
    # A type that the first rows need, and that every row fits, is the one that all the rows would give.
    first = {} if declared else infer_in(sample, names)
    types = {field.name: field.dataType for field in declared} | {name: found.type for name, found in first.items()}
    for index, name in enumerate(names):
        values = [row[index] for row in layout.sample if index < len(row) and row[index].strip()]
        if name in first and first[name].is_text and (hint := why_it_stays_text(values)):
            context.warn(f"{options.path}: the column '{name}' stays text, {hint}")
    in_order = [types.get(name, T.NullType()) for name in names]
    is_usual = (
        files is not None
        and not has_own_spellings(options)
        and all(found.is_text or found.type != T.StringType() for found in first.values())
        and all(
            has_usual_values(path, options, layout.separator, in_order)
            for path in map(context.session.files.unpacked, files.paths)
        )
    )
    if not (declared or is_usual):
        undecided = [name for name in names if not (name in first and first[name].is_text)]
        whole = infer_in(rows, undecided) if undecided else {}
        _refuse_unclear(context, options, rows, whole)
        types = {name: found.type for name, found in whole.items()}
    fractions = [name for name, kind in types.items() if isinstance(kind, T.FractionalType)]
    if fractions and layout.separator == ";" and not (options.decimal_separator or options.thousands):
        refuse_ambiguous_points(options.path, sample, rows, fractions)
    if is_usual:
        typed = {name: context.session.files.usual_value(column(name), kind) for name, kind in types.items()}
        return rows.select(*(typed[name].alias(name) if name in typed else column(name) for name in rows.columns))
    return _typed(context, options, rows, {name: kind for name, kind in types.items() if kind != T.StringType()})


def _refuse_unclear(
    context: Context, options: FilesystemInputOptions, rows: DataFrame, inferred: Mapping[str, Inferred]
) -> None:
    """As text, such numbers would sort and compare wrongly."""
    for name, found in inferred.items():
        if found.has_gaps or found.has_separators:
            text = column(name)
            is_separated = conversion.matches(text, SEPARATED) & ~conversion.matches(
                text_of_number(options, column(name)), REAL
            )
            [value] = aggregate(rows, [(F.min, F.when(is_gap(text) if found.has_gaps else is_separated, text))])
            if value is None:  # Plain numbers that no one type holds stay text.
                continue
            cause = (
                "stands among typed values; if it means that one is missing, add it to null-value"
                if found.has_gaps
                else f"looks like a number with a decimal comma or a thousands separator; {SEPARATOR_CURE}"
            )
            problem = f"{options.path}: '{value}' in column '{name}' {cause}. To keep it as text, give a schema"
            if options.mode == "FAILFAST":
                raise RunError(problem)
            context.warn(problem)


def _column_names(layout: Layout) -> list[str]:
    """As Spark names them: `_c2` for a missing name, and `a0` and `a1` for a repeated one."""
    names = layout.names or [""] * layout.width
    counts = Counter(name.lower() for name in names)
    return [
        f"_c{i}" if not name else f"{name}{i}" if counts[name.lower()] > 1 else name for i, name in enumerate(names)
    ]


def _read_text(
    context: Context,
    options: FilesystemInputOptions,
    files: FileSet,
    layout: Layout,
    names: list[str],
    schema: T.StructType | None,
) -> DataFrame:
    dropping = options.mode == "DROPMALFORMED"
    fields = [T.StructField(name, T.StringType()) for name in [*names, *[MALFORMED] * dropping]]
    fields += [field for field in schema or [] if field.name in files.partitions]
    files = replace(files, has_regular_rows=layout.is_regular)
    rows = context.session.files.read("csv", files, T.StructType(fields), _spark_options(options, layout))
    if dropping:
        # Spark finds a ragged row only when it parses every column, which pinning makes it do.
        rows = context.session.pinning.pin(rows).where(column(MALFORMED).isNull()).drop(MALFORMED)
    if layout.empty_rows and layout.width > 1 and not options.keep_empty_rows:
        for path, count in layout.empty_rows.items():
            context.warn(f"{path}: skipped {count:,} empty row(s); keep-empty-rows reads them as rows of nulls")
        rows = rows.where(F.concat_ws("", *map(column, names)).rlike(r"[^ \t]"))
    if nulls := options.null_values:
        known = {
            name: F.when(~(column(name).isin(*nulls) | F.trim(column(name)).isin(*nulls)), column(name))
            for name in names
        }
        rows = rows.select(*(known[name].alias(name) if name in known else column(name) for name in rows.columns))
    return rows


def _spark_options(options: FilesystemInputOptions, layout: Layout) -> FileOptions:
    # Hadoop splits lines at single bytes, and Spark drops a line of tabs as blank.
    wide_encoding = len("\n\n".encode(options.encoding)) > 2
    keeps_tabs = layout.separator == "\t" and options.keep_empty_rows
    return {
        "sep": layout.separator,
        "header": options.header,
        # It stops Spark from splitting a file, so it is on only where needed.
        "multiLine": layout.spans_lines or wide_encoding or keeps_tabs,
        "encoding": "UTF-8" if text_files.is_utf8(options.encoding) else options.encoding,
        "quote": options.quote,
        "escape": options.quote if options.escape is None else options.escape,
        "comment": options.comment,
        "ignoreLeadingWhiteSpace": options.ignore_leading_ws or layout.is_spaced,
        "ignoreTrailingWhiteSpace": options.ignore_trailing_ws,
        "nullValue": "",
        "maxColumns": options.max_columns,
        "maxCharsPerColumn": options.max_chars_per_column,
        # The survey has already refused malformed rows, unless the user's `mode` allows them.
        "mode": "PERMISSIVE",
        "columnNameOfCorruptRecord": MALFORMED,
    }


def _formats(options: FilesystemInputOptions) -> conversion.Formats:
    dates, timestamps = options.date_format, options.timestamp_format
    return conversion.Formats([dates] if dates else [], [timestamps] if timestamps else [])


def _typed(
    context: Context, options: FilesystemInputOptions, rows: DataFrame, types: dict[str, T.DataType]
) -> DataFrame:
    values, misfits = {}, []
    for name, kind in types.items():
        text = text_of_number(options, column(name)) if isinstance(kind, T.NumericType) else column(name)
        value = conversion.convert(text, kind, _formats(options))
        if options.mode == "FAILFAST":
            problem = F.concat(
                F.lit(f"{options.path}: '"),
                column(name),
                F.lit(f"' in column '{name}' {_not_a(kind)}, or set mode to PERMISSIVE"),
            )
            value = F.coalesce(value, F.when(F.trim(text) != "", raise_in_step(context.step, problem).cast(kind)))
        values[name] = value
        misfits.append(conversion.does_not_fit(text, value))
    if options.mode == "DROPMALFORMED" and misfits:
        rows = rows.where(~reduce(or_, misfits))
    return rows.select(*(values[name].alias(name) if name in values else column(name) for name in rows.columns))


def _not_a(kind: T.DataType) -> str:
    misfit = f"does not fit the type {kind.simpleString()}"
    if isinstance(kind, T.DateType | T.TimestampType):
        return f"{misfit}; set {kind.simpleString()}-format to the file's spelling"
    if isinstance(kind, T.NumericType):
        return f"{misfit}; set decimal-separator or thousands-separator, choose another type, set null-value"
    return f"{misfit}; choose another type, set null-value"
