"""Debezium's change events. The tests under `soak` have the real one make them, and the others imitate its form."""

import base64
import itertools
import json
import random
import threading
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from envelope_engine.transforms.translators.debezium import PLACEHOLDER
from support.debezium import EXAMPLE, capturing
from support.kafka import Kafka
from support.pipelines import fail, flat, pipeline, read, rows, sql, succeed, table, write
from support.postgres import Postgres
from support.processes import eventually
from support.stores import BITEMPORAL, HISTORY, delta_rows
from support.streams import Driver, draining

pytestmark = pytest.mark.spark
TOPIC, EPOCH = "shop.public.customers", datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def example():
    return yaml.safe_load((EXAMPLE / "pipeline.yaml").read_text())


def versions():
    """By key, the values of each version in order, and whether the last still holds."""
    found, ends = {}, {}
    for row in sorted(delta_rows("out/customers"), key=lambda row: row["valid_from"]):
        assert ends.get(row["id"], EPOCH) < row["valid_from"] <= row["valid_to"]
        found.setdefault(row["id"], []).append((row["city"], row["credit"], row["notes"]))
        ends[row["id"]] = row["valid_to"]
    return {key: (values, ends[key].year == 9999) for key, values in found.items()}


def event(op, seconds, lsn, key, city=None, cents=None, notes=None, scale=2):
    money = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": str(scale)}}
    kinds = {"id": {"type": "int64"}, "city": {"type": "string"}, "credit": money, "notes": {"type": "string"}}
    credit = cents and base64.b64encode(cents.to_bytes(cents.bit_length() // 8 + 1, "big", signed=True)).decode()
    row = {"id": key, "city": city, "credit": credit, "notes": notes}
    source = {"ts_us": (1000 + seconds) * 10**6, "lsn": lsn, "snapshot": "first" if op == "r" else "false"}
    schema = {"fields": [{"field": "after", "fields": [kind | {"field": name} for name, kind in kinds.items()]}]}
    return json.dumps(
        {"schema": schema, "payload": {"op": op, "source": source, "before" if op == "d" else "after": row}}
    )


def test_a_decimal_keeps_every_digit_and_other_messages_are_set_aside():
    rng = random.Random(1)
    numbers = [sign * each for sign in (1, -1) for each in (1, 128, 255, 2**63, 2**64, 2**64 + 1, 10**38 - 1)]
    numbers += [rng.randint(-(10**digits), 10**digits) for digits in range(1, 38)]
    good = [event("c", 0, 0, key, cents=each or 1, scale=7) for key, each in enumerate(numbers)]
    bad = [event("c", 0, 0, 0, cents=each, scale=7) for each in (10**38, -(10**38), 2**130)]
    bad += [event("c", 0, 0, 0, cents=1, scale=8), event("t", 0, 0, 0), json.dumps(json.loads(good[0])["payload"]), "{"]
    Path("events.txt").write_text("\n".join(good + bad))
    translator = {"type": "debezium", "schema": flat(id="long", credit="decimal(38,7)")}
    errored = {"sql": "SELECT * FROM a_errored"} | write("bad")
    succeed(pipeline({"a": read("events.txt", "text", translator=translator) | write(), "bad": errored}))
    assert table().sort_by("id")["credit"].to_pylist() == [Decimal(f"{each or 1}e-7") for each in numbers]
    causes = [*["does not fit the type decimal(38,7)"] * 4, "not a change of one row", *["schemas.enable"] * 2]
    assert all(words in dict(rows("bad"))[message] for message, words in zip(bad, causes, strict=True))


def test_a_placeholder_is_not_stored_unasked():
    Path("events.txt").write_text(event("u", 0, 0, 1, notes=PLACEHOLDER))
    translator = {"type": "debezium", "schema": flat(id="long", notes="string")}
    cause = fail(pipeline({"a": read("events.txt", "text", translator=translator) | write()}))
    assert "field 'notes': an update leaves out a large value" in cause


@pytest.mark.soak
def test_the_example_in_two_loads():
    def document(*events):
        Path("events.txt").write_text("\n".join(events))
        spec = example()["spec"]["steps"]
        spec["customers"] |= read("events.txt", "text", translator=spec["customers"]["input"]["translator"])
        return pipeline(spec)

    # A change that the snapshot lacks, and that is dated before it.
    first = [event("r", 2, 1, 1, "Lund", -1, "long"), event("u", 1, 2, 1, "Oslo", 10**20 - 1, PLACEHOLDER)]
    # One transaction, which goes on in the next load.
    first += [event("c", 3, 3, 2, "Bonn", 128, "old"), event("u", 3, 4, 2, "Bonn", 128, "new")]
    second = [event("u", 3, 5, 2, "Ulm", 128, PLACEHOLDER), event("d", 4, 6, 2)]
    second += [event("u", 5, 7, 1, None, 5, PLACEHOLDER), event("u", 6, 8, 1, "Rome", 5, None)]
    succeed(document(*first))
    succeed(document(*first[1:], *second))
    large, small = Decimal("999999999999999999.99"), Decimal("0.05")
    expected = {
        1: (
            [("Lund", Decimal("-0.01"), "long"), ("Oslo", large, "long"), (None, small, "long"), ("Rome", small, None)],
            True,
        ),
        2: ([("Ulm", Decimal("1.28"), "new")], False),
    }
    assert versions() == expected
    cause = fail(document(event("c", 7, 9, 2, "Ulm", 1, PLACEHOLDER)))
    assert "a record leaves 'notes' unchanged, and its key has no earlier value" in cause
    assert "unreadable" in fail(document(event("c", 7, 9, 3, "Ulm", 10**20)), code=3)
    assert versions() == expected


@pytest.mark.soak
@pytest.mark.parametrize("planner", [HISTORY, BITEMPORAL], ids=["history", "bitemporal"])
def test_an_unchanged_value_comes_from_records_that_the_table_does_not_show(planner, postgres):
    more = {"fields.sequence": ["lsn"], "delete.when": "value IS NULL", "unchanged.value": "?"}

    def load(*records):
        given = f"VALUES {', '.join(records)} t(key, time, lsn, value, large)"
        query = f"SELECT key, time, lsn, value, binary(large) large FROM {given}"
        return pipeline({"a": sql(query) | {"planner": planner | more, "output": postgres.options(tablename="t")}})

    # The second starts no version, and the last three are one transaction.
    brief = ["(2, 1, 3, 'a', 'x')", "(2, 1, 4, 'b', '?')", "(2, 1, 5, NULL, NULL)"]
    succeed(load("(1, 1, 1, 'a', 'old')", "(1, 2, 2, 'a', 'new')", *brief))
    succeed(load("(1, 3, 6, 'b', '?')", *brief[1:]))
    assert postgres("SELECT DISTINCT key, value, large FROM t ORDER BY value") == [(1, "a", b"old"), (1, "b", b"new")]
    assert "has no earlier value" in fail(load("(1, 3, 7, NULL, NULL)", "(1, 3, 8, 'c', '?')"))


@pytest.fixture
def shop():
    with Postgres(logical=True) as server:
        yield server.admin


@pytest.fixture
def broker(tmp_path):
    """Its own, for the example's topic."""
    with Kafka(tmp_path) as kafka:
        kafka.topic(name=TOPIC)
        yield kafka


def last_key(broker):
    return json.loads(broker.messages(TOPIC)[-1].key())["payload"]["id"]


def changes_in(broker):
    return [json.loads(message.value())["payload"] for message in broker.messages(TOPIC) if message.value()]


def large_text(rng):
    """It does not compress, so PostgreSQL stores it out of line."""
    return rng.randbytes(4000).hex()


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_the_example_survives_kills_with_an_exact_table(shop, broker):
    rng, live, expected = random.Random(7), {}, {}
    shop((EXAMPLE / "customers.sql").read_text())

    def change(connection, key):
        values = {
            "city": rng.choice(["Lund", "Köln", "", None]),
            "credit": Decimal(rng.randint(-(10**19), 10**19)).scaleb(-2),
        }
        if key not in live:
            live[key] = values | {"notes": large_text(rng)}
            connection.execute("INSERT INTO customers VALUES (%s, %s, %s, %s)", [key, *live[key].values()])
        elif rng.random() < 0.15:
            del live[key]
            connection.execute("DELETE FROM customers WHERE id = %s", [key])
        else:
            values |= {"notes": rng.choice([large_text(rng), "short", None])} if rng.random() < 0.2 else {}
            live[key] = live[key] | values
            settings = ", ".join(f"{name} = %s" for name in values)
            connection.execute(f"UPDATE customers SET {settings} WHERE id = %s", [*values.values(), key])

    def transact(batches_of_keys, pause=0.0):
        with shop.connect() as connection:
            for keys in batches_of_keys:
                with connection.transaction():
                    for key in keys:
                        change(connection, key)
                for key in set(keys) & live.keys():
                    expected.setdefault(key, []).append(tuple(live[key].values()))
                time.sleep(pause)

    def some(count):
        return [rng.choices(range(40), k=rng.randint(1, 8)) for _ in range(count)]

    def published():
        return Path("driver.log").read_text().count("DATA_STEP_WRITTEN_TO_OUTPUT")

    def has_sent(key):
        transact([[key]])
        return eventually(lambda: last_key(broker) == key)

    document, parameters = example(), [f"brokers={broker.brokers}"]
    document["spec"]["steps"]["customers"]["input"]["batch.max.records"] = 90
    transact([range(20)])
    with capturing(broker, shop):
        transact(some(30))
        # Until it has saved a position, it would start again with a snapshot.
        eventually(lambda: Path("connect.offsets").stat().st_size)
        transact(some(10))
        has_sent(100)
    with capturing(broker, shop):
        writer = threading.Thread(target=transact, args=(some(80), 0.5))
        writer.start()
        Path("driver.log").touch()
        for pause in (0, 0.05, 1, 3):
            goal = published() + 1
            with Driver(document, arguments=["-p", *parameters]):
                eventually(lambda goal=goal: published() >= goal, 200, pause=0.01)
                time.sleep(pause)
        writer.join()
        has_sent(101)
    assert len(delta_rows("out/customers")) < sum(map(len, expected.values()))
    succeed(document, parameters=[*parameters, "trigger=available-now"])

    assert versions() == {key: (values, key in live) for key, values in expected.items()}
    assert sorted(shop("SELECT * FROM customers")) == sorted((key, *row.values()) for key, row in live.items())
    changes = changes_in(broker)
    assert len(changes) < len(broker.messages(TOPIC)), "there was no tombstone"
    assert any(each["after"]["notes"] == PLACEHOLDER for each in changes if each["after"])
    lsns = [each["source"]["lsn"] for each in changes if each["op"] != "r"]
    assert len(set(lsns)) < len(lsns), "Debezium repeated nothing after its kill"


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_changes_that_race_with_the_snapshot_follow_it(shop, broker):
    shop((EXAMPLE / "customers.sql").read_text() + "INSERT INTO customers (id) SELECT generate_series(1, 5000)")
    is_streaming = threading.Event()

    def update():
        with shop.connect() as connection:
            for key in itertools.takewhile(lambda _: not is_streaming.wait(0.005), itertools.count(1)):
                connection.execute("UPDATE customers SET credit = 1 WHERE id = %s", [key])

    writer = threading.Thread(target=update)
    writer.start()
    try:
        with capturing(broker, shop):
            is_streaming.set()
            writer.join()
            shop("INSERT INTO customers (id) VALUES (0)")
            eventually(lambda: last_key(broker) == 0)
    finally:
        is_streaming.set()
    succeed(example(), parameters=[f"brokers={broker.brokers}", "trigger=available-now"])
    assert sorted((key, *values[-1]) for key, (values, _) in versions().items()) == sorted(
        shop("SELECT * FROM customers")
    )
    times = {op: [each["source"]["ts_us"] for each in changes_in(broker) if each["op"] == op] for op in "ru"}
    assert min(times["u"]) < max(times["r"]), "there was no race"


@pytest.mark.soak
@pytest.mark.timeout(600)
def test_the_types_of_postgresql_and_the_placeholder_of_each(shop, broker):
    noon = datetime(2026, 3, 1, 12, 0, 0, 123456, tzinfo=UTC)
    # The column's type, the field's, a value, and what it is read as.
    cases = [
        ("numeric(38, 6)", "decimal(38,6)", f"'-{'9' * 32}.999999'", Decimal(f"-{'9' * 32}.999999")),
        ("numeric(6, 2)", "decimal(9,3)", "0.05", Decimal("0.05")),
        ("numeric(6, 0)", "int", "-128", -128),
        ("numeric", "decimal(20,5)", "18446744.07370", Decimal("18446744.0737")),
        ("float8", "double", "1.2345678901234567e-300", 1.2345678901234567e-300),
        ("float8", "double", "'-Infinity'", float("-inf")),
        ("boolean", "boolean", "true", True),
        ("date", "date", "'1969-12-31'", date(1969, 12, 31)),
        ("timestamp", "timestamp", "'2026-03-01 12:00:00.123456'", noon),
        ("timestamp(3)", "timestamp", "'2026-03-01 12:00:00.123'", noon - 456 * MICROSECOND),
        ("timestamptz", "timestamp", "'2026-03-01 13:00:00.123456+01'", noon),
        ("text", "string", "''", ""),
        ("bytea", "binary", r"'\x00ff'", b"\0\xff"),
        ("jsonb", "string", """'{"a": 1.50}'""", '{"a": 1.50}'),
        ("int[]", "string", "'{1,NULL}'", "[1,null]"),
    ]
    series = "FROM generate_series(1, 3000) n"
    large = [
        ("bytea", "binary", f"(SELECT string_agg(sha256(n::text::bytea), '') {series})"),
        ("jsonb", "string", f"(SELECT jsonb_agg(md5(n::text)) {series})"),
        ("hstore", "string", f"(SELECT hstore(array_agg(md5(n::text))) {series})"),
        ("text[]", "string", f"(SELECT array_agg(md5(n::text)) {series})"),
        ("uuid[]", "string", f"(SELECT array_agg(gen_random_uuid()) {series})"),
        ("bigint[]", "string", f"(SELECT array_agg(hashtextextended(n::text, 0)) {series})"),
        ("jsonb[]", "string", f"(SELECT array_agg(to_jsonb(md5(n::text))) {series})"),
    ]
    columns = {f"c{n}": each for n, each in enumerate(cases + large)}
    declared = ", ".join(f"{name} {each[0]}" for name, each in columns.items())
    shop(f"CREATE EXTENSION hstore; CREATE TABLE customers (id int PRIMARY KEY, {declared}, reals float8[])")
    with capturing(broker, shop):
        shop(f"INSERT INTO customers VALUES (1, {', '.join(each[2] for each in columns.values())})")
        shop("UPDATE customers SET c6 = true")
        shop("INSERT INTO customers (id) VALUES (2); INSERT INTO customers (id, c3) VALUES (3, 1e-6), (4, 1e40)")
        shop("INSERT INTO customers (id, c8) VALUES (5, 'infinity')")
        eventually(lambda: len(broker.messages(TOPIC)) == 6)
    translator = {"type": "debezium", "schema": flat(**{name: each[1] for name, each in columns.items()})}
    translator["keep-placeholders"] = True
    bad = {"sql": "SELECT _error FROM a_errored"} | write("bad")
    succeed(draining({"a": broker.input(TOPIC, translator) | write(), "bad": bad}))
    reals = broker.input(TOPIC, translator | {"schema": flat(reals="string")}) | write("reals")
    assert "a value of array does not fit" in fail(draining({"a": reals}, name="reals"))

    inserted, updated, empty = (list(row.values()) for row in table().sort_by("_lsn").select(list(columns)).to_pylist())
    values = [each[3] for each in cases]
    assert (inserted[: len(cases)], empty) == (values, [None] * len(columns))
    assert min(map(len, inserted[len(cases) :])) > 10_000
    assert updated == [*values, PLACEHOLDER.encode(), *[PLACEHOLDER] * (len(large) - 1)]
    assert sorted(cause.partition(":")[0] for [cause] in rows("bad")) == ["field 'c3'", "field 'c3'", "field 'c8'"]
