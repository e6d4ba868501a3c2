"""Spark's own JDBC source."""

import re
from collections.abc import Mapping
from pathlib import Path

from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.stores.jdbc import JdbcConnection

ROWS = Path(__file__).with_name("JdbcRows.java")
FOREIGN_PART = r'[\w$#]+|"[^"]+"|`[^`]+`|\[[^\]]+\]'
# The server would spell a TIMESTAMP in its own zone, and the driver read that in another.
MYSQL_IN_UTC = {"connectionTimeZone": "+00:00", "forceConnectionTimeZoneToSession": "true"}
# MySQL's driver would hold a whole result in memory, and read a 5 in a TINYINT(1) as true.
MYSQL_READING = {"useCursorFetch": "true", "tinyInt1isBit": "false"}


def spark_options(context: Context, database: JdbcConnection) -> dict[str, str]:
    context.session.needs_spark("reading through JDBC")
    options = {"url": database.url, "user": database.username, "password": database.password}
    if database.dialect == "postgresql":
        context.session.load_connector("postgresql")
        # Spark would shift a timestamp without a zone by the JVM's own.
        options |= {"driver": "org.postgresql.Driver", "preferTimestampNTZ": "true"}
    else:
        options["driver"] = _driver_class(context, database)
    if database.dialect == "mysql" and not database.parameters.keys() & {*MYSQL_IN_UTC, "serverTimezone"}:
        options |= MYSQL_IN_UTC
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
    if database.dialect == "mysql":
        reading |= {name: value for name, value in MYSQL_READING.items() if name not in database.parameters}
    return context.spark.read.format("jdbc").options(**spark_options(context, database), **reading, **options).load()


def foreign_name(name: str) -> str:
    """Other databases differ in how they quote and fold names, so a name must be plain or already quoted."""
    if not re.fullmatch(rf"({FOREIGN_PART})(\.({FOREIGN_PART}))*", name):
        raise RunError(f"'{name}' is not a plain name; put it in the database's own quotes")
    return name
