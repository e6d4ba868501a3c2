"""What the metastore says of a table."""

from typing import Any
from urllib.parse import unquote

from envelope_engine.core.errors import RunError
from envelope_engine.core.quoting import qualified
from envelope_engine.runtime.jvm.plans import each_of
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.values import any_path


class HiveTable:
    def __init__(self, context: Context, written: str) -> None:
        self.context = context
        # With its database, so that a step of the same name does not hide it.
        self.name = qualified(written if "." in written else f"{context.spark.catalog.currentDatabase()}.{written}")
        self._state = context.session.jvm.session.sessionState()
        self._identifier = self._state.sqlParser().parseTableIdentifier(self.name)
        catalog = self._state.catalog()
        self.exists: bool = catalog.tableExists(self._identifier)
        self.details: Any = catalog.getTableMetadata(self._identifier) if self.exists else None

    @property
    def location(self) -> str | None:
        """None for a view, or a place that only Spark can reach."""
        uri = self.details.storage().locationUri() if self.exists else None
        try:
            return path_of(uri.get()) if uri and uri.isDefined() else None
        except ValueError:
            return None

    @property
    def default_location(self) -> str:
        try:
            return path_of(self._state.catalog().defaultTablePath(self._identifier))
        except ValueError as error:
            raise RunError(f"the database's folder: {error}") from None

    @property
    def partition_columns(self) -> list[str]:
        names = self.details.partitionColumnNames()
        return list(each_of(names))

    def has_partition_elsewhere(self) -> bool:
        """Whether any partition lies outside the folder that its values name."""
        partitions = self._state.catalog().listPartitions(
            self._identifier, self.context.session.jvm.java_class("scala.Option").empty()
        )
        return any(
            not path_of(each.location()).startswith(f"{self.location}/{self.partition_columns[0]}=")
            for each in each_of(partitions)
        )


def path_of(uri: Any) -> str:
    return any_path(unquote(uri.toString())).rstrip("/")
