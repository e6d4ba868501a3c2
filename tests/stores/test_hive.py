"""Hive tables, in a real metastore."""

import pytest

from support.metastore import Metastore
from support.pipelines import fail, pipeline, rows, sql, succeed, write
from support.stores import delta_rows

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def metastore(java, tmp_path_factory):
    with Metastore(tmp_path_factory.mktemp("hive")) as server:
        yield server


class Hive:
    def __init__(self, server):
        self.server = server

    def of(self, **steps):
        return pipeline(steps, application=self.server.application)

    def writing(self, query, planner="append", **options):
        return self.of(a=sql(query) | {"planner.type": planner, "output": {"type": "hive", **options}})

    def run(self, *statements):
        steps = {
            f"s{n}": sql(text, *[f"s{n - 1}"] * bool(n)) | {"print.schema.enabled": True}
            for n, text in enumerate(statements)
        }
        succeed(self.of(**steps))

    def rows(self, **source):
        succeed(self.of(t={"input": {"type": "hive", **source}} | write()))
        return sorted(rows(), key=repr)


@pytest.fixture
def hive(metastore):
    return Hive(metastore)


def test_a_table_is_created_and_overwritten_by_partition(hive):
    options = {"table": "sales", "partition.by": ["day"]}
    first = hive.writing("SELECT * FROM VALUES ('a b', 1), ('c/d', 2) t(day, n)", **options)
    for _ in range(2):
        succeed(first, run_id="same")
    succeed(hive.writing("SELECT 'c/d' AS day, 3 AS n", "overwrite", **options))
    assert hive.rows(table="sales") == [(1, "a b"), (3, "c/d")]
    succeed(hive.writing("SELECT 'e' AS day, 4 AS n", "overwrite", **options, **{"overwrite.partitions": "all"}))
    assert hive.rows(query="SELECT t.* FROM default.sales t;") == [(4, "e")]
    assert hive.rows(query="SHOW PARTITIONS sales") == [("day=e",)]


@pytest.mark.soak
def test_a_table_made_elsewhere_keeps_its_format_and_aligns_columns(hive):
    hive.run(
        "CREATE DATABASE shop", "CREATE TABLE shop.t (a INT, b STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'"
    )
    succeed(hive.writing("SELECT 1 AS x, 'by position' AS y", table="shop.t"))
    succeed(hive.writing("SELECT 'by name' AS B, 2 AS A", table="shop.t"))
    succeed(hive.writing("SELECT 0 AS spare, 3 AS a", table="shop.t", **{"align.columns": True}))
    assert "neither by name nor by position" in fail(hive.writing("SELECT 0 AS spare, 3 AS a", table="shop.t"))
    assert hive.rows(table="shop.t") == [(1, "by position"), (2, "by name"), (3, None)]
    lines = sorted(path.read_text() for path in (hive.server.warehouse / "shop.db/t").glob("part-*"))
    assert (lines[0], hive.rows(query="SHOW TABLES IN shop")) == ("1|by position\n", [("shop", "t", False)])


def test_a_query_finds_nan_and_a_command_runs_once(hive):
    hive.run(
        "CREATE TABLE floats STORED AS PARQUET AS SELECT double(if(id = 0, '1', 'NaN')) AS x FROM range(0, 2, 1, 1)"
    )
    assert hive.rows(query="SELECT count(*) AS n FROM floats WHERE x > 2") == [(1,)]
    copy = "INSERT INTO floats SELECT * FROM floats"
    shown = {"print.schema.enabled": True}
    succeed(hive.of(a={"input": {"type": "hive", "query": copy}} | shown, b=sql(copy, "a") | shown))
    assert len(hive.rows(table="floats")) == 8


def test_a_failing_overwrite_loses_nothing_and_a_table_may_overwrite_itself(hive, tmp_path):
    options = {"table": "own", "location": str(tmp_path / "own")}
    succeed(hive.writing("SELECT 1 AS n", **options))
    assert "boom" in fail(
        hive.writing("SELECT int(raise_error(concat('boom', id))) AS n FROM range(1)", "overwrite", **options)
    )
    again = sql("SELECT n + 1 AS n FROM own", "own") | {
        "planner.type": "overwrite",
        "output": {"type": "hive", **options},
    }
    succeed(hive.of(own={"input": {"type": "hive", "table": "own"}}, again=again))
    assert (hive.rows(table="own"), rows("own")) == ([(2,)], [(2,)])


@pytest.mark.soak
def test_a_table_beside_a_delta_table_in_a_folder_with_a_quote(hive, tmp_path):
    day = sql("SELECT 1 AS n, 'a' AS day") | {"planner.type": "append"}
    outputs = {
        "hive": {"table": "beside", "location": str(tmp_path / "it's é")},
        "delta": {"path": "delta"},
    }
    steps = {kind: day | {"output": {"type": kind, "partition.by": ["day"], **own}} for kind, own in outputs.items()}
    for _ in range(2):
        succeed(hive.of(**steps))
    assert hive.rows(table="beside") == [(1, "a")] * 2
    assert len(list((tmp_path / "it's é/day=a").glob("part-*"))) == len(delta_rows("delta")) == 2


def test_tables_that_are_more_than_a_folder_are_refused(hive, tmp_path):
    hive.run(
        "CREATE VIEW v AS SELECT 1 AS n",
        "CREATE TABLE spread (n INT) PARTITIONED BY (p INT) STORED AS ORC",
        f"ALTER TABLE spread ADD PARTITION (p = 1) LOCATION '{tmp_path}/elsewhere'",
    )
    assert "is not a plain folder" in fail(hive.writing("SELECT 1 AS n", table="v"))
    assert "partition outside its folder" in fail(hive.writing("SELECT 1 AS n, 1 AS p", table="spread"))
