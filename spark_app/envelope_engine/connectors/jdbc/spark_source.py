"""Spark's own JDBC source."""

import re
from collections.abc import Mapping
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql.types import DecimalType

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import quoted
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.jdbc import JdbcConnection

ROWS = Path(__file__).with_name("JdbcRows.java")
FOREIGN_PART = r'[\w$#]+|"[^"]+"|`[^`]+`|\[[^\]]+\]'


def spark_options(context: Context, database: JdbcConnection) -> dict[str, str]:
    context.session.needs_spark("reading through JDBC")
    options = {"url": database.url, "user": database.username, "password": database.password}
    if database.dialect == "postgresql":
        context.session.load_connector("postgresql")
        # Spark would shift a timestamp without a zone by the JVM's own.
        options |= {"driver": "org.postgresql.Driver", "preferTimestampNTZ": "true"}
    else:
        options["driver"] = _driver_class(context, database)
    return {name: value for name, value in options.items() if value is not None}


def _driver_class(context: Context, database: JdbcConnection) -> str:
    if database.driver:
        context.session.jvm.load_users_jar(database.driver)
    if not (found := context.session.jvm.own_class(None, ROWS).driverFor(database.url)):
        cure = f"{database.driver} holds none" if database.driver else "set 'driver' to its jar or Maven coordinates"
        raise RunError(f"there is no JDBC driver for this {database.dialect} URL; {cure}")
    return str(found)


def read(context: Context, database: JdbcConnection, options: Mapping[str, str]) -> DataFrame:
    # PostgreSQL's driver would hold a whole result in memory.
    reading = {"fetchsize": "10000"}
    return load(context, spark_options(context, database) | reading | dict(options))


def load(context: Context, options: Mapping[str, str]) -> DataFrame:
    """Spark would round a decimal of over 38 digits, to make room before the point. Too large a value fails instead."""
    reader = context.spark.read.format("jdbc").options(**options)
    rows = reader.load()
    whole = [
        f"{quoted(field.name)} DECIMAL(38, {field.metadata['scale']})"
        for field in rows.schema
        if isinstance(field.dataType, DecimalType) and field.dataType.scale < field.metadata.get("scale", 0) <= 38
    ]
    return reader.load(customSchema=", ".join(whole)) if whole else rows


def foreign_name(name: str) -> str:
    """Other databases differ in how they quote and fold names, so a name must be plain or already quoted."""
    if not re.fullmatch(rf"({FOREIGN_PART})(\.({FOREIGN_PART}))*", name):
        raise RunError(f"'{name}' is not a plain name; put it in the database's own quotes")
    return name
