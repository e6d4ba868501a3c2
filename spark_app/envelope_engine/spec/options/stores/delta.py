"""Options of the `delta` input and output."""

from envelope_engine.spec.options.base import Model, key
from envelope_engine.spec.options.connectors import CONNECTORS, Connector
from envelope_engine.spec.options.inputs import Consistency, IncrementalOptions
from envelope_engine.spec.options.outputs import Partitioning, WarehouseOptions
from envelope_engine.spec.options.registry import any_value, built_in
from envelope_engine.spec.options.values import AnyPath

CONNECTORS["delta"] = Connector(
    spark_setup="connectors.delta.spark_setup:DeltaSetup",
    words_in_conf=("delta.spark", "sql.delta"),
    table_marks={"_delta_log": "a Delta table"},
)


class DeltaLocation(Model):
    path: AnyPath = key(None, "The table's folder.")

    def files(self) -> dict[str, str]:
        return {"path": self.path}

    def connectors(self) -> set[str]:
        return {"delta"}


@built_in("delta", "connectors.delta.input:DeltaInput", native=any_value("path", "version", "incremental"))
class DeltaInputOptions(DeltaLocation, IncrementalOptions):
    """Reads one version of a Delta table."""

    version: int | None = key(None, "An earlier version. Unset, the latest.", None, ge=0)

    @property
    def consistency(self) -> Consistency:
        return "snapshot"


@built_in(
    "delta", "connectors.delta.output:DeltaOutput", native=any_value("path", "evolves", "partition_by", "overwrites")
)
class DeltaOutputOptions(DeltaLocation, Partitioning, WarehouseOptions):
    """Changes a Delta table in one commit. The first run creates it."""

    folder_holds = "table"
