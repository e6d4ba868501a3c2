"""Delta and Iceberg tables, and other programs' use of them."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, TableFeatures, write_deltalake

from support.invalid import ONE
from support.parity import comparable, hostile_table
from support.pipelines import events_of, fail, loaded, pipeline, rows, sql, succeed, table, write
from support.planner_model import NEVER
from support.stores import HISTORY, UPSERT, Store, delta_rows, folder_as_catalog, iceberg_table, records

DELTA = {"type": "delta", "path": "table"}


@pytest.mark.soak
@pytest.mark.spark
def test_a_delta_table_continues_on_the_other_runtime_with_one_commit_each(request):
    for time, runtime in enumerate(["native", "spark", "native", "spark"]):
        store = Store(request, f"delta {runtime}")
        store.apply(HISTORY, records((1, time, f"v{time}")))
        assert DeltaTable("table").version() == time
    assert store.rows("time", "end") == [(0, 0), (1, 1), (2, 2), (3, NEVER)]


@pytest.mark.spark
def test_both_runtimes_and_deltas_own_connector_read_the_same(delta):
    data = hostile_table()
    delta.apply("append", data)
    own = sql(f"SELECT * FROM delta.`{Path('table').absolute()}` WHERE i >= -2147483648 OR i IS NULL") | write("own")
    succeed(pipeline({"a": {"input": DELTA} | write(), "b": own}), runtime="spark")
    succeed(pipeline({"a": {"input": DELTA} | write("native")}), runtime="native")
    assert comparable(table()) == comparable(table("own")) == comparable(table("native")) == comparable(data)


@pytest.mark.spark
def test_a_query_reads_a_delta_table_by_its_path_with_what_an_earlier_step_added():
    adding = {"a": ONE | {"planner": {"type": "append"}, "output": DELTA}}
    count = f"SELECT count(*) AS n FROM delta.`{Path('table').absolute()}`"
    succeed(pipeline(adding))
    succeed(pipeline(adding | {"b": sql(count, "a") | write()}))
    assert rows() == [(2,)]
    succeed(pipeline({"b": sql(count) | write("alone")}))
    assert rows("alone") == [(2,)]


@pytest.mark.spark
def test_a_query_from_a_file_reads_a_catalogs_table_with_what_an_earlier_step_added():
    adding = {"a": ONE | {"planner": {"type": "append"}, "output": {"type": "iceberg", "path": "kept"}}}
    Path("count.sql").write_text("SELECT count(*) AS n FROM ${table}")
    count = {"type": "sql", "query.file": "count.sql", "parameter.table": "lake.kept"}
    succeed(pipeline(adding))
    succeed(
        pipeline(adding | {"b": {"dependencies": ["a"], "deriver": count} | write()}, application=folder_as_catalog())
    )
    assert rows() == [(2,)]


@pytest.mark.parametrize(
    ("query", "waits"),
    [
        ("SELECT * FROM sales.orders", True),
        ("SELECT * FROM a WHERE n IN (SELECT n FROM orders)", True),
        ("SELECT * FROM sales.a", True),
        ("MSCK REPAIR TABLE orders", True),
        ("SHOW PARTITIONS orders", True),
        ("SELECT * FROM xml.`in.xml`", True),
        ("WITH orders AS (FROM A) SELECT extract(year FROM o.day) FROM orders o, range(3)", False),
        ("SELECT delta.`n` FROM a_result delta", False),
    ],
)
def test_only_a_query_of_stored_data_waits_for_an_earlier_output(query, waits):
    steps = {"a": ONE | {"planner": {"type": "append"}, "output": DELTA}, "b": sql(query, "a") | write()}
    assert loaded(pipeline(steps)).graph.after_early_publish() == ({"b"} if waits else set())


def test_a_query_that_comes_through_a_pipe_waits_too():
    os.mkfifo("b.sql")
    piped = {"dependencies": ["a"], "deriver": {"type": "sql", "query.file": "b.sql"}}
    assert loaded(pipeline({"a": ONE | write(), "b": piped | write("b")})).graph.after_early_publish() == {"b"}


def test_only_the_files_that_hold_a_changed_key_are_rewritten(delta):
    for keys in ([1, 9], [2, 8], [3]):
        write_deltalake("table", pa.Table.from_pylist(records(*((key, 0, "old") for key in keys))), mode="append")
    before = set(DeltaTable("table").file_uris())
    delta.apply(UPSERT, records((8, 1, "new"), (5, 1, "new")))
    assert len(before & set(DeltaTable("table").file_uris())) == 2
    assert [key for key, value in delta.rows("key", "value") if value == "new"] == [5, 8]
    assert DeltaTable("table").to_pyarrow_table(filters=[("key", "=", 5)]).num_rows == 1
    succeed(pipeline({"a": {"input": DELTA | {"version": 0}} | write()}), runtime=delta.runtime)
    assert [row[0] for row in rows()] == [1, 9]


@pytest.mark.spark
@pytest.mark.soak
def test_a_table_with_optional_features_keeps_their_rules(request):
    write_deltalake("table", pa.Table.from_pylist(records((1, 1, "a"), (2, 1, "a"))))
    DeltaTable("table").alter.add_constraint({"positive": "time > 0"})
    DeltaTable("table").alter.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
    DeltaTable("table").alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    store = Store(request, "delta native")
    assert "optional features" in store.attempt(UPSERT, records((1, 2, "b")))["runtimeReason"]
    assert "positive" in store.attempt(UPSERT, records((1, -2, "c")))["error"]
    succeed(pipeline({"a": {"input": DELTA} | write()}))
    assert sorted(rows()) == store.rows() == [(1, 2, "b"), (2, 1, "a")]


def test_a_folder_of_other_files_is_not_made_a_delta_table():
    succeed(pipeline({"a": ONE | write("table")}))
    assert "holds files but no Delta table" in fail(pipeline({"a": ONE | write("table") | {"output": DELTA}}))
    assert "there is no Delta table at table" in fail(pipeline({"a": {"input": DELTA} | write()}))


@pytest.mark.spark
@pytest.mark.parametrize("kind", ["filesystem", "delta", "iceberg"])
@pytest.mark.spark_cases(1)
def test_an_overwrite_says_which_partitions_it_replaces(kind):
    output = {"type": kind, "path": "table", "partition.by": ["p"]} | (
        {"format": "parquet"} if kind == "filesystem" else {}
    )
    dynamic = {"spark.conf.spark.sql.sources.partitionOverwriteMode": "dynamic"}
    for values, more, application, expected, words in [
        ("('a', 1), ('b', 1)", {}, {}, [("a", 1), ("b", 1)], "all its partitions"),
        ("('b', 2), ('c', 2)", {"overwrite.partitions": "touched"}, {}, [("a", 1), ("b", 2), ("c", 2)], "only the"),
        ("('c', 3)", {}, dynamic, [("a", 1), ("b", 2), ("c", 3)], "only the partitions that it wrote"),
        ("('c', 4)", {"overwrite.partitions": "all"}, {}, [("c", 4)], "all its partitions"),
    ]:
        step = sql(f"SELECT * FROM VALUES {values} t(p, n)") | {"planner.type": "overwrite", "output": output | more}
        [event] = events_of(succeed(pipeline({"a": step}, application=application)), "DATA_STEP_WRITTEN_TO_OUTPUT")
        readers = {"filesystem": lambda: pq.read_table("table").to_pylist(), "delta": delta_rows}
        found = readers.get(kind, lambda: iceberg_table().scan().to_arrow().to_pylist())()
        assert (sorted((row["p"], row["n"]) for row in found), words in event["message"]) == (expected, True)


@pytest.mark.spark
@pytest.mark.soak
def test_each_iceberg_publish_is_one_snapshot(request):
    store = Store(request, "iceberg spark")
    for time in range(3):
        store.apply(HISTORY, records((1, time, f"v{time}")))
    assert (len(iceberg_table().snapshots()), len(iceberg_table().history()), list(iceberg_table().refs())) == (
        3,
        3,
        ["main"],
    )


@pytest.mark.soak
@pytest.mark.spark
def test_an_iceberg_table_in_a_catalog(postgres):
    catalog = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "jdbc",
        ".uri": postgres.url,
        ".warehouse": str(Path.cwd()),
    }
    catalog |= {".jdbc.user": "loader", ".jdbc.password": "${DB_PASSWORD}"}
    application = {"spark.conf": {f"spark.sql.catalog.lake{key}": value for key, value in catalog.items()}}
    named = {"type": "iceberg", "table": "lake.shop.prices"}
    for time in (1, 2):
        step = sql(f"SELECT 1 AS key, {time} AS time, 'v{time}' AS value") | {"planner": HISTORY, "output": named}
        succeed(pipeline({"a": step}, application=application))
    succeed(pipeline({"a": {"input": named} | write()}, application=application))
    assert sorted(row[-2:] for row in rows()) == [(1, "N"), (NEVER, "Y")]
    assert postgres("SELECT table_name FROM iceberg_tables") == [("prices",)]
