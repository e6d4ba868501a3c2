"""Options of the `hive` input and output."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Name, TextMap, key
from envelope_engine.spec.options.connectors import CONNECTORS, Connector
from envelope_engine.spec.options.datasets import DatasetName, tables_in
from envelope_engine.spec.options.inputs import Consistency, InputOptions
from envelope_engine.spec.options.outputs import OutputOptions, Partitioning
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import built_in
from envelope_engine.spec.options.values import OBJECT_STORES, AnyPath

NAMING_A_METASTORE = ("hive.metastore", "javax.jdo")
CONNECTORS["hive"] = Connector(
    spark_setup="connectors.hive.spark_setup:HiveSetup",
    # The metastore may put a table anywhere.
    also_needs=frozenset(OBJECT_STORES),
    words_in_conf=NAMING_A_METASTORE,
    conf_file="hive-site.xml",
    switch="hive_enabled",
)


def hive_address(table: str) -> str:
    return f"hive:/{table.replace('`', '').lower().removeprefix('default.')}"


@built_in("hive", "connectors.hive.input:HiveInput")
class HiveInputOptions(InputOptions):
    """Reads a table of the Hive metastore."""

    table: Name | None = key(None, "The table, as `name` or `database.name`. Set this or `query`.", None)
    query: Name | None = key(None, "A query on the metastore's tables.", None)

    def addresses(self) -> list[str]:
        return [hive_address(self.table or "")]

    def datasets(self) -> list[DatasetName]:
        tables = tables_in(self.query or f"SELECT * FROM {self.table}", "hive")
        return [DatasetName("hive", ".".join(["default", *parts][-2:]).lower()) for parts in tables]

    @property
    def gives_its_dataset(self) -> bool:
        return not self.query

    def connectors(self) -> set[str]:
        return {"hive"}

    @property
    def consistency(self) -> Consistency:
        return "own-writes"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.exactly_one("table", "query")
        return self


@built_in("hive", "connectors.hive.output:HiveOutput")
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

    def datasets(self) -> list[DatasetName]:
        return HiveInputOptions(type="hive", table=self.table).datasets()

    def connectors(self) -> set[str]:
        return {"hive"}

    def lost_with_a_pod(self, spark_conf: Mapping[str, str], has_hadoop_conf: bool) -> str | None:
        if has_hadoop_conf or any(word in key for key in spark_conf for word in NAMING_A_METASTORE):
            return None
        return "the metastore would vanish with the pod; set application.spark.conf.spark.hadoop.hive.metastore.uris"
