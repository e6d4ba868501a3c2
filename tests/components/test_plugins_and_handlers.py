import os
import shutil
from pathlib import Path

import pytest

from support.invalid import ONE, PRINT
from support.pipelines import ROOT, derive, fail, pipeline, read, rows, run, save, sql, succeed, table, text_of, write
from support.processes import envelope
from support.stores import Store

OURS = "support.sample_plugins."
TIMES = [{"name": "times", "class": OURS + "Times", "factor": 10}]


@pytest.mark.spark
def test_every_kind_of_component_can_be_a_plugin():
    rules = {"small": {"type": OURS + "Small"}, "typed": {"type": "checkschema", "schema": {"type": OURS + "OnlyN"}}}
    steps = {
        "numbers": {"input": {"type": OURS + "Numbers", "how": {"many": 3}}},
        "doubled": derive("translate", "numbers", field="text", translator={"type": "support.sample_plugins:Doubled"}),
        "judged": derive("dq", "doubled", scope="dataset", rules=rules) | write("judged"),
        "scaled": sql("SELECT times(n) AS n FROM doubled", "doubled") | write(planner={"type": OURS + "Twice"}),
        "noted": derive("passthrough", "scaled") | {"planner.type": "append", "output.type": OURS + "Note"},
        "copy": {"type": "task", "class": OURS + "Copy", "to": "copy.txt", "dependencies": ["noted"]},
    }
    report = succeed(pipeline(steps, udfs=TIMES, application={"event-handlers": [{"type": OURS + "Finishes"}]}))
    assert (sorted(rows()), dict(rows("judged"))) == ([(20,), (20,), (40,), (40,)], {"small": False, "typed": True})
    assert (Path("copy.txt").read_text(), Path("heard.txt").read_text()) == ("2", "PIPELINE_FINISHED")
    assert report["steps"]["doubled"]["erroredRows"] == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"input": {"type": OURS + "Numbers", "how.many": 0}}, "steps.a.input.how.many: input should be greater than"),
        ({"input": {"type": OURS + "Numbers", "how.many": 1, "hue": 1}}, "steps.a.input.hue: unknown key"),
        (derive(OURS + "Crashing", extra=1), "steps.a.deriver.extra: unknown key"),
        (derive(OURS + "Numbers"), "must be a class that extends envelope_engine.plugin.Deriver"),
        (derive(OURS + "Unfinished"), "does not implement derive"),
        (derive("nowhere.Thing"), "cannot be imported: ModuleNotFoundError"),
    ],
)
def test_plugins_are_validated(step, message):
    assert message in fail(pipeline({"a": step | PRINT}), code=2)


@pytest.mark.spark
def test_a_crash_in_a_plugin_names_its_step():
    assert fail(pipeline({"a": derive(OURS + "Crashing") | PRINT})) == "step 'a': KeyError: 'missing'"
    error = fail(pipeline({"a": sql("SELECT times(7) AS n") | write()}, udfs=TIMES))
    assert error.startswith("step 'a': a Python function failed: ZeroDivisionError")


@pytest.mark.spark
@pytest.mark.parametrize(("kind", "seen"), [("Lines", "old"), ("UnchangingLines", "new")])
def test_a_plugins_rows_are_read_once_unless_it_says_that_they_cannot_change(kind, seen):
    Path("lines.txt").write_text("old")
    steps = {
        "a": {"input.type": OURS + kind},
        "meanwhile": {"type": "task", "class": OURS + "Rewrite", "dependencies": ["a"]},
        "b": sql("SELECT * FROM a", "a", "meanwhile") | write(),
    }
    succeed(pipeline(steps))
    assert rows() == [(seen,)]


@pytest.mark.spark
@pytest.mark.soak
def test_the_example_plugin():
    shutil.copytree(ROOT / "examples", "examples")
    done = envelope("run", "masking.conf", "keep=12", cwd="examples/plugin")
    assert "******@example.com" in done.stdout, done.stderr


def test_an_entry_point_gives_a_plugin_a_short_name():
    metadata = Path("site/sample-1.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: sample\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[envelope.inputs]\nnumbers = support.sample_plugins:Numbers\n")
    environment = os.environ | {"PYTHONPATH": f"site:{ROOT / 'tests'}"}
    for name, expected in (("numbers", "how.many: this key is required"), ("numbres", "did you mean 'numbers'?")):
        assert (
            expected
            in envelope("validate", save(pipeline({"a": {"input.type": name} | PRINT})), env=environment).stderr
        )


@pytest.mark.spark
def test_a_failing_handler_neither_fails_a_run_nor_hides_its_error():
    application = {"event-handlers": [{"type": OURS + "Broken"}, {"type": OURS + "Finishes"}]}
    report = succeed(pipeline({"a": ONE | write()}, application=application))
    assert report["warnings"] == [f"the event handler '{OURS}Broken' failed: the pager is down"]
    assert Path("heard.txt").exists()
    assert "no file at absent.csv" in fail(pipeline({"a": read("absent.csv") | write()}, application=application))


@pytest.mark.spark
def test_the_output_handler_writes_the_six_fields_for_failed_runs_too():
    application = {"event-handlers": [{"type": "output", "output": write("events")["output"]}]}
    for step in (read("absent.csv"), ONE):
        run(pipeline({"a": step | write()}, application=application), run_id="r1")
    events = table("events").sort_by("timestamp_utc")
    assert events.column_names == [
        "event_id",
        "timestamp_utc",
        "event_type",
        "message",
        "pipeline_id",
        "application_id",
    ]
    start = ["pipeline.started", "steps.extracted", "execution.mode.determined"]
    types = [*start, "pipeline.exception.occurred", *start, "data.step.written.to.output", "pipeline.finished"]
    assert events["event_type"].to_pylist() == [f"envelope.{name}" for name in types]
    assert (len(set(events["event_id"].to_pylist())), set(events["pipeline_id"].to_pylist())) == (9, {"r1"})


def test_the_log_output(runtime, caplog):
    Path("in.csv").write_text('s,d,t\n"two\nlines",1e7,2020-01-02 03:04:05.120\nb,,\n')
    logged = {"planner.type": "append", "output": {"type": "log", "delimiter": "|", "level": "warn"}}
    steps = {"a": read("in.csv", **{"infer-schema": True}), "b": sql("SELECT * FROM a ORDER BY s", "a") | logged}
    succeed(pipeline(steps), runtime=runtime)
    warned = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert warned == ["b||", "two\\nlines|1.0E7|2020-01-02 03:04:05.12"]


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_the_output_handler_appends_to_a_table_natively(request, kind):
    store = Store(request, f"{kind} native")
    application = {"event-handlers": [{"type": "output", "output": store.output}]}
    report = succeed(pipeline({"a": ONE | write()}, application=application), runtime="native")
    assert (len(store.rows()), report["warnings"]) == (len(report["events"]), [])


@pytest.mark.spark
def test_spark_writes_the_events_that_a_native_run_cannot():
    output = write("events", "csv", quote="~")["output"]
    report = succeed(
        pipeline({"a": ONE | write()}, application={"event-handlers": [{"type": "output", "output": output}]})
    )
    assert (report["runtime"], report["warnings"]) == ("native", [])
    assert len(text_of("events").splitlines()) == len(report["events"])
