"""DataQuality's postprocessors. Each stages one file, which is published with the run's outputs."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame

from envelope_engine.connectors.filesystem.output import spark_options
from envelope_engine.core.report import CheckResult, RunReport
from envelope_engine.fs.location import Location
from envelope_engine.runtime.expressions import F
from envelope_engine.sdk.columns import column, find_column, find_names
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.failures import blaming
from envelope_engine.sdk.outputs import Staged
from envelope_engine.spec.model.postprocessing import Postprocessor, PostprocessorConfig, SaveTo, arranged
from envelope_engine.spec.options.stores.filesystem import FilesystemOutputOptions

ONE_ROW = "envelope row"


@dataclass
class StagedFile(Staged):
    folder: Location
    path: Location
    location: str
    rows: int | None = None
    is_lasting = False

    def publish(self) -> None:
        next(file for file in self.folder.sizes_under() if file.name.startswith("part-")).move_to(self.path)

    def close(self) -> None:
        self.folder.remove_tree()


def stage_reports(
    context: Context, postprocessors: list[Postprocessor], report: RunReport
) -> Iterator[tuple[str, Staged]]:
    made: dict[str, DataFrame] = {}
    context = replace(context, steps=ChainMap(made, dict(context.steps)))
    for index, each in enumerate(postprocessors):
        config, name = each.config, f"postprocessing[{index}]"
        with blaming(name, context.session):
            rows = context.rows_of(config.source) if config.source else context.session.sql(f"SELECT 1 AS `{ONE_ROW}`")
            if any(arranged(entry)[1] for entry in config.order or []):
                context.session.needs_spark("a postprocessor that casts")  # It may depend on the metrics' values.
            rows = _enrich(rows, config, report) if each.mode == "enrich" else RESHAPES[each.mode](rows, config)
            rows = rows if config.source else rows.drop(ONE_ROW)
            made[config.save_to.file_name] = rows
            staged = _stage(context, rows, config.save_to)
        yield name, staged


def rehearse_reports(context: Context, postprocessors: list[Postprocessor], report: RunReport) -> None:
    """Before the checks are judged, while Spark can still take over. It fills `report` with stand-ins."""
    for each in postprocessors:
        report.metrics |= dict.fromkeys(each.config.metrics, 1.0)
        report.checks |= dict.fromkeys(each.config.checks, CheckResult.model_construct(status="Success"))
    made = (
        each.model_copy(update={"config": _saving_in(each.config, str(context.session.files.new_folder()))})
        for each in postprocessors
    )
    for _, staged in stage_reports(context, list(made), report):
        staged.close()


def _saving_in(config: PostprocessorConfig, folder: str) -> PostprocessorConfig:
    return config.model_copy(update={"save_to": config.save_to.model_copy(update={"path": folder})})


def _stage(context: Context, rows: DataFrame, file: SaveTo) -> StagedFile:
    path = context.storage.absolute(file.path) / f"{file.file_name}.{file.file_format}"
    csv = {
        "header": True,
        "separator": file.delimiter,
        "quote": file.quote,
        "escape": file.escape,
        "quote-all": file.quotes_all,
    }
    written = {"type": "filesystem", "path": file.path, "format": file.file_format}
    options = FilesystemOutputOptions.read(written | (csv if file.file_format == "csv" else {}))
    path.parent.make_folder()
    staged = StagedFile(path.partial_sibling(), path, str(context.storage.locate(file.path) / path.name))
    try:
        staged.rows = context.session.files.write(
            rows.coalesce(1), file.file_format, staged.folder, spark_options(options, len(rows.columns)), []
        )
    except BaseException:
        staged.close()
        raise
    return staged


def _enrich(rows: DataFrame, config: PostprocessorConfig, report: RunReport) -> DataFrame:
    added = {name: F.lit(report.metrics[name]).cast("double") for name in config.metrics}
    texts: Mapping[str, str] = {name: report.checks[name].status for name in config.checks} | config.extra
    added |= {name: F.lit(text) for name, text in texts.items()}
    return rows.withColumns(added) if added else rows


def _transpose_by_key(rows: DataFrame, config: PostprocessorConfig) -> DataFrame:
    keys = find_names(rows, config.key_columns or [])
    pairs = [
        F.struct(F.lit(n).alias("KEY"), column(n).cast("string").alias("VALUE")) for n in rows.columns if n not in keys
    ]
    return rows.select(*map(column, keys), F.inline(F.array(*pairs)))


def _transpose_by_column(rows: DataFrame, config: PostprocessorConfig) -> DataFrame:
    chosen = find_names(rows, config.key_columns or rows.columns)
    width = config.width or len(chosen)
    pairs = [(F.lit(name), column(name)) for name in chosen] + [(F.lit(""), F.lit(""))] * width
    named = (
        part.alias(f"{kind}_{n + 1}")
        for n in range(width)
        for kind, part in zip(("KEY", "VALUE"), pairs[n], strict=True)
    )
    return rows.select(*named, *(column(name) for name in rows.columns if name not in chosen))


def _arrange(rows: DataFrame, config: PostprocessorConfig) -> DataFrame:
    def shaped(name: str, kind: str | None, form: str | None) -> Column:
        value = find_column(rows, name).cast(kind) if kind else find_column(rows, name)
        if form is not None:
            value = (
                F.format_number(value, int(form))
                if form.isdecimal()
                else F.when(value.isNotNull(), F.format_string(form, value))
            )
        return value.alias(name)

    return rows.select(*(shaped(*arranged(entry)) for entry in config.order or []))


RESHAPES = {"transpose_by_key": _transpose_by_key, "transpose_by_column": _transpose_by_column, "arrange": _arrange}
