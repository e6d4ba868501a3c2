"""Exactly once, whenever the driver dies."""

import random
import threading
import time
from pathlib import Path

import pytest

from support.pipelines import flat, rows, sql, succeed, write
from support.planner_model import NEVER
from support.processes import eventually
from support.soak import short_and_long
from support.stores import HISTORY, delta_rows, iceberg_table
from support.streams import NUMBERS, Driver, draining, endless

pytestmark = pytest.mark.spark
KEYS = 5000


def written():
    log = Path("driver.log")
    return log.read_text().count("DATA_STEP_WRITTEN_TO_OUTPUT") if log.exists() else 0


@pytest.mark.timeout(900)
@short_and_long(("messages", "kills"), (12_000, 1), (100_000, 6))
def test_kills_at_random_points_leave_exactly_the_expected_tables(kafka, postgres, messages, kills):
    rng, topic, copies = random.Random(7), kafka.topic(partitions=3), kafka.topic()
    translator = {"type": "delimited", "delimiter": ",", "schema": flat(key="long", time="long", value="string")}

    def to(output, planner="append"):
        return sql("SELECT * FROM a", "a") | {
            "planner": planner if isinstance(planner, dict) else {"type": planner},
            "output": output,
        }

    steps = {
        "a": kafka.input(topic, translator, **{"group.id": topic, "batch.max.records": 9000}),
        "log": to(postgres.options(tablename="log")),
        "history": to(postgres.options(tablename="history"), HISTORY),
        "delta": to({"type": "delta", "path": "delta"}),
        "iceberg": to({"type": "iceberg", "path": "iceberg"}),
        "files": sql("SELECT * FROM a", "a") | write(planner="append"),
        "copies": sql("SELECT time FROM a", "a") | kafka.output(copies, {"type": "delimited", "field.delimiter": ","}),
    }

    def produce():
        for start in range(0, messages, 1000):
            kafka.send(topic, (f"{n % KEYS},{n},v{n}".encode() for n in range(start, start + 1000)))
            time.sleep(0.5)

    producer = threading.Thread(target=produce)
    producer.start()
    for _ in range(kills):
        # After some of a batch's six publishes, and a little into whatever follows.
        goal = written() + rng.randint(1, 8)
        with Driver(endless(steps)):
            eventually(lambda goal=goal: written() >= goal, 150)
            time.sleep(rng.choice([0, 0.05, 1.5]) * rng.random())
    producer.join()
    assert len(rows()) < messages
    succeed(draining(steps))

    expected = sorted((n % KEYS, n, f"v{n}") for n in range(messages))
    tables = (delta_rows("delta"), iceberg_table("iceberg").scan().to_arrow().to_pylist())
    for found in (postgres("SELECT * FROM log"), rows(), *([tuple(row.values()) for row in each] for each in tables)):
        assert sorted(found) == expected
    spans = [
        (*row, row[1], *((NEVER, "Y") if row[1] + KEYS >= messages else (row[1] + KEYS - 1, "N"))) for row in expected
    ]
    assert sorted(postgres("SELECT * FROM history")) == spans
    assert {int(message.value()) for message in kafka.messages(copies)} == set(range(messages))
    assert postgres.tables() == ["envelope_publishes", "history", "log"]


@pytest.mark.soak
def test_a_signal_lets_the_current_batch_finish(kafka):
    topic = kafka.topic(*[b"1"] * 500)
    steps = {name: sql("SELECT * FROM a", "a") | write(name, planner="append") for name in ("one", "two")}
    steps["a"] = kafka.input(topic, NUMBERS, **{"group.id": topic, "batch.max.records": 1})
    with Driver(endless(steps)) as driver:
        eventually(lambda: written() >= 3, 120)
        report = driver.stop()
    assert (report["status"], len(rows("one")), len(rows("two")), kafka.offset(topic, topic)) == (
        "Succeeded",
        *[report["stream"]["rows"]] * 3,
    )
