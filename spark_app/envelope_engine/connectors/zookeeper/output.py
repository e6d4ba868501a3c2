"""The `zookeeper` output, in Envelope's layout: the znode `<prefix>/<key>=<value>/...` holds `/<field>=<value>...`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
from kazoo.client import KazooClient
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.columns import column
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.schemas import struct_of
from envelope_engine.sdk.table_output import TableOutput
from envelope_engine.sdk.tables import Table
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.stores.zookeeper import ZooKeeperOutputOptions

MAX_ROWS = 1000
TYPES = (T.StringType, T.IntegerType, T.LongType, T.FloatType, T.DoubleType, T.BooleanType)
logging.getLogger("kazoo").setLevel(logging.CRITICAL)


class ZooKeeperOutput(TableOutput[ZooKeeperOutputOptions]):
    def open(self, context: Context) -> Table:
        return Znodes(context, self.options)


class Znodes(Table):
    def __init__(self, context: Context, options: ZooKeeperOutputOptions) -> None:
        self.session, self.options, self.location = context.session, options, f"ZooKeeper at {options.prefix}"
        self.fields = struct_of(options.declared_schema, context)
        self.schema = T.StructType([T.StructField(field.name, field.dataType, False) for field in self.fields])
        self.primary_key = options.key_fields
        for field in self.fields:
            if not isinstance(field.dataType, TYPES):
                raise RunError(
                    f"ZooKeeper cannot hold the field '{field.name}' of type {field.dataType.simpleString()}"
                )
        if strangers := set(options.key_fields) - set(self.fields.names):
            raise RunError(f"the key field '{min(strangers)}' is not in the schema")
        # None deletes.
        self._znodes: dict[str, bytes | None] = {}

    @contextmanager
    def _connected(self) -> Iterator[KazooClient]:
        client = KazooClient(self.options.servers, self.options.session_millis / 1000)
        try:
            client.start(self.options.connection_millis / 1000)
            yield client
        except (KazooException, KazooTimeoutError) as error:
            raise RunError(f"ZooKeeper at {self.options.servers}: {str(error) or type(error).__name__}") from None
        finally:
            client.stop()
            client.close()

    def matching(self, keys: DataFrame) -> DataFrame:
        paths, records = [self.options.prefix], []
        with self._connected() as client:
            for name in self.primary_key:
                children = (
                    f"{path}/{child}" for path in paths if client.exists(path) for child in client.get_children(path)
                )
                paths = [path for path in children if path.rpartition("/")[2].startswith(f"{name}=")]
            for path in paths:
                text = path.removeprefix(self.options.prefix) + (client.get(path)[0] or b"").decode()
                records.append(dict(part.partition("=")[::2] for part in text.split("/")[1:]))
        texts = pa.table({name: pa.array([r.get(name) for r in records], pa.string()) for name in self.fields.names})
        rows = self.session.spark.createDataFrame(texts)
        typed = rows.select(*(column(field.name).cast(field.dataType).alias(field.name) for field in self.fields))
        return typed.join(keys, keys.columns, "left_semi")

    def stage(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if set(change.key) != set(self.primary_key):
                raise RunError(f"a znode is found by its key, so 'fields.key' must be {', '.join(self.primary_key)}")
            names = [name for name in self.fields.names if name in change.rows.columns]
            for values in self.session.transfer.as_text(change.rows.select(*map(column, names)), MAX_ROWS + 1):
                parts = {name: f"/{name}={value}" for name, value in zip(names, values, strict=True)}
                if odd := next((name for name, part in parts.items() if "/" in part[1:]), None):
                    raise RunError(f"a value of '{odd}' holds a '/', which separates the fields of a znode")
                path = self.options.prefix + "".join(parts.pop(name) for name in self.primary_key)
                self._znodes[path] = None if change.mutation is Mutation.DELETE else "".join(parts.values()).encode()
        self.rows = len(self._znodes)
        if self.rows > MAX_ROWS:
            raise RunError(f"ZooKeeper is for small metadata, and takes at most {MAX_ROWS:,} rows at a time")

    def publish(self) -> None:
        with self._connected() as client:
            together = client.transaction()
            for path, data in self._znodes.items():
                if data is None:
                    if client.exists(path):
                        together.delete(path)
                elif client.exists(path):
                    together.set_data(path, data)
                else:
                    client.ensure_path(path.rpartition("/")[0] or "/")
                    together.create(path, data)
            failures = [result for result in together.commit() if isinstance(result, KazooException)]
            if failures:
                raise min(failures, key=lambda each: type(each).__name__ in ("RolledBackError", "RuntimeInconsistency"))

    def close(self) -> None:
        self._znodes = {}
