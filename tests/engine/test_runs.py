"""Steps, events, the report and the choice of runtime."""

import os
import threading
from pathlib import Path

import pytest

from support.invalid import ONE, PRINT
from support.pipelines import events_of, fail, pipeline, read, rows, run, sql, succeed, write


def test_steps_are_tables_for_later_steps(runtime):
    Path("in.csv").write_text("id,n\n1,10\n2,20\n")
    steps = {
        "joined": sql("SELECT l.id, r.big FROM `my-input` l JOIN Big r ON l.id = r.id", "big") | write(),
        "big": sql("SELECT id, n AS big FROM `my-input` WHERE n > ${least}", "my-input"),
        "my-input": read("in.csv"),
    }
    report = succeed(pipeline(steps, parameters={"least": 0}), runtime=runtime, parameters=["least=15"])
    assert (report["runtime"], rows()) == (runtime, [("2", "20")])
    assert (report["published"], report["steps"]["joined"]["rows"]) == (["joined"], 1)
    assert report["progress"] == {"done": 3, "total": 3}


def test_a_query_file_takes_parameters(runtime):
    Path("q.sql").write_bytes("\ufeffSELECT '${who}' AS who,\r\n ${n} AS n;\r\n".encode())
    deriver = {"type": "sql", "query.file": "q.sql", "parameter": {"who": "Zoë", "n": 2}}
    succeed(pipeline({"a": {"deriver": deriver} | write()}), runtime=runtime)
    assert rows() == [("Zoë", 2)]
    del deriver["parameter"]["n"]
    assert "q.sql uses ${n}, which has no value" in fail(
        pipeline({"a": {"deriver": deriver} | write()}), runtime=runtime
    )


def test_independent_steps_run_side_by_side():
    def feed():
        # Opening a pipe waits for its reader, so this goes on only if both steps are under way.
        with Path("a.sql").open("w") as first, Path("b.sql").open("w") as second:
            first.write("SELECT 1 AS n")
            second.write("SELECT 2 AS n")

    for name in "ab":
        os.mkfifo(f"{name}.sql")
    threading.Thread(target=feed, daemon=True).start()
    succeed(pipeline({name: {"deriver": {"type": "sql", "query.file": f"{name}.sql"}} | write(name) for name in "ab"}))
    assert rows("a") + rows("b") == [(1,), (2,)]


def test_events_carry_their_documented_metadata(runtime, caplog):
    caplog.set_level("INFO", "envelope")
    handlers = {"event-handlers": [{"type": "log", "log-all-events": True}]}
    steps = {"a": sql("SELECT ${n} AS n") | write()}
    report = succeed(pipeline(steps, application=handlers, parameters={"n": 1}), runtime=runtime)
    metadata = {event["type"]: event["metadata"] for event in report["events"]}
    for timed in ("STEPS_EXTRACTED", "DATA_STEP_DATA_GENERATED", "DATA_STEP_WRITTEN_TO_OUTPUT"):
        assert metadata[timed].pop(f"{timed}_TIME_TAKEN_NS") > 0
    assert metadata["STEPS_EXTRACTED"].pop("STEPS_EXTRACTED_CONFIG")["steps"] == steps
    assert list(metadata.items()) == [
        ("PIPELINE_STARTED", {}),
        ("STEPS_EXTRACTED", {"STEPS_EXTRACTED_STEPS": ["a"]}),
        ("EXECUTION_MODE_DETERMINED", {"EXECUTION_MODE_DETERMINED_MODE": "BATCH"}),
        (
            "DATA_STEP_DATA_GENERATED",
            {"DATA_STEP_DATA_GENERATED_STEP_NAME": "a", "DATA_STEP_DATA_GENERATED_ROW_COUNT": 1},
        ),
        ("DATA_STEP_WRITTEN_TO_OUTPUT", {"DATA_STEP_WRITTEN_TO_OUTPUT_STEP_NAME": "a"}),
        ("PIPELINE_FINISHED", {}),
    ]
    assert [each.message.split()[0] for each in caplog.records if each.name == "envelope"] == list(metadata)


def test_rows_are_not_counted_unless_a_handler_asks():
    report = succeed(pipeline({"a": ONE, "b": sql("SELECT n FROM a", "a") | write()}))
    assert (events_of(report, "DATA_STEP_DATA_GENERATED"), report["steps"]["a"]["rows"]) == ([], None)


def test_a_failure_is_reported_with_its_step():
    report = run(pipeline({"a": read("absent.csv"), "b": sql("SELECT * FROM a", "a") | write()}))
    assert (report["status"], report["exitCode"], report["failedStep"]) == ("Failed", 1, "a")
    assert {name: step["status"] for name, step in report["steps"].items()} == {"a": "Failed", "b": "Skipped"}
    assert report["events"][-1]["metadata"] == {"PIPELINE_EXCEPTION_OCCURRED_EXCEPTION": report["error"]}
    assert events_of(report, "PIPELINE_FINISHED") == []


@pytest.mark.spark
@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nn FROM a", "`nn` cannot be resolved. Did you mean one of the following? [`n`]"),
        ("SELECT * FROM nowhere", "The table or view `nowhere` cannot be found"),
        ("SELEC 1", "Syntax error at or near 'SELEC'"),
        ("SELECT 2147483647 + n AS big FROM a", "set application.spark.conf.spark.sql.ansi.enabled = false"),
    ],
)
def test_sparks_errors_come_without_stack_traces_or_plans(query, message):
    error = fail(pipeline({"a": ONE, "b": sql(query, "a") | write()}))
    assert error.startswith("step 'b': [")
    assert message in error
    assert not any(noise in error for noise in ("org.apache", "Project [", "\n", "py4j"))


@pytest.mark.spark
def test_spark_settings_apply_and_send_the_pipeline_to_spark():
    application = {"spark.conf": {"spark.sql.ansi.enabled": False}}
    report = succeed(pipeline({"a": sql("SELECT CAST('x' AS INT) AS n") | write()}, application=application))
    assert (report["runtime"], rows()) == ("spark", [(None,)])
    assert "spark.sql.ansi.enabled" in report["runtimeReason"]


@pytest.mark.spark
def test_auto_leaves_unproven_sql_to_spark_and_says_everything_once(capsys):
    steps = {"a": ONE | PRINT | write("a"), "b": sql("SELECT SOUNDEX('ab') AS q FROM a", "a") | write()}
    report = succeed(pipeline(steps, application={"event-handlers": [{"type": "log", "log-all-events": True}]}))
    assert (report["runtime"], str(rows()[0][0])) == ("spark", "A100")
    assert report["runtimeReason"] == "not on the native runtime's allow-list: step 'b': the SQL SOUNDEX('ab')"
    assert capsys.readouterr().out.count("Rows of step 'a'") == 1
    assert (
        len(events_of(report, "DATA_STEP_DATA_GENERATED")) == len(events_of(report, "DATA_STEP_WRITTEN_TO_OUTPUT")) == 2
    )


@pytest.mark.spark
def test_spark_takes_over_when_the_native_runtime_fails():
    Path("in.csv").write_text("a,b\n1.5d,x\n")
    report = succeed(pipeline({"a": read("in.csv"), "b": sql("SELECT CAST(a AS DOUBLE) AS a FROM a", "a") | write()}))
    assert (report["runtime"], rows()) == ("spark", [(1.5,)])
    assert report["runtimeReason"].startswith("the native runtime failed")
    assert report["fallbackSeconds"] > 0


def test_executors_and_settings_that_change_no_result_need_no_spark_on_a_laptop():
    application = {"executor.instances": 2, "spark.conf.spark.sql.shuffle.partitions": 4}
    assert succeed(pipeline({"a": ONE | write()}, application=application))["runtime"] == "native"


@pytest.mark.parametrize(
    ("spec", "obstacle"),
    [
        ({"steps": {"a": sql("SELECT rand() AS id") | write()}}, "step 'a': the SQL RAND()"),
        ({"steps": {"a": ONE | write(file_format="csv", **{"escape-quotes": False})}}, "a.output.escape-quotes is set"),
        ({"steps": {"a": ONE | write()}, "application": {"spark.conf.spark.sql.ansi.enabled": False}}, "ansi.enabled"),
    ],
)
def test_asking_for_native_off_the_list_is_a_configuration_error(spec, obstacle):
    assert obstacle in fail(pipeline(**spec), runtime="native", code=2)
    assert not Path("out").exists()


def test_printing(runtime, capsys):
    Path("in.csv").write_text("s,d\nc,1\nb\x1b,\na,12345678.5\n")
    query = sql("SELECT s, CAST(d AS DOUBLE) AS d FROM a ORDER BY s", "a")
    succeed(pipeline({"a": read("in.csv"), "b": query | PRINT | {"print.data.limit": 2}}), runtime=runtime)
    expected = "Rows of step 'b':\ns      d\n-----  ------------\na      1.23456785E7\nb\\x1b  NULL\n\n"
    assert capsys.readouterr().out.startswith(expected)
