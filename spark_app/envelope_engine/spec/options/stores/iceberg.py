"""Options of the `iceberg` input and output."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Model, Name, key
from envelope_engine.spec.options.connectors import CONNECTORS, Connector
from envelope_engine.spec.options.inputs import Consistency, IncrementalOptions
from envelope_engine.spec.options.outputs import Partitioning, WarehouseOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import any_value, built_in
from envelope_engine.spec.options.values import AnyPath

CONNECTORS["iceberg"] = Connector(
    "connectors.iceberg.spark_setup:IcebergSetup",
    words_in_conf=("iceberg.spark", "sql.iceberg"),
    table_marks={"metadata/version-hint.text": "an Iceberg table"},
)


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


@built_in("iceberg", "connectors.iceberg.input:IcebergInput", native=any_value("path", "incremental"))
class IcebergInputOptions(IcebergLocation, IncrementalOptions):
    """Reads the current snapshot of an Iceberg table."""

    @property
    def consistency(self) -> Consistency:
        return "snapshot"


@built_in("iceberg", "connectors.iceberg.output:IcebergOutput", native=any_value("path", "evolves", "partition_by"))
class IcebergOutputOptions(IcebergLocation, Partitioning, WarehouseOptions):
    """Changes an Iceberg table with one snapshot. The first run creates it."""

    folder_holds = "table"
    accepts_natively = frozenset({Mutation.INSERT})
