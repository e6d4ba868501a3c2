import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.pipelines import fail, flat, pipeline, read, rows, succeed, write

pytestmark = pytest.mark.spark
RECORDS = [{"id": 1, "name": "Zoë"}, {"id": 2, "name": None}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def reading(content, **options):
    Path("in.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return pipeline({"a": read("in.json", **options) | write()})


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS),
        "\ufeff\n" + json.dumps(RECORDS, indent=2),
    ],
)
def test_json_as_people_save_it(content):
    succeed(reading(content))
    assert rows() == [(1, "Zoë"), (2, None)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (LINES + '{"id": 3,\n', {}, "in.json, line 3: not JSON"),
        ("".join(json.dumps(record, indent=1) for record in RECORDS), {}, "in.json, line 4: more follows the first"),
        (LINES.replace("\n", "", 1), {}, "in.json, line 1: more follows the first"),
        (LINES + '{"id": 3}{"id": 4}\n', {}, "in.json, line 3: more follows the first"),
        (LINES.encode("cp1252"), {}, "in.json is not UTF-8 text"),
        (LINES, {"schema": flat(id="int", name="int")}, "in.json"),
    ],
)
def test_broken_json_fails_and_names_the_file(content, options, message):
    assert message in fail(reading(content, **options))


def test_a_written_mode_drops_broken_json():
    succeed(reading("oops\n" + LINES + '{"id": 3,\n', mode="DROPMALFORMED"))
    assert rows() == [(1, "Zoë"), (2, None)]


def test_no_parquet_column_is_lost_when_files_differ():
    Path("in").mkdir()
    pq.write_table(pa.table({"a": [1]}), "in/1.parquet")
    pq.write_table(pa.table({"a": [2], "b": ["x"]}), "in/2.parquet")
    succeed(pipeline({"a": read("in", "parquet") | write()}))
    assert sorted(rows()) == [(1, None), (2, "x")]


def test_a_file_that_is_not_parquet_is_named():
    Path("in.parquet").write_text("a,b\n1,2\n" * 5)
    assert "in.parquet is not a Parquet file" in fail(pipeline({"a": read("in.parquet") | write()}))


@pytest.mark.parametrize("mode", ["FAILFAST", "PERMISSIVE", "DROPMALFORMED"])
def test_a_number_that_spark_would_wrap_into_a_byte_is_refused(mode):
    Path("in.json").write_text('{"n": -128, "m": 200}\n{"n": 128}\n')
    error = fail(pipeline({"a": read("in.json", schema=flat(n="byte", m="int"), mode=mode) | write()}))
    assert "in.json: 128 in the field 'n' does not fit the type tinyint" in error
