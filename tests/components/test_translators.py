"""Every message lands in exactly one of a step and its `_errored`."""

import gzip
import io
import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support.pipelines import derive, fail, flat, metric, pipeline, read, rows, sql, succeed, table, write

pytestmark = pytest.mark.spark


def translated(source, count):
    report = succeed(pipeline(source | {"bad": derive("passthrough", "a_errored") | write("bad")}))
    assert (len(rows()) + len(rows("bad")), report["steps"]["a"]["erroredRows"]) == (count, len(rows("bad")))
    return rows(), rows("bad")


def from_lines(lines, **translator):
    Path("in.txt").write_bytes("\n".join(lines).encode(errors="surrogateescape") + b"\n")
    return translated({"a": read("in.txt", "text", translator=translator) | write()}, len(lines))


def from_column(messages, **translator):
    pq.write_table(pa.table({"m": messages, "id": range(len(messages))}), "in.parquet")
    steps = {"raw": read("in.parquet"), "a": derive("translate", "raw", field="m", translator=translator) | write()}
    return translated(steps, len(messages))


def test_delimited():
    lines = ["1|a|b|c", "2", "|", "x|a", "", "3.5|a"]
    good, bad = from_lines(lines, type="delimited", delimiter="|", schema=flat(n="int", rest="string"))
    assert good == [(1, "a|b|c"), (2, None), (None, None)]
    assert bad == [
        ("x|a", "field 'n': 'x' does not fit the type int"),
        ("", "the message is empty"),
        ("3.5|a", "field 'n': '3.5' does not fit the type int"),
    ]
    assert table("bad").column_names == ["value", "_error"]


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("a\x01b", {"delimiter": "chars:1"}),
        ("a .b", {"delimiter": " ."}),
        ("a \t b", {"delimiter": r"\s+", "delimiter-regex": True}),
    ],
)
def test_delimiters(line, options):
    good, _ = from_lines(
        [line], type="delimited", schema=flat(x="string", y="string"), **options, **{"append.raw.enabled": True}
    )
    assert (good, table().column_names) == ([("a", "b", line)], ["x", "y", "_value"])


def test_types_and_joda_timestamps():
    schema = flat(t="timestamp", day="date", ok="boolean", m="decimal(4,2)", f="float", b="binary")
    formats = {"timestamp.formats": ["dd/MM/YYYY HH:mm", "yyyy-MM-dd'T'HH:mm:ssZZ", "'Year' yyyy"]}
    lines = [
        "02/01/2020 03:04,2020-01-02,TRUE,1.5,0.5,hi",
        "2020-01-02T04:04:00+01:00",
        "2020-01-02T03:04:00Z",
        "2020-01-02",
        ",,yes",
    ]
    _, bad = translated(
        {
            "a": read(
                saved(lines), "text", translator={"type": "delimited", "delimiter": ",", "schema": schema} | formats
            )
            | write()
        },
        5,
    )
    assert set(table()["t"].to_pylist()) == {datetime(2020, 1, 2, 3, 4, tzinfo=UTC)}
    assert rows()[0][1:] == (date(2020, 1, 2), True, Decimal("1.50"), 0.5, b"hi")
    assert [value for value, _ in bad] == lines[3:]


def saved(lines):
    Path("in.txt").write_text("\n".join(lines))
    return "in.txt"


def test_kvp():
    lines = ["8=FIX\x0135=D\x0138=100\x01", "135=no\x0138=1\x0138=2\x0135=a=b", "35=\x0138", "38=many", "garbage"]
    schema = {"type": "flat", "field.names": ["35", "38"], "field.types": ["string", "int"]}
    good, bad = from_lines(lines, type="kvp", delimiter={"kvp": "\x01", "field": "="}, schema=schema)
    assert good == [("D", 100), ("a=b", 2), (None, None)]
    assert [reason for _, reason in bad] == [
        "field '38': 'many' does not fit the type int",
        "the message has none of the schema's keys",
    ]


def test_json():
    lines = ['{"n": 1, "s": "é", "other": 2}', "{}", '{"n": "x"}', '{"n": 1', "[1]", " ", '{"n": 99999999999}']
    good, bad = from_lines(lines, type="json", schema=flat(n="int", s="string"))
    assert (good, [value for value, _ in bad]) == ([(1, "é"), (None, None)], lines[2:])


def test_json_that_would_be_misread_is_set_aside():
    lines = [
        '{"n": 1, "d": 1.50, "x": {"N": 1.234}}',
        '{"N": 1}',
        '{"n": 2, "d": 1.505}',
        '{"d": "1e-3"}',
        '{"d": 2.500}',
    ]
    good, bad = from_lines(lines, type="json", schema=flat(n="int", d="decimal(5,2)"))
    assert good == [(1, Decimal("1.50")), (None, Decimal("2.50"))]
    assert [cause for _, cause in bad] == [
        "the key of the field 'n' is in another letter case",
        *["a number has more decimals than its field's type"] * 2,
    ]


def test_json_does_not_wrap_a_byte():
    good, bad = from_lines(['{"n": 127, "s": "200"}', '{"n": 200}'], type="json", schema=flat(n="byte", s="string"))
    assert (good, [cause for _, cause in bad]) == ([(127, "200")], ["a number is too large for the type tinyint"])


def test_raw():
    assert from_lines(["a", ""], type="raw") == ([("a",), ("",)], [])


def test_the_deriver_keeps_the_other_columns_and_sets_aside_nulls_and_other_encodings():
    good, bad = from_column(
        [b"1:a", None, b"2:\xe9"], type="delimited", delimiter=":", schema=flat(n="int", s="string")
    )
    assert (good, table().column_names) == ([(0, 1, "a")], ["id", "n", "s"])
    assert bad == [(None, 1, "the message is null"), (b"2:\xe9", 2, "the message is not UTF-8 text")]


def avro(schema, record):
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, record)
    return buffer.getvalue()


NULLABLE = {
    "type": "record",
    "name": "r",
    "fields": [{"name": "s", "type": ["null", "string"]}, {"name": "n", "type": ["null", "long"]}],
}


@pytest.mark.parametrize("schema", [flat(s="string", n="long"), {"type": "avro", "literal": json.dumps(NULLABLE)}])
def test_avro(schema):
    whole = avro(NULLABLE, {"s": "é", "n": 300})
    noise = [random.Random(seed).randbytes(30) for seed in range(50)]
    messages = [
        whole,
        avro(NULLABLE, {"s": None, "n": None}),
        whole[:-1],
        whole + b"\0",
        b"",
        b"\x02\xf0\xff\xff\xff\x0e",
        *noise,
    ]
    good, _ = from_column(messages, type="avro", schema=schema)
    assert good == [(0, "é", 300), (1, None, None)]


def test_an_avro_schema_file_with_nested_types():
    fields = [
        {"name": "tags", "type": {"type": "array", "items": "string"}},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    ]
    schema = {"type": "record", "name": "r", "fields": fields}
    Path("r.avsc").write_text(json.dumps(schema))
    record = {"tags": ["a"], "day": date(2020, 1, 2)}
    assert from_column([avro(schema, record), b"\xff"], type="avro", schema={"type": "avro", "filepath": "r.avsc"})[
        0
    ] == [(0, *record.values())]
    Path("in.json").write_text('{"tags": ["a"], "day": "2020-01-02"}')
    succeed(pipeline({"a": read("in.json", schema={"type": "avro", "filepath": "r.avsc"}) | write()}))
    assert rows() == [tuple(record.values())]


def test_protobuf():
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="order.proto", package="shop", syntax="proto3")
    file.message_type.add(name="Other")
    order = file.message_type.add(name="Order")
    order.field.add(name="item", number=1, type=field.TYPE_STRING)
    order.field.add(name="count", number=2, type=field.TYPE_UINT32)
    Path("order.desc").write_bytes(descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))
    big, zero = (message(item="é", count=count).SerializeToString() for count in (2**32 - 1, 0))
    schema = {"type": "protobuf", "descriptor": {"filepath": "order.desc", "message": "Order"}}
    good, _ = from_column([big, zero, big[:-1], gzip.compress(big)], type="protobuf", schema=schema)
    assert good == [(0, "é", 2**32 - 1), (1, "é", 0)]

    del schema["descriptor"]["message"]
    steps = {
        "raw": read("in.parquet"),
        "a": derive("translate", "raw", field="m", translator={"type": "protobuf", "schema": schema}) | write(),
    }
    assert "expected one of: shop.Order, shop.Other" in fail(pipeline(steps))


def test_errored_rows_can_be_measured_and_are_warned_of():
    step = read(saved(["1", "x"]), "text", translator={"type": "delimited", "delimiter": ",", "schema": flat(n="int")})
    report = succeed(pipeline({"a": step}, quality={"metrics": [metric("bad", "ROW_COUNT", "a_errored")]}))
    assert report["metrics"] == {"bad": 1}
    assert report["warnings"] == ["step 'a': 1 row(s) were set aside in a_errored"]


@pytest.mark.parametrize(
    "query",
    ["SELECT n FROM a", "SELECT n FROM a LIMIT 1", "SELECT n FROM a ORDER BY n", "SELECT n FROM a WHERE false"],
)
def test_the_count_of_errored_rows_is_right_however_the_rows_are_used(query):
    translator = {"type": "delimited", "delimiter": ",", "schema": flat(n="int")}
    steps = {"a": read(saved(["1", "x"] * 500), "text", translator=translator), "b": sql(query, "a") | write()}
    assert succeed(pipeline(steps))["steps"]["a"]["erroredRows"] == 500


def test_plain_text():
    Path("in.txt.gz").write_bytes(gzip.compress("\ufeffone\r\n\r\ntwo é".encode()))
    succeed(pipeline({"a": read("in.txt.gz", "text") | write()}))
    assert rows() == [("one",), ("",), ("two é",)]
    Path("in.txt").write_bytes(b"caf\xe9")
    assert "in.txt is not UTF-8 text" in fail(pipeline({"a": read("in.txt", "text") | write()}))


def test_orc_and_avro_files_whose_columns_differ():
    for folder in ("orc", "avro"):
        Path(folder).mkdir()
    for name, record in (("1", {"s": "a"}), ("2", {"s": "b", "n": 2})):
        pyarrow.orc.write_table(pa.Table.from_pylist([record]), f"orc/{name}.orc")
        with Path(f"avro/{name}.avro").open("wb") as file:
            fastavro.writer(file, NULLABLE | {"fields": NULLABLE["fields"][: len(record)]}, [record], codec="deflate")
    succeed(pipeline({name: read(name, name) | write(f"from-{name}") for name in ("orc", "avro")}))
    assert sorted(rows("from-orc")) == sorted(rows("from-avro")) == [("a", None), ("b", 2)]
    assert "1.orc is not an Avro file" in fail(pipeline({"a": read("orc", "avro") | write()}))
