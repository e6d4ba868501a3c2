"""The `Databases` of a DataQuality file, as `jdbc` inputs."""

from typing import Any, Literal

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.model.checks import Check
from envelope_engine.spec.options.base import Model, Name, Reading, Text, key


class Connection(Model):
    host: Name
    port: Text | None = None
    service: Text | None = None
    user: Text | None = None
    password: Text | None = None
    default_schema: Name | None = key("schema", "", None)


class DeclaredDatabase(Model):
    id: Name
    type: Literal["DB"] = "DB"
    subtype: Literal["POSTGRES", "SQLITE", "ORACLE"]
    config: Connection

    @property
    def url(self) -> str:
        config = self.config
        if self.subtype == "SQLITE":
            return f"jdbc:sqlite:{config.host}"
        # DataQuality takes PostgreSQL's port and database from `host`.
        server, slash, rest = config.host.partition("/")
        port = f":{config.port}" if config.port and ":" not in server else ""
        path = slash + rest or f"/{config.service or ''}"
        return f"jdbc:{'oracle:thin:@' if self.subtype == 'ORACLE' else 'postgresql://'}{server}{port}{path}"

    def input(self, user: str | None = None, password: str | None = None) -> Tree:
        login = {"username": user or self.config.user, "password": password or self.config.password}
        return {"type": "jdbc", "url": self.url} | login


class Databases(Model):
    listed: list[DeclaredDatabase] = key("Databases", "", [])

    @classmethod
    def of(cls, file: Tree) -> "Databases":
        return cls.read({"Databases": file.get("Databases") or file.get("Database")}, Reading(defer=True))

    def table_step(self, name: str, table: str, user: str | None, password: str | None) -> Tree:
        if (database := self._find(name)) is None:
            raise ConfigError(f"Sources: there is no database '{name}'{suggest(name, [d.id for d in self.listed])}")
        full_name = ".".join(filter(None, [database.config.default_schema, table]))
        return {"input": database.input(user, password) | {"tablename": full_name}}

    def check_as_step(self, written: Any, steps: Tree) -> Any:
        """A SQL check on a database gets a step that runs its query there, and then reads that step."""
        config = written.get("config") if isinstance(written, dict) else None
        if not isinstance(config, dict) or (database := self._find(config.get("source"))) is None:
            return written
        check = Check.read(written, Reading(defer=True), "Checks")
        name = f"{database.id}_query_{len(steps)}".replace(".", "_")
        steps[name] = {"input": database.input() | {"query": check.config.query}}
        return written | {"id": check.id, "config": {"source": name, "query": f"SELECT * FROM `{name}`"}}

    def _find(self, name: object) -> DeclaredDatabase | None:
        return next((database for database in self.listed if database.id == name), None)
