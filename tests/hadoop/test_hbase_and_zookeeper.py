"""The `hbase` and `zookeeper` outputs, in Envelope's layouts."""

import struct
from contextlib import closing

import pytest
from kazoo.client import KazooClient

from envelope_engine.runtime.spark import launching
from support.hbase import HBase, ZooKeeper
from support.pipelines import fail, flat, pipeline, rows, sql, succeed, write
from support.processes import eventually
from support.streams import NUMBERS, draining

pytestmark = [pytest.mark.hadoop, pytest.mark.spark]


@pytest.fixture(scope="module")
def zookeeper(java, tmp_path_factory):
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def znodes(zookeeper):
    with closing(KazooClient(zookeeper.servers)) as client:
        client.start()
        yield client
        client.stop()


def changing(output, planner, values, names="k, n, v"):
    return pipeline(
        {"a": sql(f"SELECT * FROM VALUES {values} AS t({names})") | {"planner.type": planner, "output": output}}
    )


def test_zookeeper(zookeeper, znodes, refusing_port):
    output = {"type": "zookeeper", "connection": zookeeper.servers, "key.field.names": ["k", "n"]}
    output["schema"] = flat(k="string", n="int", v="double")
    succeed(changing(output, "upsert", "('é', 1, 0.5d), ('é', 2, 1d)"))
    succeed(changing(output, "upsert", "('é', 1, 2.5d)"))
    succeed(changing(output, "delete", "('é', 2), ('absent', 1)", "k, n"))
    assert "holds a '/'" in fail(changing(output, "upsert", "('fine', 1, 1d), ('a/../b', 1, 1d)"))
    assert "cannot be null" in fail(changing(output, "upsert", "('a', 1, double(NULL))"))
    assert (znodes.get_children("/envelope"), znodes.get_children("/envelope/k=é")) == (["k=é"], ["n=1"])
    assert znodes.get("/envelope/k=é/n=1")[0] == b"/v=2.5"
    down = output | {"connection": f"127.0.0.1:{refusing_port}", "connection.timeout.millis": 500}
    assert f"ZooKeeper at 127.0.0.1:{refusing_port}" in fail(changing(down, "upsert", "('a', 1, 1d)"))


def test_a_stream_starts_from_envelopes_offsets_in_zookeeper(zookeeper, znodes, kafka):
    topic = kafka.topic(b"1", b"2", b"3")
    path = f"/offsets/group_id=g/topic={topic}/partition=0"
    znodes.create(path, b"/offset=2", makepath=True)
    output = {"type": "zookeeper", "connection": zookeeper.servers, "znode.prefix": "/offsets"}
    output |= {"key.field.names": ["group_id", "topic", "partition"]}
    output["schema"] = flat(group_id="string", topic="string", partition="int", offset="long")
    succeed(
        draining(
            {"a": kafka.input(topic, NUMBERS, **{"group.id": "g", "offsets.output": output}) | write(planner="append")}
        )
    )
    assert (rows(), znodes.get(path)[0]) == ([(3,)], b"/offset=3")


@pytest.mark.timeout(300)
def test_hbase(zookeeper, tmp_path):
    columns = {"k": ("rowkey", "string"), "n": ("rowkey", "int"), "v": ("f", "double"), "w": ("f", "string")}
    output = {"type": "hbase", "zookeeper": zookeeper.servers, "table.name": "t", "mapping.rowkey.columns": ["k", "n"]}
    output["mapping.columns"] = {name: {"cf": cf, "col": name, "type": kind} for name, (cf, kind) in columns.items()}
    hbase = launching.spark_context("test", {})._jvm.org.apache.hadoop.hbase
    with HBase(tmp_path, zookeeper):
        conf, name = hbase.HBaseConfiguration.create(), hbase.TableName.valueOf("t")
        conf.set("hbase.zookeeper.quorum", zookeeper.servers)
        connection = eventually(lambda: hbase.client.ConnectionFactory.createConnection(conf))
        family = hbase.client.ColumnFamilyDescriptorBuilder.of("f")
        connection.getAdmin().createTable(
            hbase.client.TableDescriptorBuilder.newBuilder(name).setColumnFamily(family).build()
        )

        def cells():
            found, parts = connection.getTable(name).getScanner(b"f").next(100), hbase.CellUtil
            every = (cell for result in found for cell in result.rawCells())
            return {
                (bytes(parts.cloneRow(c)), bytes(parts.cloneQualifier(c))): bytes(parts.cloneValue(c)) for c in every
            }

        succeed(changing(output, "upsert", "('é', 1, 0.5d, 'a', 0), ('b', -1, 1d, 'b', 0)", "k, n, v, w, unmapped"))
        succeed(changing(output, "upsert", "('é', 1, 2.5d, NULL), ('b', -1, 2d, 'c')", "k, n, v, w"))
        succeed(changing(output, "delete", "('b', -1)", "k, n"))
        assert "holds the separator ':'" in fail(changing(output, "upsert", "('fine', 1, 1d), ('a:b', 1, 1d)"))
        assert "nothing but its key" in fail(changing(output, "upsert", "('a', 1, double(NULL))"))
        assert "HBase has no table 'u'" in fail(changing(output | {"table.name": "u"}, "upsert", "('a', 1, 1d)"))
        key = "é:".encode() + struct.pack(">i", 1)
        assert cells() == {(key, b"v"): struct.pack(">d", 2.5), (key, b"w"): b"a"}
        connection.close()
