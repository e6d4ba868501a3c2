"""`evolve`, and CSV and JSON files whose columns differ."""

from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from support.pipelines import (
    check,
    fail,
    files_here,
    flat,
    metric,
    pipeline,
    read,
    rows,
    run,
    save,
    succeed,
    table,
    write,
)
from support.processes import envelope
from support.stores import HISTORY, UPSERT, Store, records

BLOCKING = {"metrics": [metric("m", "ROW_COUNT", "load")], "checks": [check("c", "EQUAL_TO", "m", 9, blocking=True)]}


@pytest.mark.spark_cases(0)
def test_new_columns_and_wider_types_come_with_the_publish(store):
    store.apply(UPSERT, pa.table({"key": pa.array([1, 2], pa.int32()), "value": ["a", "b"]}))
    wider = pa.table({"key": [2, 2**40], "Value": ["c", "d"], "new": [7, 8]})
    assert "set evolve: true in the output" in store.attempt(UPSERT, wider)["error"]
    store.evolves = True
    assert (
        run(pipeline({"load": store.step(UPSERT, wider)}, quality=BLOCKING), runtime=store.runtime)["status"]
        == "Blocked"
    )
    assert store.rows() == [(1, "a"), (2, "b")]
    assert "add 'new' (bigint)" in store.apply(UPSERT, wider)["warnings"][0]
    assert (store.rows(), list(store.records()[0])) == (
        [(1, "a", None), (2**40, "d", 8), (2, "c", 7)],
        ["key", "value", "new"],
    )


def test_an_appended_column_rewrites_no_file_and_a_wider_decimal_keeps_its_values(delta):
    delta.evolves = True
    delta.apply("append", [{"n": Decimal("1.5")}])
    first = set(Path("table").rglob("*.parquet"))
    delta.apply("append", [{"n": Decimal("2.5"), "new": "a"}])
    assert len(set(Path("table").rglob("*.parquet")) - first) == 1
    assert "remove" not in "".join(file.read_text() for file in Path("table/_delta_log").glob("*.json"))
    delta.apply("append", [{"n": Decimal("100.25")}])
    assert delta.rows() == [(Decimal("1.50"), None), (Decimal("100.25"), None), (Decimal("2.50"), "a")]


def test_sqlite_widens_one_decimal_and_keeps_the_rest_of_the_table(request):
    store = Store(request, "sqlite native")
    store.execute("""CREATE TABLE t (m decimal(3,1) DEFAULT 0, /* decimal(3,1) */ n decimal(3,1) CHECK (n > 0));
        CREATE INDEX by_n ON t (n); INSERT INTO t VALUES (1.5, 2.5)""")
    store.evolves = True
    assert "CHECK constraint" in store.attempt("append", [{"m": Decimal("1.5"), "n": Decimal("-1000.25")}])["error"]
    assert store.query("SELECT DISTINCT type FROM pragma_table_info('t')") == [("decimal(3,1)",)]
    store.apply("append", [{"m": Decimal("1.5"), "n": Decimal("1000.25")}])
    assert store.query("SELECT type FROM pragma_table_info('t')") == [("decimal(3,1)",), ("DECIMAL(6,2)",)]
    assert (store.rows("n"), store.query("PRAGMA integrity_check")) == ([(1000.25,), (2.5,)], [("ok",)])


@pytest.mark.soak
@pytest.mark.spark
@pytest.mark.parametrize("name", ["delta", "partitioned-delta", "iceberg"])
def test_nested_fields_are_added_and_matched_by_name(request, name):
    store = Store(request, f"{name} spark")
    store.evolves = True
    store.apply(UPSERT, [{"key": 1, "at": {"city": "a", "zip": "1"}, "lines": [{"n": 1}]}])
    store.apply(
        UPSERT, new := [{"key": 2, "at": {"street": "s", "zip": "2", "city": "b"}, "lines": [{"m": 3, "n": 2}]}]
    )
    old = {"key": 1, "at": {"city": "a", "zip": "1", "street": None}, "lines": [{"n": 1, "m": None}]}
    assert sorted(store.records(), key=lambda row: row["key"]) == [old, *new]


def test_a_new_column_of_a_history_is_filled_and_remembered(native):
    native.evolves = True
    planner = {key: value for key, value in HISTORY.items() if key != "fields.values"}
    native.apply(planner, records((1, 10, "a"), (1, 15, "a"), (2, 10, "a")))
    native.apply(planner, [row | {"tier": "gold"} for row in records((1, 20, "a"), (1, 30, "a"), (2, 10, "a"))])
    assert native.rows("key", "time", "tier") == [(1, 10, None), (1, 20, "gold"), (2, 10, "gold")]
    assert len(native.remembered("tier IS NULL" if native.kind == "sqlite" else "time")) == 2


def test_a_slice_from_before_a_column_is_redone_without_it(native):
    native.evolves = True
    for day, more, fits in [(1, {}, True), (2, {"new": "a"}, True), (1, {}, True), (2, {}, False)]:
        error = native.attempt({"type": "overwrite", "where": f"day = {day}"}, [{"day": day} | more])["error"]
        assert error is None if fits else "would turn it null" in error
    assert native.rows() == [(1, None), (2, "a")]


def test_a_column_that_is_empty_today_fits_its_type(native):
    for text in ("n,m\n1,2.5\n", "n,m\n2,\n"):
        Path("in.csv").write_text(text)
        succeed(
            pipeline(
                {"a": read("in.csv", **{"infer-schema": True}) | {"planner.type": "append", "output": native.output}}
            )
        )
    assert native.rows() == [(1, 2.5), (2, None)]


@pytest.mark.spark
def test_an_array_in_postgresql_widens(request):
    store = Store(request, "postgres spark")
    store.evolves = True
    store.execute("CREATE TABLE t (n integer[]); INSERT INTO t VALUES ('{1}')")
    store.apply("append", [{"n": [2**40]}])
    assert sorted(store.rows()) == [([1],), ([2**40],)]


def test_nothing_destructive_is_done(native):
    native.evolves = True
    native.apply("append", [{"n": 1, "s": "a"}])
    assert "'n' holds string, and the table's holds bigint" in native.attempt("append", [{"n": "x", "new": 1}])["error"]
    assert "the overwrite would turn it null" in native.attempt("overwrite", [{"n": 2, "new": 1}])["error"]
    assert native.records() == [{"n": 1, "s": "a"}]


@pytest.mark.soak
@pytest.mark.parametrize("name", ["delta native", "postgres native", "mysql native", "sqlite native"])
def test_the_difference_is_shown_beforehand(request, name):
    store = Store(request, name)
    store.apply("append", [{"n": 1}])
    for store.evolves, said in [
        (False, "set evolve: true in the output to add 'new' (string)"),
        (True, "a run will add 'new' (string)"),
    ]:
        save(pipeline({"load": store.step("append", [{"n": 2, "new": "a"}])}))
        before = files_here()
        checked = envelope("validate", "--deep", "pipeline.yaml")
        assert (said in checked.stderr, checked.returncode) == (True, 0 if store.evolves else 2), checked.stderr
        assert said in envelope("plan", "pipeline.yaml").stderr
        assert files_here() == before


def test_csv_files_are_merged_by_name(runtime):
    Path("in").mkdir()
    for name, text in {
        "1": "id,name\n1,a\n",
        "2": "Name;ID;price\nb;2;7\n",
        "3": "id,price\n3,2.25\n",
        "4": "",
    }.items():
        Path(f"in/{name}.csv").write_text(text)
    assert "set merge-by-name to true" in fail(pipeline({"a": read("in", "csv") | write()}), runtime=runtime)
    succeed(
        pipeline({"a": read("in", "csv", **{"merge-by-name": True, "infer-schema": True}) | write()}), runtime=runtime
    )
    assert (table().column_names, sorted(rows())) == (
        ["id", "name", "price"],
        [(1, "a", None), (2, "b", 7.0), (3, None, 2.25)],
    )
    step = read("in", "csv", schema=flat(price="double", id="int"), **{"merge-by-name": True})
    assert succeed(pipeline({"a": step | write()}), runtime=runtime)["warnings"] == [
        "in: the schema leaves out the column name"
    ]
    assert set(rows()) == {(None, 1), (7.0, 2), (2.25, 3)}


def test_a_json_key_that_the_schema_leaves_out_is_reported():
    Path("in.json").write_text('{"id": 1}\n{"id": 2, "tier": "gold"}\n')
    report = succeed(pipeline({"a": read("in.json", schema=flat(id="long")) | write()}))
    assert report["warnings"] == ["in.json: the schema leaves out the key tier"]
