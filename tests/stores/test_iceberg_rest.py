"""Iceberg tables in a REST catalog."""

import subprocess

import pytest
from pyiceberg.catalog.rest import RestCatalog

from envelope_engine.connectors.iceberg.through_spark import IcebergMerge
from support.iceberg_rest import BUCKET, IcebergRest
from support.pipelines import fail, pipeline, rows, save, sql, succeed, write
from support.planner_model import NEVER
from support.processes import BIN
from support.stores import HISTORY

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with IcebergRest(tmp_path_factory.mktemp("catalog")) as running:
        yield running


class Lake:
    def __init__(self, server, name):
        self.server, self.name = server, name
        self.table = {"type": "iceberg", "table": f"{name}.{name}.prices"}
        settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "rest", ".uri": server.uri}
        settings[".warehouse"] = f"s3://{BUCKET}/"
        self.application = {"spark.conf": {f"spark.sql.catalog.{name}{key}": value for key, value in settings.items()}}
        self.catalog = RestCatalog(
            "own", uri=server.uri, warehouse=f"s3://{BUCKET}/", **{"s3.endpoint": server.endpoint}
        )
        self.catalog.create_namespace(name)

    def loading(self, time):
        step = sql(f"SELECT 1 AS key, {time}L AS time, 'v{time}' AS value") | {"planner": HISTORY, "output": self.table}
        return pipeline({"a": step}, application=self.application)

    def spans(self):
        stored = self.catalog.load_table(f"{self.name}.prices")
        assert list(stored.refs()) == ["main"]
        return sorted((row["start"], row["end"]) for row in stored.scan().to_arrow().to_pylist())


@pytest.fixture
def lake(server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    return Lake(server, tmp_path.name[-20:].strip("_").replace("_", ""))


@pytest.mark.soak
def test_a_plan_is_made_again_when_another_writer_comes_between(lake, meanwhile):
    succeed(lake.loading(10))
    meanwhile(lambda: succeed(lake.loading(20)))
    succeed(lake.loading(30), run_id="own")
    assert lake.spans() == [(10, 19), (20, 29), (30, NEVER)]
    assert succeed(lake.loading(30), run_id="own")["alreadyPublished"] == ["a"]
    succeed(pipeline({"a": {"input": lake.table} | write()}, application=lake.application))
    assert len(rows()) == 3


@pytest.mark.soak
def test_a_table_that_another_writer_creates_at_the_last_moment_is_planned_for(lake, monkeypatch):
    commit = IcebergMerge._commit

    def overtaken(*arguments):
        monkeypatch.setattr(IcebergMerge, "_commit", commit)
        subprocess.run([BIN / "envelope", "run", save(lake.loading(10), path="other.yaml")], check=True)
        commit(*arguments)

    monkeypatch.setattr(IcebergMerge, "_commit", overtaken)
    succeed(lake.loading(20))
    assert lake.spans() == [(10, 19), (20, NEVER)]


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_racing_processes_lose_no_update(lake):
    for times in [(10, 30), (20, 40)]:
        files = [save(lake.loading(time), path=f"{time}.yaml") for time in times]
        writers = [subprocess.Popen([BIN / "envelope", "run", file], stderr=subprocess.PIPE) for file in files]
        said = [writer.communicate()[1][-600:] for writer in writers]
        assert [writer.returncode for writer in writers] == [0, 0], said
    assert lake.spans() == [(10, 19), (20, 29), (30, 39), (40, NEVER)]


@pytest.mark.soak
def test_a_catalog_that_is_down_is_named(lake, refusing_port):
    lake.application["spark.conf"][f"spark.sql.catalog.{lake.name}.uri"] = f"http://127.0.0.1:{refusing_port}"
    assert f"127.0.0.1:{refusing_port}" in fail(lake.loading(1))
