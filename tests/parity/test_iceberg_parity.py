"""An Iceberg table that the native runtime reads and appends to is the one that Iceberg's Spark connector sees."""

import itertools
import random
import secrets
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.dying import run_until
from support.invalid import ONE
from support.parity import comparable, hostile_table, random_table
from support.pipelines import command, fail, pipeline, read, rows, save, sql, succeed, table, write
from support.stores import UPSERT, Store, iceberg_table, records

ICEBERG = {"type": "iceberg", "path": "table"}
RUNTIMES = ("spark", "native")


def append(data, runtime, path="table", **options):
    pq.write_table(data, "in.parquet")
    step = read("in.parquet") | {"planner.type": "append", "output": ICEBERG | {"path": path} | options}
    return succeed(pipeline({"a": step}), runtime=runtime)


def stored(runtime, path="table", query="SELECT * FROM t"):
    succeed(pipeline({"t": {"input": ICEBERG | {"path": path}}, "a": sql(query, "t") | write()}), runtime=runtime)
    return comparable(table())


def in_spark(*statements):
    """With the working directory as the catalog `lake`. Gives the last statement's rows."""
    catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": str(Path.cwd())}
    name = f"lake_{secrets.token_hex(4)}"
    settings = {f"spark.conf.spark.sql.catalog.{name}{key}": value for key, value in catalog.items()}
    for statement in statements:
        steps = {"a": sql(statement.replace("lake.", f"{name}.")), "b": ONE | write("unused")}
        steps["a"] |= write() if statement.startswith("SELECT") else {}
        succeed(pipeline(steps, application=settings))
    return rows() if statements[-1].startswith("SELECT") else None


@pytest.mark.spark
@pytest.mark.parametrize(
    "data",
    [random_table(random.Random(1), 0.3, 40), pytest.param(hostile_table(), marks=pytest.mark.soak)],
    ids=["random", "hostile"],
)
def test_either_runtime_continues_the_others_table(data):
    for first, second in itertools.permutations(RUNTIMES):
        for runtime in (first, second):
            append(data, runtime, first, **{"partition.by": ["b", "day"]})
    for _ in range(2):
        append(data, "spark", "reference")
    expected = stored("spark", "reference")
    assert len(expected[2]) == 2 * len(data)
    assert [stored(runtime, path) for runtime in RUNTIMES for path in RUNTIMES] == [expected] * 4


@pytest.mark.spark
@pytest.mark.soak
def test_sparks_filters_skip_no_row_of_native_files():
    data = hostile_table()
    for start in range(0, len(data), 23):
        append(data[start : start + 23], "native")
    for condition in (
        "d = 0",
        "d > 1e300",
        "s = ''",
        "s >= '😀'",
        "i < 0",
        "l IS NULL",
        "day < '1600-01-01'",
        "ts > '2024'",
    ):
        found = stored("spark", query=f"SELECT * FROM t WHERE {condition}")
        assert found == stored("spark", query=f"SELECT * FROM (SELECT * FROM t LIMIT 999) WHERE {condition}")
        assert found[2]


@pytest.mark.spark
@pytest.mark.parametrize(
    "partitions",
    [
        "s, days(ts)",
        *(
            pytest.param(each, marks=pytest.mark.soak)
            for each in ("years(ts), months(day)", "hours(ts), k", "l, b, day")
        ),
    ],
)
def test_rows_go_to_the_partitions_that_spark_gives_them(partitions):
    data = hostile_table(20).select(["s", "ts", "day", "k", "l", "b"])
    columns = "s string, ts timestamp, day date, k int, l bigint, b boolean"
    found = []
    for runtime in RUNTIMES:
        in_spark(f"CREATE TABLE lake.{runtime} ({columns}) USING iceberg PARTITIONED BY ({partitions})")
        append(data, runtime, runtime)
        found.append(in_spark(f"SELECT to_json(_partition), s, k, l, b FROM lake.{runtime}"))
    assert sorted(found[0], key=repr) == sorted(found[1], key=repr)
    assert len({row[0] for row in found[0]}) > 3


@pytest.mark.spark
@pytest.mark.parametrize(
    ("statements", "reason", "expected"),
    [
        (
            ["ALTER TABLE lake.t DROP COLUMN v", "ALTER TABLE lake.t ADD COLUMN v bigint"],
            "allow-list, and",
            [(1, None), (2, None)],
        ),
        (
            [f"ALTER TABLE lake.t RENAME COLUMN {each}" for each in ("v TO w", "k TO v", "w TO k")],
            "allow-list, and",
            [(1, 10), (2, 20)],
        ),
        (["ALTER TABLE lake.t ADD COLUMN w int FIRST"], "allow-list, and", [(None, 1, 10), (None, 2, 20)]),
        (["DELETE FROM lake.t WHERE k = 1"], "allow-list, and", [(2, 20)]),
        (
            [
                "ALTER TABLE lake.t SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
                "DELETE FROM lake.t WHERE k = 1",
            ],
            "delete files",
            [(2, 20)],
        ),
    ],
    ids=["added-again", "renamed", "added", "rewritten", "delete-files"],
)
@pytest.mark.spark_cases(1)
def test_another_writers_changes_are_seen(statements, reason, expected):
    append(pa.table({"k": [1, 2], "v": [10, 20]}), "native", "t")
    in_spark(*statements)
    report = succeed(pipeline({"a": {"input": ICEBERG | {"path": "t"}} | write()}))
    assert (sorted(rows(), key=repr), reason in report["runtimeReason"]) == (expected, True), report["runtimeReason"]


@pytest.mark.spark
@pytest.mark.soak
def test_a_required_column_takes_no_null():
    in_spark("CREATE TABLE lake.table (k bigint NOT NULL) USING iceberg")
    append(pa.table({"k": [1]}), "native")
    pq.write_table(pa.table({"k": [2, None]}), "in.parquet")
    assert "cannot be null" in fail(pipeline({"a": read("in.parquet") | {"planner.type": "append", "output": ICEBERG}}))
    assert stored("spark")[2] == stored("native")[2] == [("1",)]


@pytest.mark.spark
@pytest.mark.soak
def test_a_retry_on_the_other_runtime_adds_nothing(request):
    for run_id, order in enumerate(itertools.permutations(RUNTIMES)):
        for runtime in order:
            Store(request, f"iceberg {runtime}").apply("append", records((run_id, 0, "a")), run_id=f"r{run_id}")
    assert len(stored("native")[2]) == len(iceberg_table().snapshots()) == 2


@pytest.mark.parametrize("name", ["iceberg native", pytest.param("s3-iceberg native", marks=pytest.mark.soak)])
def test_each_append_is_one_snapshot_whose_files_have_bounds(request, name):
    store = Store(request, name)
    for key in (1, 2, 2):
        store.apply("append", records((key, 0, "a")), run_id=f"r{key}")
    assert store.rows("key") == [(1,), (2,)]
    assert len(list(iceberg_table(store.path).scan("key = 2").plan_files())) == 1


@pytest.mark.soak
def test_a_killed_append_is_whole_or_absent_and_its_retry_adds_it_once(request):
    store, outcomes = Store(request, "iceberg native"), set()
    store.apply("append", records((-1, 0, "first")))
    for point in itertools.count():
        batch = records((point, 0, "new"))
        file = save(pipeline({"load": store.step("append", batch)}), path="killed.yaml")
        if not run_until(point, ["fs.local:LocalLocation.write_whole"], "run", file, "--run-id", f"r{point}"):
            break
        outcomes.add(len(stored("native")[2]) - point)
        store.apply("append", batch, run_id=f"r{point}")
        assert len(store.rows()) == len(stored("native")[2]) == point + 2
    assert outcomes == {1, 2}


def test_a_failed_run_leaves_no_table(request):
    steps = {"load": Store(request, "iceberg native").step("append", records((1, 0, "a")))}
    steps["other"] = sql("SELECT 1 AS n") | write("batch.parquet/below")
    fail(pipeline(steps), runtime="native")
    assert not Path("table").exists()


def test_plan_gives_other_planners_to_spark(request):
    step = Store(request, "iceberg native").step(UPSERT, records((1, 0, "a")))
    assert "the upsert planner on iceberg" in " ".join(command("plan", save(pipeline({"a": step}))).output.split())
