"""The names under which other tools know what a component reads or writes. They follow OpenLineage's conventions."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

PARSERS = {"postgresql": "postgres", "mysql": "mysql", "sqlite": "sqlite", "sqlserver": "tsql", "hive": "spark"}


class DatasetName(NamedTuple):
    namespace: str
    name: str


def named_by(address: str) -> DatasetName:
    """A path, a URL, or a store's name with a colon and a table."""
    if url := re.fullmatch(r"(\w+)://([^/]*)(.*?)/?", address):
        scheme = "s3" if url[1].startswith("s3") else url[1]
        is_rooted = scheme in ("file", "hdfs")
        namespace = "file" if scheme == "file" else f"{scheme}://{url[2]}"
        return DatasetName(namespace, (url[3] if is_rooted else url[3].lstrip("/")) or "/")
    if table := re.fullmatch(r"([a-z]{2,}):/?(.+)", address):
        return DatasetName(table[1], table[2])
    return DatasetName("file", os.path.abspath(address))  # noqa: PTH100


def tables_in(source: str, dialect: str) -> list[list[str]]:
    """The parts of each name that a query reads from. There are none if it cannot be parsed."""
    import sqlglot  # Slow to import.
    from sqlglot import exp
    from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

    spoken = PARSERS.get(dialect)
    with suppress(sqlglot.errors.SqlglotError):
        tree = sqlglot.parse_one(source, dialect=spoken)
        tree = normalize_identifiers(tree, dialect=spoken) if spoken == "postgres" else tree
        own = {each.alias for each in tree.find_all(exp.CTE)}
        tables = (each for each in tree.find_all(exp.Table) if each.name and (each.db or each.name not in own))
        return [[part.name for part in each.parts] for each in tables]
    return []
