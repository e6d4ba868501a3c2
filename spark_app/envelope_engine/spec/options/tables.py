"""Options of the inputs and outputs for Delta, Iceberg and Hive tables."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.model import Model, Name, TextMap, key
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import OutputOptions, Partitioning, TableOutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.values import AnyPath
from envelope_engine.spec.registry import built_in


class DeltaLocation(Model):
    path: AnyPath = key(None, "The table's folder.")

    def files(self) -> dict[str, str]:
        return {"path": self.path}

    def connectors(self) -> set[str]:
        return {"delta"}


@built_in("delta", "inputs.delta:DeltaInput")
class DeltaInputOptions(DeltaLocation, InputOptions):
    """Reads one version of a Delta table."""

    version: int | None = key(None, "An earlier version. Unset, the latest.", None, ge=0)


@built_in("delta", "outputs.delta:DeltaOutput")
class DeltaOutputOptions(DeltaLocation, Partitioning, TableOutputOptions):
    """Changes a Delta table in one commit. The first run creates it."""


class IcebergLocation(Model):
    path: AnyPath | None = key(None, "The folder of a table that has no catalog. Set this or `table`.", None)
    table: Name | None = key(None, "`catalog.namespace.table`, of a catalog in `spark.conf`.", None)

    def files(self) -> dict[str, str]:
        return {"path": self.path} if self.path else {}

    def addresses(self) -> list[str]:
        return [self.path or f"iceberg:{self.table}".lower()]

    def connectors(self) -> set[str]:
        return {"iceberg"}

    @model_validator(mode="after")
    def _one_location(self) -> Self:
        self.exactly_one("path", "table")
        return self


@built_in("iceberg", "inputs.iceberg:IcebergInput")
class IcebergInputOptions(IcebergLocation, InputOptions):
    """Reads the current snapshot of an Iceberg table."""


@built_in("iceberg", "outputs.iceberg:IcebergOutput")
class IcebergOutputOptions(IcebergLocation, Partitioning, TableOutputOptions):
    """Changes an Iceberg table with one snapshot. The first run creates it."""


def hive_address(table: str) -> str:
    return f"hive:/{table.replace('`', '').lower().removeprefix('default.')}"


@built_in("hive", "inputs.hive:HiveInput")
class HiveInputOptions(InputOptions):
    """Reads a table of the Hive metastore."""

    table: Name | None = key(None, "The table, as `name` or `database.name`. Set this or `query`.", None)
    query: Name | None = key(None, "A query on the metastore's tables.", None)

    def addresses(self) -> list[str]:
        return [hive_address(self.table or "")]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("table", "query")
        return self


@built_in("hive", "outputs.hive:HiveOutput")
class HiveOutputOptions(Partitioning, OutputOptions):
    """Writes to a table of the Hive metastore. The first run creates it, as Parquet."""

    accepts = frozenset({Mutation.INSERT, Mutation.OVERWRITE})

    table: Name = key(None, "The table, as `name` or `database.name`.")
    location: AnyPath | None = key(None, "The folder of a new table, which makes it external.", None)
    align_columns: bool = key(
        "align.columns", "Match columns by name, drop the step's others, and fill the table's with nulls.", False
    )
    writer_options: TextMap = key("options", "Options for Spark's writer, such as `compression`.", {})

    def files(self) -> dict[str, str]:
        return {"location": self.location} if self.location else {}

    def addresses(self) -> list[str]:
        return [hive_address(self.table)]
