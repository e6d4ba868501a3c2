"""The tables behind a JDBC connection, by the names that other tools give them."""

import os
import re
from collections.abc import Mapping

from envelope_engine.spec.options.datasets import DatasetName

SERVER = re.compile(r"//(?:[^/]*@)?(\[[^\]]+\]|[\w.-]*)(?::([0-9]+))?[^/?;]*(?:/([^?;]*))?")
# The name of the scheme, and the usual port.
KNOWN = {"postgresql": ("postgres", "5432"), "mysql": ("mysql", "3306"), "sqlserver": ("mssql", "1433")}


def dataset_of(url: str, dialect: str, parameters: Mapping[str, str], parts: list[str]) -> DatasetName:
    """Nothing of the URL is kept but its first server and its database."""
    if dialect == "sqlite":
        return DatasetName(f"sqlite:{os.path.abspath(url.removeprefix('jdbc:sqlite:'))}", parts[-1])  # noqa: PTH100
    scheme, usual_port = KNOWN.get(dialect, (dialect, ""))
    host, port, database = found.groups("") if (found := SERVER.search(re.split("[?;]", url)[0])) else ("", "", "")
    if dialect == "postgresql" and len(parts) == 1:
        parts = [parameters.get("currentSchema", "public").split(",")[0], *parts]
    is_whole = len(parts) == (2 if dialect == "mysql" else 3)
    server = ":".join(filter(None, [host or "localhost", port or usual_port]))
    return DatasetName(f"{scheme}://{server}", ".".join(parts if is_whole else filter(None, [database, *parts])))
