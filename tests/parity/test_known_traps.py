"""Small inputs on which an engine other than Spark is apt to go wrong, under the default runtime."""

import gzip
import math
import random
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark import SparkContext

from envelope_engine.runtime.native import damage
from support.parity import spark_session
from support.pipelines import command, fail, flat, pipeline, read, rows, run, save, sql, succeed, table, text_of, write
from support.stores import folder_as_catalog


def copied(source, **options):
    return pipeline({"a": read(source, **options) | write()})


def queried(query, source="in.parquet", **output):
    return pipeline({"t": read(source, "parquet"), "b": sql(query, "t") | write(**output)})


def natively(document):
    report = succeed(document)
    assert report["runtime"] == "native", report["runtimeReason"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            "SELECT id FROM (SELECT id, w FROM t LEFT JOIN u ON u.k = t.k AND u.w = 7 ORDER BY w DESC, id LIMIT 2)",
            [1, 4],
        ),
        ("SELECT id, w FROM t LEFT JOIN u ON u.k = t.k AND u.w = 7 ORDER BY w DESC, id LIMIT 2", [1, 4]),
        ("SELECT n FROM counts WHERE src = 't'", [4]),
        ("SELECT id FROM t WHERE NOT (k IN (1,2) AND k IN (3,4))", [1, 2, 4]),
        ("SELECT id FROM t WHERE k IN (1,2) AND k NOT IN (1,NULL)", []),
        ("SELECT id FROM t WHERE k <=> NULL OR id <=> 1", [1, 3]),
    ],
)
def test_queries(query, expected):
    pq.write_table(pa.table({"id": [1, 2, 3, 4], "k": [1, 2, None, 1]}), "t.parquet")
    pq.write_table(pa.table({"k": [1, 9], "w": [7, 8]}), "u.parquet")
    counts = sql("SELECT 't' AS src, COUNT(*) AS n FROM t UNION ALL SELECT 'u', COUNT(*) FROM u", "t", "u")
    steps = {"t": read("t.parquet"), "u": read("u.parquet"), "counts": counts}
    natively(pipeline(steps | {"b": sql(query, *steps) | write()}))
    assert [row[0] for row in rows()] == expected


def test_an_arrays_extreme_is_the_first_of_two_zeros():
    pq.write_table(pa.table({"a": [[None, -0.0, 0.0], [0.0, -0.0], [math.nan, 1.0], [None], []]}), "in.parquet")
    natively(queried("SELECT concat(array_min(a), ' ', array_max(a)) AS both_ends FROM t"))
    assert rows() == [("-0.0 -0.0",), ("0.0 0.0",), ("1.0 NaN",), (None,), (None,)]


@pytest.mark.parametrize(
    ("value", "cause"), [("log(s, 0)", "cannot be cast"), ("approx_percentile(d, 0.1)", "with NaN needs Spark")]
)
def test_what_spark_would_answer_otherwise_gives_no_native_result(value, cause):
    pq.write_table(pa.table({"s": ["text", "2"], "d": [math.nan, 1.0]}), "in.parquet")
    assert cause in fail(queried(f"SELECT {value} AS c FROM t"), runtime="native")


@pytest.mark.spark
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("place", ["definition levels", "gzip", "name", "checksummed value"])
def test_a_damaged_file_fails_the_run_and_keeps_the_old_output(place, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(damage, "DECODED_TWICE_BYTES", 0)
    Path("in").mkdir()
    options = {"compression": "gzip" if place == "gzip" else "none", "use_dictionary": False, "store_schema": False}
    pq.write_table(pa.table({"number": [None, *range(1000, 1299)]}), "in/a.parquet", data_page_version="1.0", **options)
    if place == "checksummed value":
        with closing(spark_session()) as session:
            values = session.spark.createDataFrame(pq.read_table("in")).coalesce(1)
            values.write.parquet(str(Path("in").absolute()), "overwrite", compression="none")
    natively(copied("in", file_format="parquet"))
    [file] = Path("in").glob("*.parquet")
    data = bytearray(file.read_bytes())
    first_value = data.find((1000).to_bytes(8, "little") + (1001).to_bytes(8, "little"))
    # The levels end right before the values, and start with their length.
    levels = data.rfind(b"\0\0\0", 0, first_value)
    at = {"definition levels": levels, "gzip": data.find(b"\x1f\x8b") + 200, "name": data.find(b"number")}
    data[at.get(place, first_value + 9)] ^= 0x10
    file.write_bytes(data)
    assert run(copied("in", file_format="parquet"), runtime="native")["exitCode"] in (1, 2)
    assert file.name in fail(copied("in", file_format="parquet"))
    assert len(rows()) == 300


@pytest.mark.parametrize(
    "query",
    [
        "WITH s AS ({0}) SELECT k FROM s WHERE total = (SELECT MAX(total) FROM s)",
        "SELECT k FROM t GROUP BY k HAVING SUM(d) = (SELECT MAX(total) FROM ({0}))",
        "SELECT a.k FROM ({0}) a JOIN ({0}) b ON a.total = b.total WHERE b.k = 0",
    ],
)
@pytest.mark.parametrize("command_line", [False, True])
def test_a_sum_of_doubles_equals_itself(query, command_line):
    """Threads would deal out the rows differently each time."""
    values = "SELECT i % 2 AS k, sqrt(i) / (1 + i % 2) AS d FROM range(3000000) t(i)"
    duckdb.sql(f"COPY ({values}) TO 'in.parquet' (ROW_GROUP_SIZE 10000)")
    document = queried(query.format("SELECT k, SUM(d) AS total FROM t GROUP BY k"))
    for _ in range(3):
        if command_line:
            assert command("preview", "b", save(document)).output.endswith("1 row(s).\n")
        else:
            natively(document)
            assert rows() == [(0,)]


def test_statistics_replace_no_value():
    pq.write_table(pa.table({"d": [1.0, math.nan, 1.0]}), "in.parquet")
    natively(queried("SELECT * FROM t"))
    assert repr(rows()) == "[(1.0,), (nan,), (1.0,)]"
    natively(queried("SELECT COUNT(*) AS n, MAX(d) AS most FROM t WHERE d > 2"))
    assert repr(rows()) == "[(1, nan)]"
    texts = ["m", "m", "a" * 5000, "z" * 5000]
    pq.write_table(pa.table({"s": texts}), "in.parquet", row_group_size=2)
    natively(copied("in.parquet"))
    assert table()["s"].to_pylist() == texts


def test_a_csv_schema_types_a_header_in_another_case(runtime):
    Path("in.csv").write_text("ID,Amount\n1,2.5\n")
    document = copied("in.csv", schema=flat(id="int", amount="double"))
    succeed(document, runtime=runtime)
    assert table().to_pylist() == [{"id": 1, "amount": 2.5}]
    Path("in.csv").write_text("ID,Amount\n1,oops\n")
    assert "'oops' in column 'amount' does not fit the type double" in fail(document, runtime=runtime)


def test_a_json_schema_finds_a_key_in_another_case(runtime):
    Path("in.json").write_text('{"ID": 1, "note": "Id", "\\u00c9": true}\n{"note": "x"}\n')
    document = copied("in.json", schema=flat(id="int", note="string", é="boolean"))
    succeed(document, runtime=runtime)
    assert table().to_pylist() == [{"id": 1, "note": "Id", "é": True}, {"id": None, "note": "x", "é": None}]
    long = "a_very_long_name_" * 20
    Path("in.json").write_text(f'{{"{long[:170] + long[170:].upper()}" : 1}}')
    succeed(copied("in.json", schema=flat(**{long: "int"})), runtime=runtime)
    assert table().to_pylist() == [{long: 1}]
    Path("in").mkdir()
    for name, key in (("a", "id"), ("b", "ID")):
        Path(f"in/{name}.json").write_text(f'{{"{key}": 1}}\n')
    error = fail(copied("in", file_format="json", schema=flat(id="int")), runtime=runtime)
    assert "the schema's field 'id' is spelled 'ID' in" in error


@pytest.mark.spark
def test_a_nested_json_key_in_another_case():
    Path("in.json").write_text('[\n {"Buyer": {"NAME": "a"}, "other": {"name": 1}}\n]')
    buyer = '{"type": "record", "name": "b", "fields": [{"name": "name", "type": "string"}]}'
    avro = f'{{"type": "record", "name": "r", "fields": [{{"name": "buyer", "type": {buyer}}}]}}'
    succeed(copied("in.json", schema={"type": "avro", "literal": avro}))
    assert table().to_pylist() == [{"buyer": {"name": "a"}}]


@pytest.mark.spark
@pytest.mark.parametrize(
    ("value", "query", "expected"),
    [
        ("'A' COLLATE UTF8_LCASE", "SELECT v = 'a' AS x FROM t", True),
        ("INTERVAL 2 DAYS", "SELECT CAST(v AS STRING) AS x FROM t", "INTERVAL '2' DAY"),
    ],
)
def test_parquet_from_spark_has_the_types_of_its_footer(value, query, expected):
    succeed(pipeline({"a": sql(f"SELECT {value} AS v") | write("typed")}))
    assert "footer gives Spark other types" in succeed(queried(query, "typed"))["runtimeReason"]
    assert rows() == [(expected,)]


@pytest.mark.spark
def test_date_arithmetic_with_no_alias_is_not_misnamed():
    document = pipeline({"a": sql("SELECT DATE '2024-03-01' AS day"), "b": sql("SELECT day - 1 FROM a", "a") | write()})
    assert "day - 1" in fail(document, runtime="native", code=2)


def test_the_last_date_and_time():
    last = {"day": pa.array([2**31 - 1], pa.date32()), "ts": pa.array([2**63 - 1], pa.timestamp("us", "UTC"))}
    pq.write_table(pa.table(last), "in.parquet")
    succeed(queried("SELECT CAST(day AS STRING) AS s, YEAR(day) AS y, YEAR(ts) AS other FROM t"))
    assert rows() == [("+5881580-07-11", 5881580, 294247)]
    assert "overflow" in fail(queried("SELECT ts + INTERVAL 1 DAY AS later FROM t"))


@pytest.mark.spark
def test_extreme_doubles_and_early_times_are_spelt_as_on_spark():
    draw = random.Random(1)
    numbers = [2e23, -1.7e18, 1e23, *(2.0**power for power in range(-1074, 1024))]
    numbers += [2 ** draw.uniform(52, 91) for _ in range(5000)] + [5e-324 * draw.getrandbits(n) for n in range(1, 53)]
    days = [-719_163, -719_528, -719_529, *(-draw.randrange(719_000, 10**7) for _ in numbers[3:])]
    times = pa.array([day * 86_400_000_000 + n * 1001 for n, day in enumerate(days)], pa.timestamp("us", "UTC"))
    pq.write_table(pa.table({"d": numbers, "day": pa.array(days, pa.date32()), "ts": times}), "in.parquet")
    written = []
    for runtime in ("native", "spark"):
        succeed(queried("SELECT *, CAST(ts AS STRING) AS s FROM t", file_format="csv"), runtime=runtime)
        written.append(sorted(text_of().splitlines()))
    if not str(SparkContext._jvm.System.getProperty("java.version")).startswith("17"):
        written = [sorted((float(n), rest) for n, rest in (row.split(",", 1) for row in rows)) for rows in written]
    assert written[0] == written[1]


@pytest.mark.spark
@pytest.mark.parametrize(
    ("names", "query"),
    [
        ("aa", "SELECT * FROM t"),
        ("ab", "SELECT * FROM t GROUP BY 1, 2"),
        ("ab", "WITH unused AS (SELECT a, COUNT(*) AS n FROM t) SELECT * FROM t"),
        ("ab", "WITH unused AS (SELECT nothing FROM t) SELECT * FROM t"),
    ],
)
def test_what_spark_refuses_is_refused(names, query):
    pq.write_table(pa.table([[1], [2]], list(names)), "in.parquet")
    assert fail(queried(query)) == fail(queried(query), runtime="spark")
    assert not Path("out").exists()


@pytest.mark.spark
def test_a_whole_number_on_its_way_through_a_float_to_a_double():
    query = "SELECT CAST(CAST(id AS FLOAT) AS DOUBLE) AS x FROM range(1699147800, 1699147801)"
    succeed(pipeline({"a": sql(query) | write()}))
    assert table().to_pylist() == [{"x": 1699147800.0}]


@pytest.mark.parametrize("header", [True, False])
def test_a_line_break_in_the_first_row_of_a_spreadsheets_csv(runtime, header):
    Path("in.csv").write_bytes(b'a,"net\nprice"\r\nb,c\r\nd,\r\n')
    succeed(copied("in.csv", header=header), runtime=runtime)
    assert [tuple(row.values()) for row in table().to_pylist()][-2:] == [("b", "c"), ("d", None)]


def lake(store):
    return folder_as_catalog() if store == "iceberg" else {}


def floats_in(store):
    """An input of a table with NaN in its second row and -0.0 in its third, and the table's name in SQL."""
    values, path = [1.0, math.nan, -0.0], str(Path("in.parquet" if store == "parquet" else "table").absolute())
    nested = pa.array([{"in side": {"x": each}} for each in values])
    columns = {"id": [1, 2, 3], "d": values, "f": pa.array(values, pa.float32()), "st": nested}
    pq.write_table(pa.table(columns | {"plain": [0.0, 1.0, 2.0]}), "in.parquet")
    source = read(path, store) if store == "parquet" else {"input": {"type": store, "path": path}}
    if store == "orc":
        with closing(spark_session()) as session:
            session.spark.read.parquet(str(Path("in.parquet").absolute())).write.orc(path)
        source = sql(f"FROM orc.`{path}`")
    elif store != "parquet":
        succeed(pipeline({"a": read("in.parquet") | {"planner": {"type": "append"}, "output": source["input"]}}))
    return source, "lake.table" if store == "iceberg" else f"{store}.`{path}`"


@pytest.mark.spark
@pytest.mark.parametrize("store", ["parquet", "delta", pytest.param("iceberg", marks=pytest.mark.soak)])
def test_spark_skips_no_file_whose_only_match_is_nan_or_a_negative_zero(store):
    source, own = floats_in(store)
    tests = [f"{column} {test}" for column in ("d", "f", "st.`in side`.x") for test in ("> 2", "= 0")]
    query = " UNION ALL ".join(f"SELECT id FROM t WHERE {each}" for each in tests)
    within = f"WITH t AS (FROM {own}) {query} UNION ALL SELECT (SELECT max(id) FROM {own} WHERE d > 2)"
    hidden = "x._pos" if store == "iceberg" else "_metadata.file_size"
    named = f"SELECT id FROM {own} x WHERE x.d > 2 AND {hidden} >= 0"
    steps = {"t": source, "b": sql(query, "t") | write(), "c": sql(within) | write("c"), "d": sql(named) | write("d")}
    succeed(pipeline(steps, application=lake(store)), runtime="spark")
    assert sorted(rows()) == [(2,)] * 3 + [(3,)] * 3
    assert (sorted(rows("c")), rows("d")) == ([(2,)] * 4 + [(3,)] * 3, [(2,)])


@pytest.mark.spark
@pytest.mark.parametrize("store", ["parquet", "orc", "delta", "iceberg"])
@pytest.mark.spark_cases(1)
def test_a_command_misses_no_nan_and_no_negative_zero(store):
    source, table = floats_in(store)

    def copying(select, view="SELECT 1"):
        command = f"INSERT OVERWRITE DIRECTORY '{Path('out').absolute()}' USING parquet SELECT id FROM {select}"
        steps = {"t": source, "define": sql(f"CREATE TEMPORARY VIEW v AS {view}", "t")}
        steps["a"] = sql(command, "t", "define") | {"print.data.enabled": True}
        return pipeline(steps, application=lake(store))

    at_risk = [
        (copying(f"{table} WHERE d > 2"), 2),
        (copying(f"{table} WHERE d = 0"), 3),
        (copying("v", f"SELECT id FROM {table} WHERE d > 2"), 2),
        (copying("v WHERE e > 2", f"SELECT id, d AS e FROM {table}"), 2),
        (copying(f"{table} AS y(id, e, g, h, p) WHERE e = 0"), 3),
        (copying(f"{table} JOIN v USING (d)", "SELECT d FROM t WHERE d = 0"), 3),
        (copying(f"{table} NATURAL JOIN v", "SELECT d FROM t WHERE d = 0"), 3),
        (copying(f"(SELECT 9 id, 7d e, 7f g, null h, 7d p UNION ALL FROM {table}) WHERE e = 0"), 3),
    ]
    safe = [
        (copying(f"{table} WHERE plain > 1"), 3),
        (copying("t WHERE d > 2"), 2),
        (copying("v ORDER BY e DESC LIMIT 1", f"SELECT id, d AS e FROM {table}"), 2),
        (copying(f"(SELECT if(isnan(max(d)), 2, 0) AS id FROM {table})"), 2),
    ]
    for document, _ in at_risk if store == "iceberg" else ():
        assert "'d' holds NaN or -0.0" in fail(document)
    for document, expected in safe if store == "iceberg" else at_risk:
        succeed(document)
        assert rows() == [(expected,)]


@pytest.mark.spark
@pytest.mark.soak
@pytest.mark.parametrize("store", ["delta", "iceberg"])
def test_a_command_misses_no_negative_zero_however_it_names_its_table(store):
    source, table = floats_in(store)
    copy = f"INSERT OVERWRITE DIRECTORY '{Path('out').absolute()}' USING parquet SELECT id FROM {{}} WHERE d = 0"
    earlier = "VERSION AS OF 0" if store == "delta" else "VERSION AS OF 'main'"
    commands = [
        copy.format(f"{table} {earlier}"),
        copy.format("IDENTIFIER('v' || '')"),
        f'EXECUTE IMMEDIATE "{copy.format(table)}"',
        f"BEGIN {copy.format(table)}; END",
    ]
    for text in commands:
        steps = {"t": source, "define": sql(f"CREATE TEMPORARY VIEW v AS FROM {table}", "t")}
        document = pipeline(steps | {"a": sql(text, "define") | {"print.data.enabled": True}}, application=lake(store))
        if store == "iceberg":
            assert "'d' holds NaN or -0.0" in fail(document)
        else:
            succeed(document)
            assert rows() == [(3,)], text


@pytest.mark.spark
def test_a_command_whose_name_is_computed_runs_once():
    with closing(spark_session()) as session:
        session.sql(f"CREATE TABLE IDENTIFIER('on' || 'ce') (n INT) USING parquet LOCATION '{Path('once').absolute()}'")
        session.sql("INSERT INTO IDENTIFIER('on' || 'ce') SELECT explode(array(1))")
        session.sql("EXECUTE IMMEDIATE 'INSERT INTO once SELECT ? FROM range(1)' USING 2")
        assert sorted(map(tuple, session.sql("FROM once").collect())) == [(1,), (2,)]
        session.sql("DROP TABLE IDENTIFIER('on' || 'ce')")


@pytest.mark.spark
def test_neither_a_cache_nor_a_temporary_view_hides_nan():
    source, table = floats_in("parquet")
    views = {
        "by_text": f"AS SELECT * FROM {table}",
        "by_format": f"USING parquet OPTIONS (path '{source['input']['path']}')",
    }
    steps = {f"define_{name}": sql(f"CREATE TEMPORARY VIEW {name} {text}") for name, text in views.items()}
    steps |= {"t": source, "cache": sql("CACHE TABLE cached AS SELECT * FROM t", "t")}
    query = " UNION ALL ".join(f"SELECT '{name}' AS way, id FROM {name} WHERE d > 2" for name in (*views, "cached"))
    succeed(pipeline(steps | {"b": sql(query, *steps) | write()}))
    assert sorted(rows()) == [("by_format", 2), ("by_text", 2), ("cached", 2)]


def test_a_gzipped_file_keeps_its_partition_when_another_step_reads_it_alone():
    Path("in/day=7").mkdir(parents=True)
    Path("in/day=7/a.csv.gz").write_bytes(gzip.compress(b"n,m\n1,2\n"))
    steps = {f"alone{n}": read("in/day=7/a.csv.gz", "csv") | write(f"out{n}") for n in range(3)}
    natively(pipeline({"whole": read("in", "csv") | write()} | steps))
    assert rows() == [("1", "2", 7)]


@pytest.mark.parametrize(
    ("statistic", "cause"),
    [
        ("MEDIAN(zero)", "both zeros"),
        *((each, "whose terms cancel") for each in ("COVAR_SAMP(x, huge)", "CORR(x, huge)", "COVAR_POP(up, bent)")),
    ],
)
def test_a_statistic_that_the_order_of_the_rows_decides_is_left_to_spark(statistic, cause):
    columns = {"zero": [0.0, -0.0, 0.0], "x": [0.1, -2.0, 0.3], "huge": [1e13 + 0.01, 1e13, 1e13 + 0.03]}
    columns |= {"up": [1.0, 2.0, 3.0], "bent": [1.0, 4.0, 1.0]}
    pq.write_table(pa.table(columns), "in.parquet")
    assert cause in run(queried(f"SELECT {statistic} AS x FROM t"), runtime="native")["error"]


@pytest.mark.parametrize("cast", ["CAST", "TRY_CAST"])
def test_a_decimal_that_a_double_rounds_to_a_whole_number_is_left_to_spark(cast):
    query = f"SELECT {cast}(CAST('{{}}' AS DECIMAL(38, 18)) AS INT) AS n"
    natively(pipeline({"a": sql(query.format("-1.999999999")) | write()}))
    assert rows() == [(-1,)]
    near = pipeline({"a": sql(query.format("-1.99999999999999997")) | write()})
    assert "so near a whole number" in run(near, runtime="native")["error"]


def test_a_row_group_of_null_decimals_neither_hides_a_misfit_nor_is_decoded_twice(monkeypatch):
    def save(number):
        values = pa.array([None, number], pa.decimal128(12, 2)).view(pa.decimal128(9, 2))
        pq.write_table(pa.table({"m": values}), "in.parquet", row_group_size=1)

    decoded, decodes = [], damage._decodes
    monkeypatch.setattr(damage, "DECODED_TWICE_BYTES", 0)
    monkeypatch.setattr(damage, "_decodes", lambda *given: decoded.append(given[-1]) or decodes(*given))
    save(1)
    natively(queried("SELECT m FROM t"))
    assert decoded == [[]]
    save(15_000_000)
    assert "seems damaged" in run(queried("SELECT m FROM t"), runtime="native")["error"]


@pytest.mark.parametrize("place", ["value", "nested value", "value with no bounds", "footer"])
@pytest.mark.parametrize("is_large", [False, True])
def test_a_decimal_that_disagrees_with_its_type_is_left_to_spark(monkeypatch, place, is_large):
    def save(number):
        values = pa.array([number, 2], pa.decimal128(12, 2)).view(pa.decimal128(9, 2))
        table = pa.table({"m": pa.ListArray.from_arrays([0, 2], values) if "nested" in place else values})
        pq.write_table(table, "in.parquet", write_statistics="no bounds" not in place)

    if is_large:
        monkeypatch.setattr(damage, "DECODED_TWICE_BYTES", 0)
    save(1)
    natively(queried("SELECT m FROM t"))
    if place == "footer":  # The first of the two scales.
        Path("in.parquet").write_bytes(Path("in.parquet").read_bytes().replace(b"\x15\4\x15\x12", b"\x15\6\x15\x12", 1))
    else:
        save(15_000_000)
    assert "seems damaged" in run(queried("SELECT m FROM t"), runtime="native")["error"]
