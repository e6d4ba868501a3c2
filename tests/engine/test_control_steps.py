"""Loops, decisions, tasks, and a data step's own options."""

import sys
from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from support.invalid import ONE, PRINT
from support.pipelines import check, derive, fail, loaded, metric, pipeline, read, rows, run, sql, succeed, table, write

pytestmark = pytest.mark.spark
APPEND = write(planner="append")


def loop(*dependencies, mode="parallel", **options):
    source = "list" if "list" in options else "step" if "step" in options else "range"
    return {"type": "loop", "mode": mode, "source": source, "dependencies": list(dependencies), **options}


def decision(*dependencies, keep, **options):
    return {"type": "decision", "dependencies": list(dependencies), "if-true-steps": keep, **options}


def statuses(report):
    return {name: step["status"] for name, step in report["steps"].items()}


def test_a_range_loop_repeats_its_steps_and_later_steps_see_them_all():
    steps = {
        "base": sql("SELECT 10 AS n"),
        "each": loop("base", parameter="i", range={"start": 1, "end": "${last}"}),
        "first": sql("SELECT n * ${i} AS n FROM base", "each") | {"repartition.partitions": "${i}"},
        "second": sql("SELECT n + 1 AS n FROM first_${i}", "each", "first"),
        "third": derive("distinct", "each", "first", "second", step="second"),
        "all": derive("passthrough", "third") | write(),
    }
    report = succeed(pipeline(steps, parameters={"last": 3, "i": "not this"}))
    assert sorted(rows()) == [(11,), (21,), (31,)]
    assert {"first_1", "third_3"} < report["steps"].keys()
    assert report["progress"] == {"done": 12, "total": 12}


def test_a_serial_loop_sees_what_the_iteration_before_published():
    succeed(pipeline({"a": sql("SELECT '' AS s") | write()}))
    steps = {
        "each": loop(mode="serial", parameter="letter", list=["c", "a", "007"]),
        "old": read("out", "parquet") | {"dependencies": ["each"]},
        "new": sql("SELECT s || '${letter}' AS s FROM old_${letter}", "each", "old") | write(),
    }
    assert succeed(pipeline(steps))["published"] == ["new_c", "new_a", "new_007"]
    assert rows() == [("ca007",)]


def test_a_step_loop_takes_every_column_as_text():
    steps = {
        "people": sql("SELECT * FROM VALUES ('a-1', 'O\\'Brien $${x}', 1.5), ('b.2', NULL, 2) AS t(id, name, n)"),
        "each": loop("people", step="people", suffix="ID"),
        "greet": sql("SELECT '${name}' AS name, ${n} AS n", "each") | APPEND,
    }
    assert sorted(succeed(pipeline(steps))["published"]) == ["greet_a-1", "greet_b.2"]
    assert sorted((name, float(n)) for name, n in rows()) == [("O'Brien ${x}", 1.5), ("null", 2.0)]
    steps["greet"] = sql("SELECT '${nmae}' AS name", "each") | APPEND
    assert "${nmae} has no value; did you mean 'name'?" in fail(pipeline(steps), code=2)


@pytest.mark.parametrize("mode", ["serial", "parallel"])
@pytest.mark.parametrize("dependencies", [["inner"], ["outer", "inner"]])
def test_nested_loops(mode, dependencies):
    steps = {
        "outer": loop(mode=mode, parameter="i", range={"start": 1, "end": 3}),
        "inner": loop("outer", mode=mode, parameter="j", range={"start": "${i}", "end": 3}),
        "pair": sql("SELECT ${i}${j} AS n", *dependencies) | write("each", planner="append"),
        "all": derive("passthrough", "pair") | write(),
    }
    published = succeed(pipeline(steps))["published"]
    assert sorted(rows()) == sorted(rows("each")) == [(11,), (12,), (13,), (22,), (23,), (33,)]
    assert mode == "parallel" or published[:-1] == sorted(published[:-1])


def test_a_loop_over_nothing_still_runs_the_steps_after_it():
    steps = {
        "each": loop(parameter="i", list=[]),
        "body": ONE | {"dependencies": ["each"]},
        "after": sql("SELECT 1 AS n", "body") | write(),
    }
    assert statuses(succeed(pipeline(steps))) == {"each": "Succeeded", "after": "Succeeded"}


def test_a_decision_in_a_serial_loop_skips_only_its_own_iteration():
    steps = {
        "each": loop(mode="serial", parameter="i", list=[1, 2, 3]),
        "odd": sql("SELECT ${i} % 2 = 1", "each"),
        "choose": decision("each", "odd", keep=["keep"], method="step_by_value", step="odd"),
        "keep": sql("SELECT ${i} AS n", "each", "choose") | APPEND,
    }
    assert statuses(succeed(pipeline(steps)))["keep_2"] == "Skipped"
    assert sorted(rows()) == [(1,), (3,)]


@pytest.mark.parametrize(
    ("steps", "code", "message"),
    [
        ({"each": loop(parameter="i", range={"start": 1, "end": 10**12})}, 2, "more than the limit of 1,000"),
        ({"each": loop(parameter="i", range={"start": 2, "end": 1})}, 2, "is before 'range.start'"),
        ({"each": loop(list=[1])}, 2, "'parameter' is required with source list"),
        (
            {
                "top": loop(parameter="j", range={"start": 1, "end": 1000}),
                "each": loop("top", parameter="i", range={"start": 1, "end": 1000}),
            },
            2,
            "more than the limit of 10,000",
        ),
        (
            {"ids": sql("SELECT id FROM range(1001)"), "each": loop("ids", step="ids")},
            1,
            "more rows than a loop's limit",
        ),
        ({"each": loop(parameter="i", list=["a", "A"])}, 1, "2 iterations have the suffix 'a'"),
        ({"each": loop(parameter="i", list=[1]), "body_1": ONE}, 1, "a second step named 'body_1'"),
        ({"each": loop(parameter="i", list=[1, 2])}, 2, "would delete the output of 'body_"),
    ],
)
def test_loops_that_cannot_work_are_refused(steps, code, message):
    assert message in fail(pipeline(steps | {"body": sql("SELECT 1 AS n", "each") | write()}), code=code)
    assert not Path("out").exists()


@pytest.mark.parametrize("result", [True, False])
@pytest.mark.parametrize(
    ("source", "method"),
    [
        ("SELECT 1", {"method": "literal", "result": "${r}"}),
        ("SELECT ${r}", {"method": "step_by_value", "step": "source"}),
        (
            "SELECT 'it\\'s', ${r} UNION ALL SELECT 'other', NOT ${r}",
            {"method": "step_by_key", "step": "source", "key": "it's"},
        ),
    ],
)
def test_a_decision_keeps_one_branch_and_skips_all_that_follows_the_other(source, method, result):
    steps = {
        "source": sql(source),
        "choose": decision("source", keep=["yes"], **method),
        "yes": sql("SELECT true AS r", "choose"),
        "no": sql("SELECT false AS r", "choose"),
        "after_yes": derive("passthrough", "yes") | APPEND,
        "after_no": derive("passthrough", "no") | APPEND,
        "after_both": derive("passthrough", "after_yes", "after_no") | APPEND,
    }
    report = succeed(pipeline(steps, parameters={"r": result}))
    assert rows() == [(result,)]
    assert list(statuses(report).values()).count("Skipped") == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("SELECT 1", "must have one boolean column"),
        ("SELECT true FROM range(2)", "more than one row"),
        ("SELECT 1 = NULL", "is null"),
    ],
)
def test_an_unclear_decision_fails(source, message):
    choose = decision("source", keep=["a"], method="step_by_value", step="source")
    assert message in fail(pipeline({"source": sql(source), "choose": choose, "a": sql("SELECT 1", "choose") | PRINT}))


def test_a_decision_must_name_its_direct_dependents():
    with pytest.raises(ConfigError, match="'a' must have 'choose' in its 'dependencies'"):
        loaded(pipeline({"choose": decision(keep=["a"], method="literal", result=True), "a": ONE | PRINT}))


def test_a_check_on_a_skipped_step_fails():
    steps = {"choose": decision(keep=[], method="literal", result=True), "a": sql("SELECT 1", "choose")}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "m", 0)]}
    assert (
        succeed(pipeline(steps, quality=quality))["checks"]["c"]["message"]
        == "m has no value: the step 'a' did not run"
    )


def test_the_exception_task_runs_after_the_outputs_before_it_and_stops_the_rest():
    stop = {"type": "task", "class": "exception", "message": "Too few rows", "dependencies": ["before"]}
    report = run(pipeline({"before": ONE | write(), "stop": stop, "other": ONE | write("other")}))
    assert (report["error"], report["published"]) == ("step 'stop': Too few rows", ["before"])
    assert (rows(), Path("other").exists()) == ([(1,)], False)


@pytest.mark.parametrize(
    "cache", [{}, {"cache.enabled": False}, {"cache": {"enabled": True, "storage.level": "DISK_ONLY"}}]
)
@pytest.mark.parametrize(
    "value", ["uuid()", "rand()", "current_timestamp()", "reflect('java.lang.System', 'nanoTime')"]
)
def test_every_reader_of_a_step_gets_the_same_rows(value, cache):
    steps = {
        "shared": sql(f"SELECT id, {value} AS v FROM range(20)") | cache | write("own"),
        "reversed": sql(
            "SELECT id, v FROM (SELECT * FROM shared WHERE id >= 10 UNION ALL SELECT * FROM shared WHERE id < 10)",
            "shared",
        )
        | write(),
    }
    succeed(pipeline(steps))
    assert table().sort_by("id") == table("own").sort_by("id")


def test_a_costly_shared_step_is_computed_once(monkeypatch):
    Path("counting.py").write_text(
        "from envelope_engine.plugin import Udf\n"
        "class Count(Udf):\n"
        "    def function(self):\n"
        f"        return lambda value: str(open({str(Path('calls').resolve())!r}, 'a').write('x'))\n"
    )
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "counting", raising=False)
    steps = {"shared": sql("SELECT noted(id) AS k, count(*) AS n FROM range(5) GROUP BY 1")}
    steps |= {name: sql("SELECT * FROM shared", "shared") | write(name) for name in "ab"}
    succeed(
        pipeline(
            steps,
            udfs=[{"name": "noted", "class": "counting.Count"}],
            quality={"metrics": [metric("m", "ROW_COUNT", "shared")]},
        )
    )
    assert (Path("calls").read_text(), rows("a")) == ("xxxxx", [("1", 5)])


@pytest.mark.soak
def test_a_long_chain_runs():
    steps = {"s0": sql("SELECT id AS n FROM range(1)")} | {
        f"s{i + 1}": sql(f"SELECT n + 1 AS n FROM s{i}", f"s{i}") for i in range(150)
    }
    succeed(
        pipeline(steps | {"last": derive("passthrough", "s150") | write()}, application={"pipeline.threads": 1}),
        runtime="spark",
    )
    assert rows() == [(150,)]


def test_a_late_failure_names_the_step_whose_query_caused_it():
    steps = {"a": sql("SELECT 1 / id AS q FROM range(2)"), "b": sql("SELECT q FROM a", "a") | write()}
    assert fail(pipeline(steps)).startswith("step 'a': [DIVIDE_BY_ZERO]")


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({"repartition.partitions": 3}, 3),
        ({"repartition": {"partitions": 7, "columns": ["k"]}}, 1),
        ({"coalesce.partitions": 1}, 1),
    ],
)
def test_partition_options(options, files):
    succeed(pipeline({"a": sql("SELECT id, 1 AS k FROM range(0, 30, 1, 4)") | options | write(file_format="json")}))
    assert sum(path.stat().st_size > 0 for path in Path("out").glob("part-*")) == files


def test_the_small_hint_broadcasts_and_the_schema_prints(capsys):
    steps = {
        "small": sql("SELECT id FROM range(5)") | {"hint.small": True, "print.schema.enabled": True},
        "plan": sql("EXPLAIN SELECT * FROM range(5) JOIN small USING (id)", "small") | PRINT,
    }
    succeed(pipeline(steps, application={"spark.conf.spark.sql.autoBroadcastJoinThreshold": -1}))
    printed = capsys.readouterr().out
    assert "BroadcastHashJoin" in printed
    assert "|-- id: long" in printed
