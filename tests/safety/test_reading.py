"""A file is read rightly, or refused by its cause."""

import gzip
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.pipelines import fail, flat, pipeline, read, rows, sql, succeed, table, write

INFER = {"infer-schema": True}
ITEMS = {"schema": flat(item="string", price="double")}


def reading(text, name="in.csv", **options):
    Path(name).write_text(text, encoding="utf-8")
    return pipeline({"a": read(name, **options) | write()})


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (
            "id,cost,list_price\n1,2,3\n",
            {"schema": flat(id="int", price="int", cost="int")},
            "'cost' is column 2 of the header but 3",
        ),
        ("ink,4\npen,5\n", ITEMS, "may be data and no header"),
        ("ink,red\npen,blue\n", {"schema": flat(item="string", colour="string")}, "may be data and no header"),
        (
            "a,b\n1,x\nn/a,y\n",
            INFER,
            "'n/a' in column 'a' stands among typed values; if it means that one is missing, add it to null-value",
        ),
        ("a,b\n" + "1.5,x\n" * 11_000 + "#DIV/0!,y\n", INFER, "'#DIV/0!' in column 'a'"),
        ("a,b\n2024-01-01,x\nNULL,y\n", INFER, "'NULL' in column 'a'"),
        (
            "item;price;qty\nink;7,25;1.200\n",
            INFER,
            "'7,25' in column 'price' looks like a number with a decimal comma",
        ),
        (
            "item;qty\nink;5\npen;1.200\n",
            INFER,
            "'1.200' in column 'qty' may have a decimal point or a thousands separator",
        ),
        ("item;price\nink;1.200\n", ITEMS, "set decimal-separator to '.' or to ','"),
        ("item;price\nink;1.5\n", ITEMS | {"decimal-separator": ","}, "'1.5' in column 'price' does not fit"),
        ("Sales,2024\nitem,price\nink,4\n", {}, "set skip-rows to 1"),
        ("Sales,2024\nitem,price\nink,4\n", ITEMS, "set skip-rows to 1"),
        ("Sales,2024,\nitem,price,qty\nink,4,1\n", INFER, "set skip-rows to 1"),
    ],
    ids=range(13),
)
@pytest.mark.spark_cases(3)
def test_what_is_unclear_is_refused_by_its_cause(runtime, text, options, cause):
    assert cause in fail(reading(text, **options), runtime=runtime)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item;price\nink;1.207,25\npen;\n", INFER | {"decimal-separator": ","}),
        ("item;price\nink;1\u00a0207,25\npen;\n", ITEMS | {"decimal-separator": ",", "thousands-separator": " "}),
        ('item,price\nink,"1,207.25"\npen,\n', INFER | {"thousands-separator": ","}),
        ("item,price\nink,1207.25\npen,#N/A\n", INFER | {"null-value": ["n/a", "#N/A"]}),
        ("sep=;\r\nitem;price\r\nink;1207.25\r\npen;\r\n", INFER),
        ('Sales "2024\n;\nItem;Price\nink;1207.25\npen;\n', ITEMS),
        ("Sales,2024\nitem,price\nink,1207.25\npen,\n", INFER | {"skip-rows": 1}),
        ("Artikel,Preis\nink,1207.25\npen,\n", ITEMS),
    ],
    ids=range(8),
)
@pytest.mark.spark_cases(2)
def test_what_the_file_or_a_key_settles_gives_the_clean_rows(runtime, text, options):
    succeed(reading(text, **options), runtime=runtime)
    assert sorted(rows()) == [("ink", 1207.25), ("pen", None)]


def test_a_decimal_comma_makes_the_point_a_thousands_separator(runtime):
    succeed(reading("item;price;qty\nink;7,25;1.200\n", **INFER, **{"decimal-separator": ","}), runtime=runtime)
    assert rows() == [("ink", 7.25, 1200)]


def test_words_among_words_stay_text():
    succeed(reading("country,code\nNA,1\nDE,n/a\nNA,x\n", **INFER), runtime="native")
    assert table().schema.types == [pa.string()] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"data": [{"id": 1, "n": 2}]}', "in the objects of the array 'data'"),
        ('{\n "id": 7,\n "rows": [{"id": 1, "n": 2, "m": 3}]\n}', "in the objects of the array 'rows'"),
        ('{"result": {"id": 1}}\n', "has none of the schema's fields; its objects have result"),
        ('{"id": 1, "m": 1.005}\n', "1.005 in the field 'm' does not fit the type decimal(20,2)"),
        ('{"id": 1, "M": "15e-4"}\n', "15e-4 in the field 'M' does not fit"),
    ],
)
def test_json_that_does_not_fit_its_schema(runtime, text, cause):
    assert cause in fail(reading(text, "in.json", schema=flat(id="int", n="int", m="decimal(20,2)")), runtime=runtime)


@pytest.mark.spark
def test_json_decimals_that_fit_and_sparse_objects_are_read():
    succeed(reading('{"other": 1.2345}\n{"m": 1.0100}\n{"m": 1.5e2}\n', "in.json", schema=flat(m="decimal(20,2)")))
    assert rows() == [(None,), (Decimal("1.01"),), (Decimal(150),)]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xlsx", "an Excel workbook"), ("a.ZIP", "a zip archive"), ("a.csv", "a zip")]
)
def test_an_archive_is_refused_for_what_it_is(name, cause):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "a,b\n1,2\n")
    assert f"{name} is {cause}" in fail(pipeline({"a": read(name, "csv") | write()}))


@pytest.mark.spark
@pytest.mark.parametrize("pattern", ["data/dt=*", "data/dt=*/*.GZ", "data/dt=[a]", "data"])
def test_a_glob_keeps_its_partition_column_and_an_extension_may_be_in_capitals(pattern):
    Path("data/dt=a").mkdir(parents=True)
    Path("data/dt=a/IN.CSV.GZ").write_bytes(gzip.compress(b"n,m\n1,2\n"))
    succeed(pipeline({"a": read(pattern, "csv") | write()}))
    assert table().to_pylist() == [{"n": "1", "m": "2", "dt": "a"}]


def test_a_files_name_may_hold_a_colon(runtime):
    Path("in").mkdir()
    pq.write_table(pa.table({"n": [1]}), Path("in/12:00.parquet").absolute())
    succeed(pipeline({"a": read("in", "parquet") | write()}), runtime=runtime)
    assert rows() == [(1,)]


@pytest.mark.spark
def test_sqlite_keeps_an_instant_in_any_session_zone():
    place = {"type": "jdbc", "url": "jdbc:sqlite:data.db", "tablename": "t"}
    application = {"spark.conf": {"spark.sql.session.timeZone": "America/New_York"}}
    step = sql("SELECT TIMESTAMP '2024-01-01 12:00:00Z' AS t") | {"planner.type": "append", "output": place}
    succeed(pipeline({"a": step}, application=application))
    with closing(sqlite3.connect("data.db")) as connection:
        assert connection.execute("SELECT * FROM t").fetchall() == [("2024-01-01 12:00:00",)]
    succeed(pipeline({"a": {"input": place} | write()}, application=application))
    assert table()["t"].cast("int64").to_pylist() == [datetime(2024, 1, 1, 12, tzinfo=UTC).timestamp() * 10**6]


def test_a_misspelt_file_is_offered_but_not_another_days():
    Path("orders-01.csv").write_text("n\n1\n")
    errors = [fail(pipeline({"a": read(name) | write()})) for name in ("order-01.csv", "orders-02.csv")]
    assert ["did you mean orders-01.csv" in error for error in errors] == [True, False]
