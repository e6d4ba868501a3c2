"""A DataQuality configuration file as steps, quality and targets."""

import re
from datetime import date
from itertools import accumulate
from typing import Any, Literal, Self

from pydantic import model_validator

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.placeholders import reference
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.loading.dataquality_databases import Databases
from envelope_engine.spec.model.steps import StorageLevel
from envelope_engine.spec.options.base import Count, Model, Name, Names, Reading, Text, key

QUALITY_KEYS = {
    "Metrics": "metrics",
    "ComposedMetrics": "composedMetrics",
    "LoadChecks": "loadChecks",
    "Checks": "checks",
    "Postprocessing": "postprocessing",
}
SECTIONS = ("Database", "Databases", "Sources", "VirtualSources", "Targets", *QUALITY_KEYS)
# DataQuality keeps history in a database that its application file names, not this one.
DEFAULT_HISTORY = ".envelope/history"
LOGICAL_PARTS = {"y": "year", "m": "month", "d": "day"}
DATE_LETTERS = {"yyyy": "%Y", "YYYY": "%Y", "yy": "%y", "MM": "%m", "dd": "%d"}


class SourceColumn(Model):
    name: Name
    type: Literal["string", "double", "integer", "date"] = "string"
    format: Name | None = None
    length: Count | None = None


class DeclaredSource(Model):
    id: Name
    type: Literal["HDFS", "TABLE", "HIVE", "HBASE"]
    database: Name = ""
    table: Name = ""
    username: Text | None = None
    password: Text | None = None
    query: Name = ""
    path: Name = ""
    file_type: Literal["csv", "parquet", "avro", "fixed"] = key("fileType", "", "csv")
    header: bool = False
    delimiter: Name | None = None
    quote: str | None = None
    escape: str | None = None
    mode: Name | None = None
    date: Text | None = None
    columns: list[SourceColumn] | Name | None = key("schema", "", None)
    field_lengths: Names | None = key("fieldLengths", "", None)
    key_fields: list[Name] = key("keyFields", "", [])

    @classmethod
    def gather(cls, data: Tree) -> Tree:
        if data.get("type") == "HBASE":
            raise ValueError("HBase is not supported; read its table through Hive or Phoenix's JDBC driver")
        return super().gather(data)

    @model_validator(mode="after")
    def _keys_fit_type(self) -> Self:
        required = {"HDFS": {"path", "file_type"}, "TABLE": {"database", "table"}, "HIVE": {"query"}}
        of_stores = {"database", "table", "username", "password", "query"}
        allowed = {"HDFS": self.model_fields_set - of_stores, "TABLE": of_stores - {"query"}, "HIVE": {"query"}}
        if self.type in required:
            self.require(f"with type {self.type}", *sorted(required[self.type]))
            others = self.model_fields_set - allowed[self.type] - {"id", "type", "date", "key_fields"}
            self.forbid(f"with type {self.type}", *sorted(others))
        return self


class VirtualSource(Model):
    id: Name
    type: Literal["FILTER-SQL", "JOIN-SQL", "JOIN"]
    parents: Names = key("parentSources", "")
    sql: Name | None = None
    joining_columns: Names | None = key("joiningColumns", "", None)
    join_type: Name | None = key("joinType", "", None)
    persist: StorageLevel | None = None
    save: bool = False
    key_fields: list[Name] = key("keyFields", "", [])


class DeclaredSources(Model):
    files: list[DeclaredSource] = key("Sources", "")
    virtual: list[VirtualSource] = key("VirtualSources", "", [])


def translate(file: Tree, today: date | None, warnings: list[str]) -> Tree:
    """Metrics, checks and targets have the same shapes here. Sources become steps."""
    databases = Databases.of(file)
    sources = DeclaredSources.read(
        {name: file.get(name) for name in ("Sources", "VirtualSources")}, Reading(defer=True)
    )
    steps: Tree = {}
    keys: dict[str, list[str]] = {}
    every: list[DeclaredSource | VirtualSource] = [*sources.files, *sources.virtual]
    for source in every:
        if source.id in steps or "." in source.id:
            raise ConfigError(f"Sources: the id '{source.id}' is used twice, or holds a dot")
        if isinstance(source, VirtualSource):
            steps |= _virtual_step(source, warnings)
        elif source.type == "TABLE":
            steps[source.id] = databases.table_step(source.database, source.table, source.username, source.password)
        elif source.type == "HIVE":
            steps[source.id] = {"input": {"type": "hive", "query": source.query}}
        else:
            steps |= _file_steps(source, today, warnings)
        keys[source.id] = source.key_fields
    quality = {ours: file[theirs] for theirs, ours in QUALITY_KEYS.items() if theirs in file}
    if isinstance(quality.get("metrics"), list):
        quality["metrics"] = [_with_key_fields(metric, keys) for metric in quality["metrics"]]
    if isinstance(quality.get("checks"), list):
        quality["checks"] = [databases.check_as_step(check, steps) for check in quality["checks"]]
    if "'trend'" in str(quality.get("checks")).lower():
        quality["history.path"] = DEFAULT_HISTORY
    quality |= {"skipNonNumbers": True, "emptyIncludesNull": False}
    return {"steps": steps, "quality": quality, "targets": file.get("Targets", [])}


def _file_steps(source: DeclaredSource, today: date | None, warnings: list[str]) -> Tree:
    path = re.sub(r"\{\{([^}]*)\}\}", lambda pattern: _dated(pattern[1], today), source.path)
    reading: Tree = {"type": "filesystem", "format": source.file_type, "path": path}
    if source.file_type == "fixed":
        lines = f"{source.id}_lines"
        query = {"type": "sql", "query.literal": _fixed_width_query(source, lines)}
        return {lines: {"input": reading | {"format": "text"}}, source.id: {"dependencies": [lines], "deriver": query}}
    if source.file_type == "csv":
        reading |= {
            "header": source.header,
            "separator": source.delimiter,
            "quote": source.quote,
            "escape": source.escape,
            "mode": source.mode,
        }
        reading |= _csv_schema(source)
    elif source.columns:
        warnings.append(f"Sources: '{source.id}' is read with the schema that its {source.file_type} files hold")
    return {source.id: {"input": reading}}


def _dated(pattern: str, today: date | None) -> str:
    """With no date, for a manifest, in terms of each run's parameters."""

    def part(letters: re.Match[str]) -> str:
        if letters[0] not in DATE_LETTERS:
            raise ConfigError(f"Sources: a date in a path may use only {', '.join(DATE_LETTERS)}, not {letters[0]}")
        if today:
            return today.strftime(DATE_LETTERS[letters[0]])
        if letters[0] == "yy":
            raise ConfigError("Sources: no parameter gives a year of two digits; run the file as it is, in spec.config")
        return reference(f"logical_{LOGICAL_PARTS[letters[0][0].lower()]}")

    return re.sub(r"([A-Za-z])\1*", part, pattern)


def _csv_schema(source: DeclaredSource) -> Tree:
    if not isinstance(source.columns, list):
        return {"schema": source.columns and {"type": "avro", "filepath": source.columns}}
    formats = {column.format for column in source.columns if column.format}
    if len(formats) > 1:
        raise ConfigError(
            f"Sources: the date columns of '{source.id}' have different formats; read all but one as string"
        )
    types = [column.type.removesuffix("eger") for column in source.columns]
    schema = {"type": "flat", "field.names": [column.name for column in source.columns], "field.types": types}
    return {"schema": schema, "date-format": next(iter(formats), None)}


def _fixed_width_query(source: DeclaredSource, lines: str) -> str:
    pairs = (entry.rpartition(":") for entry in source.field_lengths or [])
    listed = [
        SourceColumn.read({"name": name, "length": length}, path="Sources.fieldLengths") for name, _, length in pairs
    ]
    columns = source.columns if isinstance(source.columns, list) else listed
    if not columns or not all(column.length for column in columns):
        raise ConfigError(f"Sources: '{source.id}' needs 'fieldLengths', or a 'schema' with a length for each column")
    starts = accumulate((column.length or 0 for column in columns), initial=1)
    values = []
    for column, start in zip(columns, starts, strict=False):
        text = f"nullif(trim(substring(value, {start}, {column.length})), '')"
        pattern = re.sub(r"(['\\])", r"\\\1", column.format or "")
        typed = f"to_date({text}, '{pattern}')" if pattern else f"CAST({text} AS {column.type})"
        values.append(f"{typed} AS `{column.name.replace('`', '``')}`")
    return f"SELECT {', '.join(values)} FROM `{lines}` WHERE value != ''"


def _virtual_step(source: VirtualSource, warnings: list[str]) -> Tree:
    if source.save:
        warnings.append(
            f"VirtualSources: '{source.id}' is not saved, since no folder is set; a postprocessor can write it"
        )
    deriver: Tree = {"type": "sql", "query.literal": source.sql}
    if source.type == "JOIN":
        deriver = {"type": "join", "field.names": source.joining_columns, "how": source.join_type}
    cache = {"cache.enabled": True, "cache.storage.level": source.persist} if source.persist else {}
    return {source.id: {"dependencies": source.parents, "deriver": deriver} | cache}


def _with_key_fields(metric: Any, keys: dict[str, list[str]]) -> Any:
    config = metric.get("config") if isinstance(metric, dict) else None
    if not isinstance(config, dict) or not (fields := keys.get(str(config.get("file")))):
        return metric
    return metric | {"config": {"keyFields": fields} | config}
