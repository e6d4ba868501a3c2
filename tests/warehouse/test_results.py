"""`<step>_result` and `<step>_changes`."""

from pathlib import Path

import pytest
import yaml

from envelope_engine.engine.publishing.publisher import Publisher
from support.dying import run_until
from support.feed_model import CDC, feed
from support.invalid import ONE
from support.pipelines import (
    check,
    command,
    derive,
    fail,
    files_here,
    flat,
    metric,
    pipeline,
    read,
    rows,
    run,
    save,
    sql,
    succeed,
    write,
)
from support.planner_model import NEVER
from support.processes import envelope
from support.stores import DELETE, HISTORY, LATEST, UPSERT, Store, records
from support.streams import draining


def watching(store, planner, given, columns="key, value"):
    return {
        "load": store.step(planner, given),
        "result": sql(f"SELECT {columns} FROM load_result", "load_result") | write("result"),
        "changes": sql(f"SELECT _change, {columns} FROM load_changes", "load") | write("changes", planner="append"),
    }


@pytest.mark.spark_cases(0)
def test_a_fact_joins_its_updated_dimension(store):
    planner = HISTORY | CDC | {"field.surrogate.key": "id"}
    store.apply(planner, feed((1, 10, 1, "a", "I"), (2, 10, 1, "b", "I")))
    steps = watching(store, planner, feed((1, 20, 2, "c", "U"), (2, 10, 2, None, "D")), "key, time, `end`, id")
    report = succeed(pipeline(steps), runtime=store.runtime)
    assert sorted(rows("result")) == store.rows("key", "time", "end", "id")
    assert sorted(row[:4] for row in rows("changes")) == [
        ("delete", 2, 10, NEVER),
        ("insert", 1, 20, NEVER),
        ("update", 1, 10, 19),
    ]
    assert report["steps"]["load"]["changes"] == {"inserted": 1, "updated": 1, "deleted": 1}


@pytest.mark.parametrize(
    ("planner", "changes"),
    [
        ("append", [("insert", 2, "c"), ("insert", 3, "d")]),
        (UPSERT, [("insert", 3, "d"), ("update", 2, "c")]),
        (UPSERT | {"delete.missing": True}, [("delete", 1, "a"), ("insert", 3, "d"), ("update", 2, "c")]),
        (DELETE, [("delete", 2, "b")]),
        ("overwrite", [("delete", 1, "a"), ("delete", 2, "b"), ("insert", 2, "c"), ("insert", 3, "d")]),
        ({"type": "overwrite", "where": "key > 1"}, [("delete", 2, "b"), ("insert", 2, "c"), ("insert", 3, "d")]),
    ],
)
def test_each_planner_is_foreseen(native, planner, changes):
    succeed(
        pipeline(watching(native, "append", records((1, 1, "a"), (2, 1, "b"))) | {"changes": ONE}),
        runtime="native",
    )
    assert sorted(rows("result")) == [(1, "a"), (2, "b")]
    succeed(pipeline(watching(native, planner, records((2, 2, "c"), (3, 2, "d")))), runtime="native")
    assert (sorted(rows("result")), sorted(rows("changes"))) == (native.rows("key", "value"), changes)


def test_untouched_partitions_are_part_of_the_result(runtime):
    def writing(values):
        output = {"type": "delta", "path": "t", "partition.by": ["day"], "overwrite.partitions": "touched"}
        step = sql(f"SELECT * FROM VALUES {values} t(n, day)") | {"planner.type": "overwrite", "output": output}
        return pipeline({"a": step, "b": sql("SELECT n FROM a_result", "a_result") | write()})

    for values in ("(1, 1), (2, 2)", "(3, 2)"):
        succeed(writing(values), runtime=runtime)
    assert sorted(rows()) == [(1,), (3,)]


def test_a_check_stops_a_run_that_would_delete_a_third_of_the_table(native):
    native.apply(UPSERT, records(*((key, 1, "a") for key in range(9))))
    steps = {
        "load": native.step(UPSERT | {"delete.missing": True}, records(*((key, 1, "a") for key in range(6)))),
        "gone": sql("SELECT * FROM load_changes WHERE _change = 'delete'", "load_changes"),
    }
    quality = {
        "metrics": [metric("gone", "ROW_COUNT", "gone"), metric("left", "ROW_COUNT", "load_result")],
        "composedMetrics": [{"id": "share", "formula": "$gone / ($gone + $left)"}],
        "checks": [check("few", "LESS_THAN", "share", 0.1, blocking=True)],
    }
    done = command("run", save(pipeline(steps, quality=quality)), "--html", "page.html")
    assert (done.exit_code, len(native.rows())) == (3, 9)
    assert all("6 updated, 3 deleted (not published)" in text for text in (done.stdout, Path("page.html").read_text()))


def test_a_result_that_was_judged_is_not_planned_again(delta, monkeypatch):
    delta.apply(HISTORY, records((1, 10, "a")))
    other = save(pipeline({"load": delta.step(HISTORY, records((1, 20, "b")), "other.parquet")}), path="other.yaml")
    publish = Publisher.publish
    monkeypatch.setattr(Publisher, "publish", lambda *given: (envelope("run", other, check=True), publish(*given)))
    steps = watching(delta, HISTORY, records((1, 30, "c"))) | {"changes": ONE}
    assert "after later steps or checks had seen" in fail(pipeline(steps))
    assert (delta.rows("value"), Path("result").exists()) == ([("a",), ("b",)], False)


@pytest.mark.parametrize("planner", ["append", HISTORY | {"field.surrogate.key": "id"}], ids=["append", "history"])
@pytest.mark.parametrize("point", [1, 3])
def test_a_retry_sees_the_same_result_and_loses_no_change(delta, planner, point):
    columns = "key" if planner == "append" else "id"
    file = save(pipeline(watching(delta, planner, records((1, 1, "a")), columns)))
    assert run_until(point, ["engine.publishing.publisher:Publisher._apply"], "run", file, "--run-id", "one")
    succeed(file, run_id="one")
    [stored] = delta.rows(columns)
    assert (rows("result"), rows("changes")) == ([stored], [("insert", *stored)])


@pytest.mark.spark
def test_a_preview_plans_against_the_real_table_and_a_serial_key_is_not_made_up(request):
    store = Store(request, "postgres spark")
    store.execute("CREATE TABLE t (id serial, key bigint PRIMARY KEY, value text); INSERT INTO t VALUES (7, 1, 'a')")
    save(pipeline({"load": store.step(UPSERT, [{"key": 1, "value": "b"}])}))
    assert command("preview", "load_changes").stdout.split()[:9] == [
        "key",
        "value",
        "_change",
        "bigint",
        "string",
        "string",
        "1",
        "b",
        "update",
    ]
    assert (store.rows(), store.database.tables()) == ([(7, 1, "a")], ["t"])


def test_a_preview_of_a_table_that_does_not_exist_creates_nothing(native):
    save(pipeline({"load": native.step(HISTORY, records((1, 1, "a"), (1, 2, "a")))}))
    before = files_here()
    assert "1 row(s)" in command("preview", "load_result").stdout
    assert files_here() == before


def test_a_case_gives_the_stored_rows_and_opens_no_output(refusing_port):
    output = {"type": "jdbc", "url": f"jdbc:postgresql://127.0.0.1:{refusing_port}/db", "tablename": "t"}
    save(pipeline({"load": sql("SELECT 1 AS key, 'new' AS value") | {"planner": UPSERT, "output": output}}))
    case = {
        "given": {"load_stored": [{"key": 1, "value": "old"}, {"key": 2, "value": "kept"}]},
        "expect": {
            "load_result": [{"value": "new"}, {"value": "kept"}],
            "load_changes": [{"key": 1, "_change": "update"}],
        },
    }
    Path("tests").mkdir()
    Path("tests/case.yaml").write_text(yaml.safe_dump(case))
    done = command("test")
    assert done.exit_code == 0, done.output


def test_a_step_of_that_name_comes_first_and_a_second_writer_is_refused(delta):
    steps = watching(delta, "append", records((1, 1, "a")))
    assert run(pipeline(steps | {"load_result": sql("SELECT 5 AS key, 'own' AS value")}))["error"] is None
    assert rows("result") == [(5, "own")]
    assert "no other step or iteration may write" in fail(pipeline(steps | {"again": steps["load"]}), code=2)
    assert "'result' has no output that is a table" in fail(
        pipeline(steps | {"x": sql("SELECT 1", "result_result")}), code=2
    )


@pytest.mark.spark
@pytest.mark.soak
def test_in_a_stream_each_batch_has_its_result_and_its_changes():
    Path("in").mkdir()
    source = read(
        "in", "csv", stream=True, schema=flat(key="long", time="long", lsn="long", value="string", op="string")
    )
    steps = {
        "load": source
        | {"planner": LATEST | CDC, "output": {"type": "jdbc", "url": "jdbc:sqlite:a.db", "tablename": "t"}},
        "total": sql("SELECT count(*) AS n FROM load_result", "load_result") | write("total"),
        "audit": sql("SELECT _change, key FROM load_changes", "load_changes") | write("audit", planner="append"),
    }
    for number, lines in enumerate(["1,10,1,a,I\n2,10,1,b,I\n3,30,1,,D", "1,20,2,,D\n3,20,1,stale,U"]):
        Path(f"in/{number}.csv").write_text(f"key,time,lsn,value,op\n{lines}\n")
        succeed(draining(steps))
    assert (rows("total"), sorted(rows("audit"))) == ([(1,)], [("delete", 1), ("insert", 1), ("insert", 2)])


@pytest.mark.spark
def test_each_iteration_of_a_loop_has_its_own_result():
    output = {"type": "delta", "path": "table_${n}"}
    steps = {
        "each": {"type": "loop", "mode": "parallel", "source": "list", "list": [1, 2], "parameter": "n"},
        "load": sql("SELECT ${n} AS n", "each") | {"planner.type": "append", "output": output},
        "all": derive("passthrough", "load_result") | write(),
    }
    succeed(pipeline(steps))
    assert sorted(rows()) == [(1,), (2,)]
