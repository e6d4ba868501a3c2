"""Kafka as an input and an output, on a real broker."""

import io
import json
import shutil
from pathlib import Path

import fastavro
import pytest
import trustme
from confluent_kafka import Producer

from support.invalid import ONE
from support.kafka import PASSWORD
from support.pipelines import (
    check,
    derive,
    events_of,
    fail,
    flat,
    metric,
    pipeline,
    rows,
    run,
    sql,
    succeed,
    table,
    write,
)
from support.streams import NUMBERS, draining

pytestmark = pytest.mark.spark
APPEND = write(planner="append")


def numbers(folder="out"):
    return sorted(row[0] for row in rows(folder))


def test_each_run_takes_what_is_new_and_sets_bad_messages_aside(kafka):
    topic = kafka.topic(b"1", b"oops", None, b"\xff", b"", b"2")
    source = kafka.input(topic, NUMBERS, **{"group.id": topic, "batch.max.records": 4})
    document = draining(
        {"a": source | APPEND, "bad": derive("passthrough", "a_errored") | write("bad", planner="append")}
    )
    report = succeed(document)
    assert (report["stream"]["batch"], report["stream"]["rows"], report["stream"]["lag"]) == (1, 6, 0)
    assert (report["steps"]["a"]["rows"], report["steps"]["a"]["erroredRows"], len(report["warnings"])) == (2, 4, 1)
    assert events_of(report, "EXECUTION_MODE_DETERMINED")[0]["metadata"] == {
        "EXECUTION_MODE_DETERMINED_MODE": "STREAMING"
    }
    assert sorted((row["offset"], row["value"]) for row in table("bad").to_pylist()) == [
        (1, b"oops"),
        (2, None),
        (3, b"\xff"),
        (4, b""),
    ]
    assert succeed(document)["stream"]["rows"] == 0
    kafka.send(topic, [b"3"])
    succeed(document)
    assert (numbers(), kafka.offset(topic, topic)) == ([1, 2, 3], 7)


@pytest.mark.soak
def test_a_messages_parts_are_columns_only_when_asked_for(kafka):
    topic = kafka.topic()
    kafka.send(topic, [b'{"offset": 7}'], key=b"k")
    translator = {"type": "json", "schema": flat(offset="int")}
    steps = {
        "plain": kafka.input(topic, translator) | write("plain"),
        "whole": kafka.input(topic, translator | {"append.raw.enabled": True}) | write("whole"),
        "raw": kafka.input(topic, {"type": "raw"}) | write("raw"),
    }
    succeed(draining(steps))
    assert (rows("plain"), table("whole").drop_columns("_timestamp").to_pylist()) == (
        [(7,)],
        [{"offset": 7, "_key": b"k", "_value": b'{"offset": 7}', "_topic": topic, "_partition": 0, "_offset": 0}],
    )
    assert sorted(table("raw").column_names) == ["key", "offset", "partition", "timestamp", "topic", "value"]


def test_a_new_checkpoint_starts_where_the_group_stands(kafka):
    topic = kafka.topic(b"0", b"1", b"2")
    kafka.set_offset(topic, topic, 2)
    succeed(draining({"a": kafka.input(topic, NUMBERS, **{"group.id": topic}) | APPEND}))
    assert numbers() == [2]


@pytest.mark.soak
def test_offsets_may_be_kept_in_a_table(kafka, postgres):
    topic = kafka.topic(b"0", b"1")
    source = kafka.input(topic, NUMBERS, **{"group.id": topic, "offsets.output": postgres.options(tablename="offsets")})
    succeed(draining({"a": source | APPEND}))
    shutil.rmtree(".envelope")
    kafka.send(topic, [b"2"])
    succeed(draining({"a": source | APPEND}))
    assert (numbers(), postgres("SELECT * FROM offsets")) == ([0, 1, 2], [(topic, topic, 0, 3)])


@pytest.mark.parametrize("known_by", ["group", "checkpoint"])
@pytest.mark.spark_cases(1)
def test_lost_messages_are_an_error(kafka, known_by):
    topic = kafka.topic(b"0")
    document = draining({"a": kafka.input(topic, NUMBERS, **{"group.id": topic}) | APPEND})
    succeed(document)
    if known_by == "group":
        shutil.rmtree(".envelope")
    kafka.send(topic, [b"1", b"2"])
    kafka.delete_before(topic, 2)
    assert "reset the group's offsets" in fail(document)
    assert numbers() == [0]


def test_topics_join_leave_and_come_back(kafka):
    first, second = kafka.topic(b"1"), kafka.topic(b"0", b"10")
    kafka.delete_before(second, 1)

    def take(*topics):
        succeed(draining({"a": kafka.input(first, NUMBERS, topics=topics) | APPEND}))
        return numbers()

    assert (take(first), take(first, second)) == ([1], [1, 10])
    kafka.send(first, [b"2"])
    kafka.send(second, [b"20"])
    assert (take(first), take(first, second)) == ([1, 2, 10], [1, 2, 10, 20])


@pytest.mark.soak
@pytest.mark.parametrize("earlier_batches", [0, 2])
def test_topics_change_while_a_batch_is_blocked(kafka, earlier_batches):
    first, second, third = kafka.topic(), kafka.topic(), kafka.topic(b"0", b"3")
    kafka.delete_before(third, 1)

    def take(*topics, limit=10):
        step = kafka.input(first, NUMBERS, topics=topics) | APPEND | {"checks": [{"every_row": f"n < {limit}"}]}
        return run(draining({"a": step}))["status"]

    for _ in range(earlier_batches):
        kafka.send(second, [b"0"])
        take(first, second)
    kafka.send(first, [b"1"])
    kafka.send(second, [b"50"])
    assert (take(first, second), take(first, third)) == ("Blocked", "Succeeded")
    assert numbers() == [0] * earlier_batches + [1, 3]
    take(first, second, third, limit=100)
    assert numbers() == [0] * earlier_batches + [1, 3, 50]


@pytest.mark.soak
def test_a_topic_cannot_leave_a_batch_that_began_to_publish(kafka):
    first, second = kafka.topic(b"1"), kafka.topic(b"2")
    both, one = (
        draining({"a": kafka.input(first, NUMBERS, topics=topics) | APPEND}) for topics in ([first, second], [first])
    )
    succeed(both)
    # As after a kill between the publish and Spark's record of it.
    [commits] = Path(".envelope").rglob("commits")
    shutil.rmtree(commits)
    assert f"has messages of {second} that only some outputs may have" in fail(one)
    for document in (both, one, both):
        succeed(document)
    assert numbers() == [1, 2]


def test_messages_of_an_aborted_transaction_are_not_seen(kafka):
    topic, producer = kafka.topic(), Producer(kafka.settings | {"transactional.id": "tests"})
    producer.init_transactions()
    for value, end in [(b"1", producer.abort_transaction), (b"2", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush()
        end()
    succeed(draining({"a": kafka.input(topic, NUMBERS) | APPEND}))
    assert numbers() == [2]


def test_a_blocked_batch_is_neither_published_nor_acknowledged(kafka):
    topic = kafka.topic(b"1", b"oops", b"50", b"2")
    source = kafka.input(topic, NUMBERS, **{"group.id": topic, "batch.max.records": 1, "allow-all-errored": True})

    def document(limit):
        quality = {
            "metrics": [metric("most", "MAX_NUMBER", "a", "n")],
            "checks": [check("low", "LESS_THAN", "most", limit, blocking=True)],
        }
        return draining({"a": source | APPEND}, quality=quality)

    report = run(document(10))
    assert (report["status"], numbers(), kafka.offset(topic, topic)) == ("Blocked", [1], 2)
    succeed(document(100))
    assert numbers() == [1, 2, 50]


def test_sasl_over_tls_with_a_wrong_password_and_a_wrong_authority(kafka, monkeypatch):
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    login = module + ' required username="reader" password="${KAFKA_PASSWORD}";'
    secured = {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.jaas.config": login}
    secured |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": str(Path("ca.pem").absolute())}
    document = draining(
        {"a": kafka.input(kafka.topic(b"1"), NUMBERS, brokers=kafka.with_sasl, parameter=secured) | APPEND}
    )
    monkeypatch.setenv("KAFKA_PASSWORD", "not-the-password")
    trustme.CA().cert_pem.write_to_path("ca.pem")
    assert "SSL handshake failed" in fail(document)
    kafka.authority.cert_pem.write_to_path("ca.pem")
    assert "Authentication failed" in fail(document)
    assert "not-the-password" not in Path("report.json").read_text()
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    succeed(document)
    assert numbers() == [1]


def test_a_missing_topic_or_broker_is_named(kafka, refusing_port):
    topic, nowhere = kafka.topic(name="payments"), f"127.0.0.1:{refusing_port}"
    error = fail(draining({"a": kafka.input("payment") | APPEND}))
    assert (
        error
        == f"step 'a': Kafka at {kafka.brokers} has no topic 'payment' that this user may see; did you mean '{topic}'?"
    )
    brief = {"parameter": {"default.api.timeout.ms": 500, "request.timeout.ms": 500, "max.block.ms": 500}}
    assert f"Kafka at {nowhere}: no broker answers" in fail(
        draining({"a": kafka.input(topic, brokers=nowhere, **brief) | APPEND})
    )
    assert "no broker answers" in fail(
        pipeline({"a": ONE | kafka.output(topic, {"type": "json"}, brokers=nowhere, **brief)})
    )
    assert "absent not present" in fail(pipeline({"a": ONE | kafka.output("absent", {"type": "json"}, **brief)}))


@pytest.mark.soak
def test_serializers(kafka):
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": "text", "type": ["null", "string"]}, {"name": "id", "type": "long"}],
    }
    Path("r.avsc").write_text(json.dumps(schema))
    serializers = {
        "delimited": {"field.delimiter": "|", "use.for.null": "-"},
        "json": {},
        "avro": {"schema.path": "r.avsc"},
    }
    topics = {name: kafka.topic() for name in serializers}
    query = sql("SELECT * FROM VALUES (1, 'é|\"'), (2, NULL) t(id, text)")
    succeed(
        pipeline(
            {
                n: query | kafka.output(topics[n], {"type": n} | more, **{"key.field": "id"})
                for n, more in serializers.items()
            }
        )
    )
    values = {
        name: [m.value() for m in sorted(kafka.messages(topic), key=lambda m: int(m.key()))]
        for name, topic in topics.items()
    }
    records = [{"id": 1, "text": 'é|"'}, {"id": 2, "text": None}]
    assert values["delimited"] == ['1|é|"'.encode(), b"2|-"]
    assert [json.loads(value) for value in values["json"]] == [records[0], {"id": 2}]
    assert [fastavro.schemaless_reader(io.BytesIO(value), schema) for value in values["avro"]] == records

    translator = {"type": "avro", "schema": {"type": "avro", "filepath": "r.avsc"}}
    succeed(draining({"a": kafka.input(topics["avro"], translator) | write()}))
    assert sorted(table().to_pylist(), key=lambda record: record["id"]) == records
    ambiguous = sql("SELECT 'a|b' AS x, 1 AS y") | kafka.output(
        topics["delimited"], {"type": "delimited"} | serializers["delimited"]
    )
    assert "a value of 'x' holds the delimiter" in fail(pipeline({"a": ambiguous}))


def test_a_batch_with_no_readable_message_stops_before_its_offsets_move(kafka):
    topic = kafka.topic(None, b"one", b"two")

    def document(translator):
        return draining({"a": kafka.input(topic, translator, **{"batch.max.records": 1}) | APPEND})

    assert "no message of this batch can be read" in fail(document(NUMBERS))
    shutil.rmtree("out")  # The tombstone's batch has left a file with no rows.
    succeed(document({"type": "delimited", "delimiter": ",", "schema": flat(n="string")}))
    assert numbers() == ["one", "two"]
