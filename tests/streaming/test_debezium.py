"""Debezium's change events. The tests under `soak` have the real one make them, and the others imitate its form."""

import base64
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
from support.pipelines import fail, flat, pipeline, read, rows, succeed, table, write
from support.postgres import Postgres
from support.processes import eventually
from support.stores import delta_rows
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


def event(op, seconds, lsn, key, city=None, cents=None, notes=None):
    money = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    kinds = {"id": {"type": "int64"}, "city": {"type": "string"}, "credit": money, "notes": {"type": "string"}}
    credit = cents and base64.b64encode(cents.to_bytes(cents.bit_length() // 8 + 1, "big", signed=True)).decode()
    row = {"id": key, "city": city, "credit": credit, "notes": notes}
    source = {"ts_us": (1000 + seconds) * 10**6, "lsn": lsn, "snapshot": "first" if op == "r" else "false"}
    schema = {"fields": [{"field": "after", "fields": [kind | {"field": name} for name, kind in kinds.items()]}]}
    return json.dumps(
        {"schema": schema, "payload": {"op": op, "source": source, "before" if op == "d" else "after": row}}
    )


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
        return eventually(lambda: json.loads(broker.messages(TOPIC)[-1].key())["payload"]["id"] == key)

    document, parameters = example(), [f"brokers={broker.brokers}"]
    document["spec"]["steps"]["customers"]["input"]["batch.max.records"] = 90
    transact([range(20)])
    with capturing(broker, shop):
        transact(some(60))
        has_sent(100)
        transact(some(10))
    with capturing(broker, shop):
        writer = threading.Thread(target=transact, args=(some(150), 0.3))
        writer.start()
        Path("driver.log").touch()
        for pause in (0, 0.05, 1, 2, 3):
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
    sent = [message.value() for message in broker.messages(TOPIC)]
    assert None in sent
    assert any(PLACEHOLDER.encode() in value for value in filter(None, sent))
    changes = [json.loads(value)["payload"] for value in filter(None, sent)]
    lsns = [each["source"]["lsn"] for each in changes if each["op"] != "r"]
    assert len(set(lsns)) < len(lsns), "Debezium repeated nothing after its kill"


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
        ("numeric(5, -2)", "long", "12300", 12300),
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
        ("float8[]", "string", f"(SELECT array_agg(random()) {series})"),
    ]
    columns = {f"c{n}": each for n, each in enumerate(cases + large)}
    shop(
        f"CREATE EXTENSION hstore; CREATE TABLE customers (id int PRIMARY KEY, {', '.join(f'{n} {c[0]}' for n, c in columns.items())})"
    )
    with capturing(broker, shop):
        shop(
            f"INSERT INTO customers VALUES (1, {', '.join(each[2] for each in columns.values())}); UPDATE customers SET c7 = true"
        )
        shop("INSERT INTO customers (id) VALUES (2); INSERT INTO customers (id, c3) VALUES (3, 1e-6), (4, 1e40)")
        shop("INSERT INTO customers (id, c9) VALUES (5, 'infinity')")
        eventually(lambda: len(broker.messages(TOPIC)) == 6)
    translator = {"type": "debezium", "schema": flat(**{name: each[1] for name, each in columns.items()})}
    bad = {"sql": "SELECT _error FROM a_errored"} | write("bad")
    succeed(draining({"a": broker.input(TOPIC, translator) | write(), "bad": bad}))

    inserted, updated, empty = (list(row.values()) for row in table().sort_by("_lsn").select(list(columns)).to_pylist())
    values = [each[3] for each in cases]
    assert (inserted[: len(cases)], empty) == (values, [None] * len(columns))
    assert min(map(len, inserted[len(cases) :])) > 10_000
    assert updated == [*values, PLACEHOLDER.encode(), *[PLACEHOLDER] * (len(large) - 1)]
    assert sorted(cause.partition(":")[0] for [cause] in rows("bad")) == ["field 'c3'", "field 'c3'", "field 'c9'"]
