"""Messages in Confluent's framing, made by Confluent's own serializers."""

import base64
import io
import json
import socket
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trustme
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, message_factory

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.spec.options.schema_registries import RegistryOptions
from envelope_engine.spec.options.translators import TranslatorOptions
from envelope_engine.transforms.registries import client
from envelope_engine.transforms.registries.protobuf_resolution import indexes_for
from support.pipelines import command, derive, fail, flat, pipeline, read, rows, run, save, sql, succeed, table, write
from support.processes import eventually
from support.schema_registry import PASSWORD, USER, SchemaRegistry
from support.streams import draining, endless, streaming

APPEND = write(planner="append")
SET_ASIDE = {"bad": derive("passthrough", "a_errored") | write("bad", planner="append")}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with SchemaRegistry(tmp_path_factory.mktemp("registry")) as server:
        yield server


def record(called="Order", /, **fields):
    typed = [{"name": n} | (t if isinstance(t, dict) and "is" in t else {"is": t}) for n, t in fields.items()]
    return {"type": "record", "name": called, "fields": [{"type": each.pop("is")} | each for each in typed]}


def decimal(precision, scale):
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def moment(unit):
    return {"type": "long", "logicalType": f"timestamp-{unit}"}


def avro(schema, **more):
    return {"type": "avro", "schema": {"type": "avro", "literal": json.dumps(schema)}, **more}


def translated(messages, translator, registry=None, runtime=None):
    """By each message's position, its fields or why it is errored."""
    pq.write_table(pa.table({"m": pa.array(messages, pa.binary()), "at": range(len(messages))}), "in.parquet")
    translator = translator | ({"registry.url": registry.url} if registry else {})
    steps = {"raw": read("in.parquet"), "a": derive("translate", "raw", field="m", translator=translator) | write()}
    succeed(pipeline(steps | {"bad": derive("passthrough", "a_errored") | write("bad")}), runtime=runtime)
    found = {row.pop("at"): row for row in table().to_pylist()} | {at: cause for _, at, cause in rows("bad")}
    assert len(rows()) + len(rows("bad")) == len(messages)
    return [found[at] for at in range(len(messages))]


def assert_causes(found, *words):
    assert [word if word in cause else cause for cause, word in zip(found, words, strict=True)] == list(words)


@pytest.mark.spark
def test_each_writers_avro_schema_is_resolved_as_the_specification_says(registry):
    def state(*symbols):
        return {"type": "enum", "name": "State", "symbols": symbols, "default": "new"}

    reader = record(
        id="long",
        item={"is": "string", "aliases": ["article"]},
        state={"is": state("new", "paid"), "default": "new"},
        lines={
            "is": {"type": "array", "items": record("Line", n="double", note={"is": "string", "default": "-"})},
            "default": [],
        },
    )
    lines = {"type": "array", "items": record("Line", extra="string", n="int")}
    written = [
        (record(id="int", article="string"), {"id": 1, "article": "é"}),
        (
            record(
                "shop.Order",
                parent=["null", "Order"],
                state=state("lost", "paid", "new"),
                lines=lines,
                item="bytes",
                id="long",
            ),
            {"id": 2**40, "item": b"ink", "state": "lost", "lines": [{"extra": "x", "n": 3}]}
            | {"parent": {"id": 9, "item": b"", "state": "paid", "lines": [], "parent": None}},
        ),
        (
            record(id=["null", "long"], item="string", state=state("paid", "new")),
            {"id": 3, "item": "", "state": "paid"},
        ),
    ]
    messages = [registry.avro(*each)[0] for each in written]
    expected = [
        fastavro.schemaless_reader(io.BytesIO(m[5:]), w, reader) for m, (w, _) in zip(messages, written, strict=True)
    ]
    bad = [
        *registry.avro(record(id="long"), {"id": 1}),
        *registry.avro(record(id="string", item="string"), {"id": "1", "item": ""}),
        *registry.avro(record("Refund", id="long", item="string"), {"id": 1, "item": ""}),
        *registry.avro(written[2][0], written[2][1] | {"id": None}),
        registry.serialized(JSONSerializer('{"title": "t"}', registry.client), {}),
        *(
            messages[0][:-1],
            messages[0] + b"\0",
            b"\0\0\7\0\0\2",
            b"\0\xff\xff\xff\xff",
            messages[0][5:],
            b"\0\0",
            None,
        ),
    ]
    found = translated(messages + bad, avro(reader), registry)
    assert found[:3] == expected
    assert_causes(
        found[3:],
        "it has no field 'item', and the reader's schema has no default",
        "its field 'id' is string, and the reader's is long",
        "it is Refund, and the reader's is Order",
        "not an Avro record",
        "its type is JSON",
        *["not an Avro record"] * 2,
        *["is not in the registry"] * 2,
        *["has no schema registry's header"] * 2,
        "the message is null",
    )


@pytest.mark.spark
@pytest.mark.parametrize(
    "schema",
    [
        avro(record(price=decimal(12, 3), sold=moment("millis")))["schema"],
        flat(price="decimal(12,3)", sold="timestamp"),
    ],
    ids=["avro", "flat"],
)
def test_another_scale_or_unit_gives_the_same_value_or_an_error(registry, schema):
    order = {"price": Decimal("-12.50"), "sold": datetime(2026, 3, 1, 1, 2, 3, 456789, tzinfo=UTC)}
    messages = [
        *registry.avro(record(price=decimal(9, 2), sold=moment("micros")), order),
        *registry.avro(record(price=decimal(12, 4), sold=moment("millis")), order),
        *registry.avro(
            record(price=decimal(9, 2), sold={"type": "long", "logicalType": "time-micros"}), order | {"sold": 1}
        ),
    ]
    good, *bad = translated(messages, {"type": "avro", "schema": schema}, registry)
    assert good == order
    assert_causes(bad, "its field 'price' holds decimal(12,4), which does not fit decimal(12,3)", "its field 'sold'")


@pytest.mark.spark
def test_references_a_union_of_records_and_the_subjects_own_schema(registry):
    def register(subject, schema, **references):
        needs = [SchemaReference(f"shop.{name}", own, 1) for name, own in references.items()]
        return registry.client.register_schema(subject, Schema(json.dumps(schema), "AVRO", needs)), needs

    register("money", record("shop.Money", amount=decimal(6, 2)))
    register("line", record("shop.Line", price="Money"), Money="money")
    order = record("shop.Order", line="Line", total="shop.Money")
    _, needs = register("a/b orders", order, Line="line", Money="money")
    register("refund", record("shop.Refund", n="int"))
    either, _ = register("events", ["shop.Refund", "shop.Order"], Refund="refund", Order="a/b orders")
    value = {"line": {"price": {"amount": Decimal("1.25")}}, "total": {"amount": Decimal("2.50")}}
    [plain], start = registry.avro(order, value, references=needs), client.header_of(either)
    translator = {"type": "avro", "registry.subject": "a/b orders"}
    *good, refund = translated([plain, start + b"\2" + plain[5:], start + b"\0\2"], translator, registry)
    assert (good, "several kinds of message" in refund) == ([value, value], True)


@pytest.mark.spark
def test_with_no_registry_a_framed_message_is_never_read_as_other_values():
    schema = record(a="int", b="int", c="int", d="int", text="string")
    # Read from its start, this is four zeros and ten bytes of text.
    both_ways = client.header_of(20) + b"\2\4\6\x08\x0ahello"
    found = translated([both_ways, client.header_of(1) + both_ways[5:], b"\0\0\0\0\4hi"], avro(schema))
    assert_causes(found[:2], "can be read both with and without", "set the translator's 'registry.url'")
    assert found[2] == {"a": 0, "b": 0, "c": 0, "d": 0, "text": "hi"}
    assert translated([both_ways], avro(schema, bare=True))[0]["text"] == both_ways[5:].decode()


def test_framed_json_with_no_registry_names_the_cure(runtime):
    Path("in.txt").write_bytes(client.header_of(1) + b'{"n": 1}\n{"n": 2}')
    source = read("in.txt", "text", translator={"type": "json", "schema": flat(n="int")})
    succeed(pipeline({"a": source | write()} | SET_ASIDE), runtime=runtime)
    assert (rows(), "set the translator's 'registry.url'" in rows("bad")[0][1]) == ([(2,)], True)


@pytest.mark.spark
def test_json(registry):
    def written(value):
        described = {"title": "t", "type": "object", "properties": {name: {} for name in value}}
        return registry.serialized(JSONSerializer(json.dumps(described), registry.client), value)

    messages = list(map(written, ({"n": 1, "s": "é"}, {"n": 2, "more": []}, {"n": "x"}, {"other": 1})))
    messages += [messages[0][:5] + b'{"s": "\xff"}', b'{"n": 1}']
    found = translated(messages, {"type": "json", "schema": flat(n="int", s="string")}, registry)
    assert found[:2] == [{"n": 1, "s": "é"}, {"n": 2, "s": None}]
    assert_causes(
        found[2:], "fits the schema", "none of the schema's fields", "not UTF-8", "no schema registry's header"
    )


MONEY = 'syntax = "proto3"; package shop; message Money { %s cents = 1; }'
ORDERS = 'syntax = "proto3"; package shop; import "money.proto"; import "google/protobuf/timestamp.proto"; %s'
ORDER = "message Order { string item = 1; Money price = 2; google.protobuf.Timestamp sold = 3; %s }"


def compiled(messages, cents="int64"):
    """The classes by name. The descriptor is in orders.desc."""
    Path("money.proto").write_text(MONEY % cents)
    Path("orders.proto").write_text(ORDERS % messages)
    command = [
        "-m",
        "grpc_tools.protoc",
        "-I.",
        "--include_imports",
        "--descriptor_set_out=orders.desc",
        "orders.proto",
    ]
    subprocess.run([sys.executable, *command], check=True)
    return message_factory.GetMessages(
        descriptor_pb2.FileDescriptorSet.FromString(Path("orders.desc").read_bytes()).file
    )


@pytest.mark.spark
def test_protobuf(registry):
    def written(kind, **values):
        return registry.serialized(ProtobufSerializer(kind, registry.client), kind(**values))

    ink = {"item": "ink", "price": {"cents": -3}}
    later = compiled("message Refund { string why = 1; }" + ORDER % "int32 count = 4; bool gift = 5;")
    messages = [
        written(compiled(ORDER % "", "int32")["shop.Order"], **ink),
        written(later["shop.Order"], **ink, count=2, gift=True),
        written(later["shop.Refund"], why="late"),
        written(compiled(ORDER % "", "sint64")["shop.Order"], **ink),
        written(compiled(ORDER % "int32 count = 9;")["shop.Order"], count=2),
    ]
    # As a registry gives it that cannot serialize a schema.
    registry.client.register_schema("money as text", Schema(MONEY % "int64", "PROTOBUF"))
    text = Schema(
        ORDERS % (ORDER % "message TagsEntry { option map_entry = true; }"),
        "PROTOBUF",
        [SchemaReference("money.proto", "money as text", 1)],
    )
    messages.insert(0, client.header_of(registry.client.register_schema("text", text)) + b"\2\0" + messages[0][6:])
    compiled(ORDER % "int64 count = 4;")
    translator = {"type": "protobuf", "schema": {"type": "protobuf", "descriptor.filepath": "orders.desc"}}
    found = translated(messages, translator, registry)
    assert found[:3] == [ink | {"sold": None, "count": count} for count in (0, 0, 2)]
    assert_causes(
        found[3:],
        "several kinds of message",
        "'shop.Money.cents' is sint64, and the reader's is int64",
        "'shop.Order.count' has the number 9, and the reader's has 4",
    )
    assert_causes(translated(messages[:2], translator), *["set the translator's 'registry.url'"] * 2)


@pytest.mark.parametrize(("cents", "fits"), [("int32", True), ("sint64", False)])
def test_a_descriptor_with_relative_names_and_a_map_as_it_was_written(cents, fits):
    compiled("message Order { map<string, Money> prices = 1; google.protobuf.Timestamp sold = 2; }")
    reader = descriptor_pb2.FileDescriptorSet.FromString(Path("orders.desc").read_bytes()).file
    order = [{"name": "prices", "number": 1, "type_name": "map<string, Money>"}]
    order += [{"name": "sold", "number": 2, "type_name": "google.protobuf.Timestamp"}]
    money = [{"name": "cents", "number": 1, "type": f"TYPE_{cents.upper()}"}]
    messages = [{"name": "Money", "field": money}, {"name": "Order", "field": order}]
    file = descriptor_pb2.FileDescriptorProto(package="shop", message_type=messages)
    writer = client.Registered(1, "PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), {})
    with nullcontext() if fits else pytest.raises(client.Misfit, match="cents' is sint64"):
        assert indexes_for(writer, reader, "shop.Order") == [b"\2\2"]


@pytest.mark.soak
@pytest.mark.spark
def test_a_stream_loses_nothing_to_a_wrong_password_and_takes_a_new_schema(kafka, registry):
    first = registry.avro(record(n="int"), {"n": 1}, {"n": 2})
    topic = kafka.topic(
        *first,
        None,
        *registry.avro(record(day={"type": "int", "logicalType": "date"}, n="long"), {"n": 3, "day": date(2026, 3, 1)}),
    )

    def document(**login):
        guarded = {"url": registry.guarded_url, "ssl.ca.location": str(registry.authority), "username": USER} | login
        translator = {"type": "avro", "schema": flat(n="long", day="date"), "registry": guarded}
        more = {"group.id": topic, "batch.max.records": 2, "skip-tombstones": True}
        return draining({"a": kafka.input(topic, translator, **more) | APPEND})

    report = run(document(password="wrong-horse"))
    assert f"the schema registry at {registry.guarded_url}: it refuses reader (401)" in report["error"]
    assert "wrong-horse" not in json.dumps(report)
    assert "2026-03-01" in command("preview", "a", save(document(password=PASSWORD))).stdout
    report = succeed(document(password=PASSWORD))
    assert sorted(rows()) == [(1, None), (2, None), (3, date(2026, 3, 1))]
    assert (report["warnings"], kafka.offset(topic, topic)) == ([], 4)


@pytest.mark.soak
@pytest.mark.spark
def test_a_registry_that_is_down_fails_the_batch_and_errors_no_message(kafka, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 1)
    schemas, server = [record(n="int"), record(n="long")], SchemaRegistry(tmp_path)
    topic, translator = kafka.topic(), {"type": "avro", "schema": flat(n="long"), "registry.url": server.url}
    steps = {"a": kafka.input(topic, translator) | APPEND} | SET_ASIDE
    with server:
        old, new = (server.avro(schema, {"n": n})[0] for n, schema in enumerate(schemas))
        with streaming(monkeypatch, endless(steps), may_fail=True) as recorder:
            kafka.send(topic, [old])
            eventually(lambda: rows() == [(0,)])
            server.__exit__()
            # It has seen this schema.
            kafka.send(topic, [old])
            eventually(lambda: rows() == [(0,)] * 2)
            kafka.send(topic, [new])
            assert "it cannot be reached: Connection refused" in eventually(lambda: recorder.snapshot().error)
    with server:
        assert [server.avro(schema, {"n": n})[0] for n, schema in enumerate(schemas)] == [old, new]
        succeed(draining(steps))
    assert (sorted(rows()), rows("bad")) == ([(0,), (0,), (1,)], [])


@pytest.mark.spark
def test_the_serializer_registers_its_schema_only_when_it_publishes(kafka, registry):
    topic, order = kafka.topic(), {"item": "é", "price": Decimal("1.50")}
    Path("order.avsc").write_text(json.dumps(record(item="string", price=decimal(6, 2))))

    def document(more, **step):
        output = kafka.output(topic, {"type": "avro", "registry.url": registry.url} | more)
        return pipeline({"a": sql("SELECT 1.5 AS price, 'é' AS item") | output | step})

    own = {"schema.path": "order.avsc"}
    assert f"it has no subject '{topic}-value'" in fail(document({}))
    assert "lacks the schema" in fail(document(own | {"registry.auto.register.schemas": False}))
    fail(document(own, checks=[{"rows": {"min": 2}}]), code=3)
    assert f"{topic}-value" not in registry.client.get_subjects()
    succeed(document(own))
    succeed(document({}))
    where = SerializationContext(topic, MessageField.VALUE)
    assert [AvroDeserializer(registry.client)(each.value(), where) for each in kafka.messages(topic)] == [order] * 2
    assert registry.client.get_versions(f"{topic}-value") == [1]


def failure_of(**options):
    with pytest.raises(RunError) as caught:
        client.Registry(RegistryOptions.read(options)).by_id(1)
    return str(caught.value)


def test_what_is_not_the_registrys_answer_is_a_failure_and_not_a_missing_schema(registry):
    assert "certificate verify failed" in failure_of(url=registry.guarded_url)
    trusting = {"ssl.ca.location": str(registry.authority)}
    assert "refuses a client with no login" in failure_of(url=registry.guarded_url, **trusting)
    assert "404" in failure_of(url=f"{registry.url}/elsewhere")


def test_a_client_certificate(registry):
    issued = trustme.CA().issue_cert("reader.example.com")
    issued.cert_chain_pems[0].write_to_path("own.pem")
    issued.private_key_pem.write_to_path("own.key")
    files = {"ca": str(registry.authority), "certificate": "own.pem", "key": "own.key"}
    options = {"url": registry.guarded_url} | {f"ssl.{name}.location": path for name, path in files.items()}
    schema_id = registry.client.register_schema("for a certificate", Schema('"int"', "AVRO"))
    assert client.Registry(RegistryOptions.read(options)).by_id(schema_id).text == '"int"'


@pytest.mark.soak
def test_a_registry_that_hangs_is_named_within_a_minute():
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        started = time.monotonic()
        assert "timed out" in failure_of(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert time.monotonic() - started < 60


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "'schema' is required unless 'registry.subject' is set"),
        ({"registry.url": "https://me:pw@example.com"}, "put the login in 'username' and 'password'"),
        ({"registry.url": "example.com:8081"}, "expected one URL"),
        ({"registry": {"url": "https://example.com", "username": "me"}}, "'password' is required"),
        ({"registry": {"url": "https://example.com", "subject": "s"}, "schema": flat(n="int")}, "cannot be used with"),
    ],
)
def test_mistaken_options(options, words):
    with pytest.raises(ConfigError, match=words):
        TranslatorOptions.read({"type": "avro"} | options)
