"""Options of the `hbase` output."""

from typing import Literal, Self

from pydantic import model_validator

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.options.base import Count, Model, Name, Named, Names, TextMap, key
from envelope_engine.spec.options.outputs import BY_KEY, TableOutputOptions
from envelope_engine.spec.options.registry import built_in


class HBaseColumn(Model):
    family: Name = key("cf", "The column family, or `rowkey`.")
    name: Name = key("col", "The step's column, which is also the qualifier.")
    type: Literal["string", "int", "long", "float", "double", "boolean"] = key(None, "Its type.")


@built_in("hbase", "connectors.hbase.output:HBaseOutput")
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
