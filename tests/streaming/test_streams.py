"""The graph in a stream: files, several streams, windows, steps that load once, checks, and the examples."""

import json
import os
from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from support.invalid import ONE, PRINT
from support.pipelines import (
    ROOT,
    check,
    events_of,
    fail,
    flat,
    loaded,
    metric,
    pipeline,
    read,
    rows,
    sql,
    succeed,
    target,
    write,
)
from support.planner_model import NEVER
from support.processes import eventually
from support.streams import NUMBERS, draining, endless, streaming

spark = pytest.mark.spark
APPEND = write(planner="append")


def files(folder="in"):
    Path(folder).mkdir(exist_ok=True)
    return read(folder, "csv", stream=True, schema=flat(n="long"))


def arrive(name, *values, folder="in"):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    Path("partial").write_text("".join(f"{value}\n" for value in ["n", *values]))
    Path("partial").rename(path)


def until(expected, folder="out"):
    eventually(lambda: sorted(rows(folder)) == expected)


@spark
def test_new_files_are_taken_once_and_checked_as_ever():
    document = draining({"a": files() | APPEND})
    succeed(document)
    arrive("a 1%.csv", 1, 2)
    succeed(document)
    arrive("later/b.csv", 3)
    os.utime("in/later/b.csv", (0, 0))
    succeed(document)
    assert sorted(rows()) == [(1,), (2,), (3,)]
    arrive("c.csv", 4, 5, "6,6")
    assert "c.csv, line 4: the row has 2 fields" in fail(document)


@pytest.mark.soak
@spark
def test_files_a_table_and_the_checkpoint_in_object_storage(s3):
    step = read(s3 / "in", "csv", stream=True, schema=flat(n="long")) | write(s3 / "out", planner="append")
    for number in (1, 2):
        s3.put(f"in/{number}.csv", f"n\n{number}\n".encode())
        succeed(draining({"a": step}, {"checkpoint.path": s3 / "progress"}))
    succeed(pipeline({"a": read(s3 / "out", "parquet") | write()}))
    assert sorted(rows()) == [(1,), (2,)]


@pytest.mark.soak
@spark
def test_an_empty_stream_beside_a_busy_one_changes_and_blocks_nothing(kafka):
    topic = kafka.topic(b"1")
    steps = {
        "messages": kafka.input(topic, NUMBERS),
        "files": files() | write("latest"),
        "both": sql("SELECT n FROM messages UNION ALL SELECT n FROM files", "messages", "files") | APPEND,
    }
    quality = {
        "metrics": [metric("m", "ROW_COUNT", "files")],
        "checks": [check("c", "GREATER_THAN", "m", 0, blocking=True)],
    }
    arrive("a.csv", 2)
    succeed(draining(steps, quality=quality))
    kafka.send(topic, [b"3"])
    # The order of the steps is no part of the checkpoint.
    succeed(draining(dict(reversed(steps.items())), quality=quality))
    assert (sorted(rows()), rows("latest")) == ([(1,), (2,), (3,)], [(2,)])
    assert "belongs to the streams messages (kafka), files" in fail(draining({"files": steps["files"]}), code=2)


@pytest.mark.soak
@spark
def test_a_window_holds_what_arrived_within_it_across_a_restart_and_then_lets_it_go(kafka, monkeypatch):
    topic = kafka.topic(b"1")

    def document(length):
        window = {"window": {"enabled": True, "milliseconds": length, "slide.milliseconds": 200}}
        return endless(
            {"a": kafka.input(topic, NUMBERS, **window), "sum": sql("SELECT sum(n) AS n FROM a", "a") | write()}
        )

    with streaming(monkeypatch, document(600_000)):
        until([(1,)])
    kafka.send(topic, [b"2"])
    with streaming(monkeypatch, document(600_000)):
        until([(3,)])
    with streaming(monkeypatch, document(1000)):
        eventually(lambda: not list(Path(".envelope").rglob("*.parquet")))
        kafka.send(topic, [b"4"])
        until([(4,)])
        eventually(lambda: not list(Path(".envelope").rglob("*.parquet")))
    # A longer window does not bring back what a shorter one let go.
    kafka.send(topic, [b"5"])
    succeed(draining(document(600_000)["spec"]["steps"]))
    assert rows() == [(5,)]


@pytest.mark.soak
@spark
def test_a_step_that_no_stream_feeds_loads_once_and_again_by_repetition(monkeypatch):
    Path("rate.csv").write_text("rate\n10\n")
    flag = {"type": "flagfile", "file": "ready", "poll-interval": "10ms", "min-repeat-interval": "0s"}
    steps = {
        "rate": read("rate.csv", schema=flat(rate="long"))
        | {"repetitions": {"when-told": flag}}
        | write("loads", planner="append"),
        "twice": sql("SELECT rate * 2 AS rate FROM rate", "rate"),
        "a": files(),
        "priced": sql("SELECT n * rate AS n FROM a, twice", "a", "twice") | APPEND,
    }
    with streaming(monkeypatch, endless(steps)):
        until([(10,)], "loads")
        Path("rate.csv").write_text("rate\n100\n")
        arrive("a.csv", 1)
        until([(20,)])
        Path("ready").touch()
        until([(10,), (100,)], "loads")
        arrive("b.csv", 2)
        until([(20,), (400,)])
    assert not Path("ready").exists()


@spark
def test_a_scheduled_repetition(monkeypatch):
    steps = {
        "a": files() | APPEND,
        "clock": ONE
        | {"repetitions.often": {"type": "scheduled", "every": "100ms"}}
        | write("loads", planner="append"),
    }
    with streaming(monkeypatch, endless(steps)):
        eventually(lambda: len(rows("loads")) >= 3)


@spark
def test_a_config_loader_changes_values_and_steps_between_batches(monkeypatch):
    def load(text):
        Path("next.conf").write_text(text)
        Path("next.conf").rename("live.conf")

    load("factor = 10")
    steps = {"a": files(), "b": sql("SELECT n * ${factor} AS n FROM a", "a") | APPEND}
    with streaming(monkeypatch, endless(steps, {"config-loader": {"type": "file", "path": "live.conf"}})):
        arrive("a.csv", 1)
        until([(10,)])
        load("factor = 100")
        arrive("b.csv", 2)
        until([(10,), (200,)])
        load('factor = 1\nsteps.b.deriver.query.literal = "SELECT -n AS n FROM a"')
        arrive("c.csv", 3)
        until([(-3,), (10,), (200,)])


@spark
def test_loops_and_decisions_run_in_each_batch():
    steps = {
        "a": files(),
        "big": sql("SELECT max(n) > 5 FROM a", "a"),
        "choice": {
            "type": "decision",
            "dependencies": ["big"],
            "method": "step_by_value",
            "step": "big",
            "if-true-steps": ["kept"],
        },
        "kept": sql("SELECT n FROM a", "choice") | write("big", planner="append"),
        "each": {"type": "loop", "mode": "parallel", "source": "list", "list": [10, 20], "parameter": "by"},
        "scaled": sql("SELECT n * ${by} AS n FROM a", "each", "a") | APPEND,
    }
    for value in (1, 7):
        arrive(f"{value}.csv", value)
        succeed(draining(steps))
    assert (sorted(rows()), rows("big")) == ([(10,), (20,), (70,), (140,)], [(7,)])


@spark
@pytest.mark.soak
def test_a_failure_in_one_batch_alerts_once_and_the_report_stays_small(kafka, mailpit, monkeypatch):
    monkeypatch.setenv("ENVELOPE_SMTP_URL", mailpit.url)
    topic = kafka.topic(*[b"1", b"50"] * 6, b"1")
    quality = {"metrics": [metric("most", "MAX_NUMBER", "a", "n")], "checks": [check("low", "LESS_THAN", "most", 10)]}
    document = endless({"a": kafka.input(topic, NUMBERS, **{"batch.max.records": 1}) | APPEND}, quality=quality)
    with streaming(
        monkeypatch, document, target(type="SYSTEM", checkList=["low"], mailingList=["a@example.com"])
    ) as recorder:
        eventually(lambda: recorder.snapshot().stream.batch == 12)
        [mail] = mailpit.messages()
    report = json.loads(Path("report.json").read_text())
    assert "the stream goes on" in mail.get_body(["plain"]).get_content()
    assert (report["metrics"], report["checks"]["low"]["status"], report["published"]) == (
        {"most": 1},
        "Failure",
        ["a"],
    )
    assert (len(events_of(report, "DATA_STEP_WRITTEN_TO_OUTPUT")), len(mailpit.messages())) == (1, 1)


@spark
def test_two_drivers_never_share_a_checkpoint(monkeypatch):
    with streaming(monkeypatch, endless({"a": files() | APPEND})):
        eventually(Path(".envelope/checkpoints/test/spark").exists)
        assert "another driver is using the checkpoint" in fail(draining({"a": files() | APPEND}))


def example(name, kafka, postgres, monkeypatch):
    for variable, value in {"DB_USER": "loader", "brokers": kafka.brokers, "database": postgres.url}.items():
        monkeypatch.setenv(variable, value)
    return streaming(monkeypatch, str(ROOT / "examples" / name / f"{name}.conf"))


@spark
def test_the_traffic_example(kafka, postgres, monkeypatch):
    topic = kafka.topic(b"north,1000,4", b"south,1000,9", b"broken,x,y", name="vehicle-counts")
    with example("traffic", kafka, postgres, monkeypatch):
        eventually(lambda: len(postgres("SELECT * FROM last_minute")) == 2)
        kafka.send(topic, [b"north,2000,7"])
        eventually(
            lambda: (
                postgres("SELECT * FROM last_minute ORDER BY 1")
                == [("north", 2, 5.5, 7, 2000), ("south", 1, 9, 9, 1000)]
            )
        )


@spark
@pytest.mark.soak
def test_the_fix_example(kafka, postgres, monkeypatch):
    def message(text):
        return text.replace("|", "\x01").encode()

    postgres("CREATE TABLE desks AS SELECT 'INK' AS symbol, 'supplies' AS desk")
    topic, big = kafka.topic(message("35=D|11=o1|55=INK|38=20000|60=100"), name="fix"), kafka.topic(name="big-orders")
    with example("fix", kafka, postgres, monkeypatch):
        eventually(lambda: postgres("SELECT * FROM progress"))
        kafka.send(
            topic,
            map(
                message,
                ["35=8|11=o1|14=900|60=300", "35=8|11=o1|14=400|60=200", "noise", "35=D|11=o2|55=PEN|38=5|60=150"],
            ),
        )
        eventually(lambda: len(postgres("SELECT * FROM progress")) == 4)
    assert postgres("SELECT * FROM orders ORDER BY 1") == [("o1", "INK", "supplies", 20000), ("o2", "PEN", None, 5)]
    assert postgres("SELECT * FROM progress WHERE id = 'o1' ORDER BY 2") == [
        ("o1", 100, "INK", 20000, 0, 100, 199, "N"),
        ("o1", 200, "INK", 20000, 400, 200, 299, "N"),
        ("o1", 300, "INK", 20000, 900, 300, NEVER, "Y"),
    ]
    assert [each.value() for each in kafka.messages(big)] == [b"o1,INK,20000"]


TOPIC = {"type": "kafka", "brokers": "kafka.example.com:9092", "topics": ["t"]}
STREAM = {"input": TOPIC} | PRINT


def sliding(slide):
    return {"input": TOPIC | {"window": {"enabled": True, "milliseconds": 9000, "slide.milliseconds": slide}}} | PRINT


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (draining({"a": ONE | PRINT}), "application.trigger: no input is a stream"),
        (pipeline({"a": STREAM}, schedule="@daily"), "set it to available-now"),
        (draining({"a": STREAM}, concurrencyPolicy="Allow"), "two runs cannot share"),
        (pipeline({"a": ONE, "b": STREAM | {"dependencies": ["a"]}}), "a stream depends on no step"),
        (
            pipeline({"a": STREAM | {"repetitions.r": {"type": "scheduled", "every": "1h"}}}),
            "in every micro-batch already",
        ),
        (pipeline({"a": sliding(1000), "b": sliding(3000)}), "the same slide"),
        (pipeline({"a": {"input": TOPIC | {"window.milliseconds": 5}} | PRINT}), "without 'window.enabled'"),
        (pipeline({"a": {"input": TOPIC | {"parameter.enable.auto.commit": True}} | PRINT}), "the engine does that"),
        (pipeline({"a": read("in", "csv", stream=True) | PRINT}), "'schema' is required with 'stream'"),
        (
            pipeline({"a": STREAM | write()}, application={"checkpoint.path": "out/progress"}),
            "would delete application.checkpoint",
        ),
    ],
)
def test_validation_refuses(document, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(document)
