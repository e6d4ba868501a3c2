"""Options of the `zookeeper` output."""

from typing import Annotated

from pydantic import AfterValidator

from envelope_engine.spec.options.base import Count, Name, Names, key
from envelope_engine.spec.options.outputs import BY_KEY, TableOutputOptions
from envelope_engine.spec.options.registry import built_in
from envelope_engine.spec.options.schemas import SchemaOptions


@built_in("zookeeper", "connectors.zookeeper.output:ZooKeeperOutput")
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
