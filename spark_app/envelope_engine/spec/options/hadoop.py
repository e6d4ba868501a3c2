"""Options of the Kudu, HBase and ZooKeeper components."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from envelope_engine.spec.errors import suggest
from envelope_engine.spec.model import Count, Model, Name, Named, Names, TextMap, key
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import TableOutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.schemas import SchemaOptions
from envelope_engine.spec.registry import built_in

BY_KEY = frozenset({Mutation.UPSERT, Mutation.DELETE})


class KuduLocation(Model):
    refused = dict.fromkeys(("kerberos", "security"), "the run's own login is used; see spark.kerberos")

    masters: Name = key("connection", "The masters, as `host:port` with commas between them.")
    table: Name = key("table.name", "The table, which must exist.")

    def addresses(self) -> list[str]:
        return [f"kudu:/{self.masters}/{self.table}"]

    def connectors(self) -> set[str]:
        return {"kudu"}


@built_in("kudu", "inputs.kudu:KuduInput")
class KuduInputOptions(KuduLocation, InputOptions):
    """Reads a Kudu table."""


@built_in("kudu", "outputs.kudu:KuduOutput")
class KuduOutputOptions(KuduLocation, TableOutputOptions):
    """Changes a Kudu table, row by row."""

    accepts = frozenset(Mutation) - {Mutation.OVERWRITE}

    ignores_duplicates: bool | None = key(
        "insert.ignore", "An appended row whose key is taken gives only a warning. Unset, so in an Envelope file.", None
    )
    ignores_missing_columns: bool = key(
        "ignore.missing.columns", "Drop the step's columns that the table lacks.", False
    )
    secure: bool | None = key(None, "Has no effect: the client does what the cluster asks for.", None)


class HBaseColumn(Model):
    family: Name = key("cf", "The column family, or `rowkey`.")
    name: Name = key("col", "The step's column, which is also the qualifier.")
    type: Literal["string", "int", "long", "float", "double", "boolean"] = key(None, "Its type.")


@built_in("hbase", "outputs.hbase:HBaseOutput")
class HBaseOutputOptions(TableOutputOptions):
    """Puts and deletes rows of an HBase table."""

    accepts = BY_KEY

    table: Name = key("table.name", "The table, as `name` or `namespace:name`, which must exist.")
    quorum: Name | None = key("zookeeper", "HBase's ZooKeeper servers. Unset, those of hbase-site.xml.", None)
    conf: TextMap = key("hbase.conf", "`hbase.conf.NAME` sets the client's property NAME.", {})
    row_key: Names = key("mapping.rowkey.columns", "The columns that make the row key, in order.")
    separator: str = key("mapping.rowkey.separator", "What stands between them.", ":")
    columns: Named[HBaseColumn] = key("mapping.columns", "The columns to write, by any names.")
    serde: Literal["default"] = key("mapping.serde", "Only Envelope's own layout is supported.", "default")
    batch_size: Count = key("batch.size", "Rows in one request.", 1000)

    def addresses(self) -> list[str]:
        return [f"hbase:/{self.table}"]

    def connectors(self) -> set[str]:
        return {"hbase"}

    @model_validator(mode="after")
    def _key_is_mapped(self) -> Self:
        families = {each.name: each.family for each in self.columns.values()}
        for name in self.row_key:
            if families.get(name) != "rowkey":
                raise ValueError(f"the row key's column '{name}' needs an entry with cf = rowkey in 'mapping.columns'")
        for name, family in families.items():
            if family == "rowkey" and name not in self.row_key:
                raise ValueError(f"'{name}' has cf = rowkey, and is not in the row key{suggest(name, self.row_key)}")
        if len(families) == len(self.row_key):
            raise ValueError("'mapping.columns' needs a column besides the row key")
        return self


@built_in("zookeeper", "outputs.zookeeper:ZooKeeperOutput")
class ZooKeeperOutputOptions(TableOutputOptions):
    """Keeps a few small rows in ZooKeeper, such as a stream's offsets."""

    accepts = BY_KEY

    servers: Name = key("connection", "The servers, as `host:port` with commas between them.")
    declared_schema: SchemaOptions = key("schema", "The rows' fields.")
    key_fields: Names = key("key.field.names", "The fields that make a znode's path, in order.")
    prefix: Annotated[str, AfterValidator(lambda path: path.rstrip("/"))] = key(
        "znode.prefix", "The znode above them.", "/envelope", pattern="^/"
    )
    session_millis: Count = key("session.timeout.millis", "The session's timeout.", 10_000)
    connection_millis: Count = key("connection.timeout.millis", "How long to wait for a server.", 10_000)

    def addresses(self) -> list[str]:
        return [f"zookeeper:/{self.servers}{self.prefix}"]
