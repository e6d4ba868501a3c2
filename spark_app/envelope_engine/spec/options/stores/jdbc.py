"""Options of the `jdbc` input and output."""

import re
from collections.abc import Sequence
from typing import Annotated, Self
from urllib.parse import parse_qsl

from pydantic import AfterValidator, model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.redaction import LOGIN, passwords_in
from envelope_engine.spec.options.base import Count, Model, Name, Text, is_deferred, key
from envelope_engine.spec.options.datasets import DatasetName, tables_in
from envelope_engine.spec.options.inputs import Consistency, IncrementalOptions
from envelope_engine.spec.options.outputs import WarehouseOptions
from envelope_engine.spec.options.planners import Ability, Mutation
from envelope_engine.spec.options.registry import any_value, built_in
from envelope_engine.spec.options.stores import jdbc_datasets, mysql_urls
from envelope_engine.spec.options.values import from_home

# The parameters of PostgreSQL's JDBC driver, as libpq names them.
LIBPQ_NAMES = {
    **{name: name for name in ("user", "password", "options", "sslmode", "sslcert", "sslkey", "sslrootcert")},
    "sslpassword": "sslpassword",
    "ApplicationName": "application_name",
    "channelBinding": "channel_binding",
    "connectTimeout": "connect_timeout",
    "loginTimeout": "connect_timeout",
    "gssEncMode": "gssencmode",
    "kerberosServerName": "krbsrvname",
    "targetServerType": "target_session_attrs",
}
SERVER_TYPES = {
    **dict.fromkeys(("primary", "master", "preferPrimary"), "primary"),
    **dict.fromkeys(("secondary", "slave"), "standby"),
    **dict.fromkeys(("preferSecondary", "preferSlave"), "prefer-standby"),
}
# The parameters that need more than another name, and those that only tune the JDBC driver.
TRANSLATED = ("ssl", "currentSchema")
TUNING = ("reWriteBatchedInserts", "prepareThreshold", "stringtype", "defaultRowFetchSize", "tcpKeepAlive")


def _url(url: str) -> str:
    if not re.match(r"jdbc:[a-z0-9]+:.|\$\{", url):
        raise ValueError("expected a URL such as jdbc:postgresql://HOST:5432/DATABASE or jdbc:sqlite:FILE")
    if url.startswith("jdbc:sqlite:") and re.search(r"^jdbc:sqlite:(:|file:)|\?", url):
        raise ValueError("expected jdbc:sqlite: and then a file's path, with no parameters")
    if url.startswith("jdbc:postgresql:") and LOGIN.search(url):
        raise ValueError("PostgreSQL's JDBC URLs take no user:password@; set username and password instead")
    return url


class JdbcConnection(Model):
    """A connection."""

    url: Annotated[str, AfterValidator(_url)] = key(None, "The JDBC URL.")
    username: Text | None = key(None, "The user.", None)
    password: Text | None = key(None, "The password. Write `${NAME}`, to take it from the environment.", None)
    driver: Name | None = key(
        None, "For another database: its driver's jar, as a path or as Maven's `group:artifact:version`.", None
    )

    @property
    def dialect(self) -> str:
        """MariaDB counts as `mysql`."""
        return "" if self.url.startswith("$") else self.url.split(":")[1].replace("mariadb", "mysql")

    @property
    def login(self) -> tuple[str | None, str | None]:
        return self.username or self.parameters.get("user"), self.password or self.parameters.get("password")

    @property
    def sqlite_file(self) -> str | None:
        return from_home(self.url.removeprefix("jdbc:sqlite:")) if self.dialect == "sqlite" else None

    @property
    def parameters(self) -> dict[str, str]:
        return dict(parse_qsl(self.url.partition("?")[2], keep_blank_values=True))

    def address_of(self, table: str) -> str:
        """The same for each usual spelling of one table, and free of passwords."""
        database, table = re.split("[?;]", self.url)[0], table.replace('"', "").lower()
        if self.dialect != "mysql":
            return f"{database}/{table.removeprefix('public.')}"
        server, _, name = database.partition("//")[2].lower().partition("/")
        *schema, table = table.replace("`", "").split(".", 1)
        return f"jdbc:mysql://{server.removesuffix(':3306')}/{schema[0] if schema else name}/{table}"

    def datasets_in(self, query: str) -> list[DatasetName]:
        tables = tables_in(query, self.dialect)
        return list(dict.fromkeys(jdbc_datasets.dataset_of(self.url, self.dialect, self.parameters, t) for t in tables))

    def refuse_other_parameters(self, known: Sequence[str], where: str = "") -> None:
        for name in self.parameters:
            if name not in known and not is_deferred(name):
                if any(name in password for password in passwords_in(self.url)):
                    raise ValueError(
                        "the URL has an unknown parameter after its password; write an & in a password as %26"
                    )
                raise ValueError(f"the URL's parameter '{name}' is not supported{where}{suggest(name, known)}")

    @model_validator(mode="after")
    def _mysql_url_is_understood(self) -> Self:
        if self.dialect == "mysql":
            self.forbid("with MySQL and MariaDB, whose drivers are built in", "driver")
            self.refuse_other_parameters([*mysql_urls.UNDERSTOOD, *mysql_urls.TUNING])
            if "${" not in self.url:
                mysql_urls.MySqlUrl.read(self.url)
        return self


@built_in(
    "jdbc",
    "connectors.jdbc.input:JdbcInput",
    native=any_value("url", "username", "password", "table", "query", "incremental", "partition_column", "partitions"),
)
class JdbcInputOptions(JdbcConnection, IncrementalOptions):
    """Reads a table or a query."""

    table: Name | None = key("tablename", "The table, as `name` or `schema.name`. Set this or `query`.", None)
    query: Name | None = key(None, "A query in the database's own SQL.", None)
    partition_column: Name | None = key("partition.column", "A number, date or time column to split the read by.", None)
    partitions: Count = key("partition.count", "Into how many parts, each with a connection of its own.", 8, le=1000)
    is_unchanging: bool = key(
        "partition.unchanging", "Nothing writes to the table meanwhile, so the parts need not share a snapshot.", False
    )

    def addresses(self) -> list[str]:
        return [self.address_of(self.table or "")]

    def datasets(self) -> list[DatasetName]:
        return self.datasets_in(self.query or f"SELECT * FROM {self.table}")

    @property
    def gives_its_dataset(self) -> bool:
        return not (self.query or str(self.table).lstrip().startswith("("))

    @property
    def shares_a_snapshot(self) -> bool:
        return self.dialect == "postgresql" and bool(self.partition_column) and not self.is_unchanging

    @property
    def consistency(self) -> Consistency:
        """SQLite is copied when it is read, and parts that share a snapshot are pinned."""
        return "snapshot" if self.dialect == "sqlite" or self.shares_a_snapshot else "live"

    def connectors(self) -> set[str]:
        return {"postgresql", "mysql"} & {self.dialect}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        self.exactly_one("table", "query")
        if self.written("partitions"):
            self.require("with 'partition.count'", "partition_column")
        if self.dialect == "sqlite":
            self.forbid("with SQLite, which has one reader", "partition_column")
        return self


@built_in(
    "jdbc",
    "connectors.jdbc.output:JdbcOutput",
    native=any_value("url", "username", "password", "table", "staging_schema", "evolves"),
)
class JdbcOutputOptions(JdbcConnection, WarehouseOptions):
    """Changes a table of PostgreSQL, MySQL, MariaDB or SQLite in one transaction. Others take only `append`."""

    table: Name = key("tablename", "The table, as `name` or `schema.name`. The first run creates it.")
    staging_schema: Name | None = key(
        "staging.schema",
        "The schema for the ledger and staging tables. Unset, the table's, or in another database the user's.",
        None,
    )

    @property
    def only_appends(self) -> bool:
        return self.dialect not in ("postgresql", "mysql", "sqlite", "")

    @property
    def mutations(self) -> frozenset[Mutation]:
        return frozenset({Mutation.INSERT}) if self.only_appends else self.accepts

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset() if self.only_appends else super().abilities - {Ability.UPKEEP}

    def files(self) -> dict[str, str]:
        return {"url": self.sqlite_file} if self.sqlite_file else {}

    def addresses(self) -> list[str]:
        return [self.address_of(self.table)]

    def datasets(self) -> list[DatasetName]:
        return self.datasets_in(f"SELECT * FROM {self.table}") or self.datasets_in(f'SELECT * FROM "{self.table}"')

    def connectors(self) -> set[str]:
        return {"postgresql"} & {self.dialect}

    @model_validator(mode="after")
    def _parameters_are_known(self) -> Self:
        if self.dialect == "postgresql":
            self.refuse_other_parameters([*LIBPQ_NAMES, *TRANSLATED, *TUNING], " in an output")
        elif self.dialect == "sqlite":
            self.forbid(f"with {self.dialect}", "staging_schema")
        elif self.only_appends:
            self.forbid(f"with {self.dialect}", "evolves")
        return self
