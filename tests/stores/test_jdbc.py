"""PostgreSQL and SQLite as inputs and outputs, and Derby for every other database."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from envelope_engine.connectors.jdbc import postgres_copy
from envelope_engine.connectors.jdbc.postgres import connection_info
from envelope_engine.core.errors import ConfigError
from envelope_engine.engine.graph import used_columns
from envelope_engine.runtime.jvm import jars
from envelope_engine.spec.options.stores.jdbc import JdbcConnection
from support.invalid import ONE
from support.parity import comparable, hostile_table
from support.pipelines import derive, fail, loaded, metric, pipeline, read, rows, save, sql, succeed, table, write
from support.processes import envelope
from support.stores import HISTORY, Store, records

SQLITE = {"type": "jdbc", "url": "jdbc:sqlite:data.db"}

H2 = "com.h2database:h2:2.3.232"


def to(output, planner="append"):
    return {"planner": {"type": planner} if isinstance(planner, str) else planner, "output": output}


def in_sqlite(script):
    with closing(sqlite3.connect("data.db")) as connection:
        connection.executescript(script)


def test_hostile_values_and_names_reach_postgres_whole(postgres, runtime):
    data = hostile_table().append_column('we"ird %s $1; --', pa.repeat("\\.", 69))
    pq.write_table(data, "in.parquet")
    name = '"Odd""; DROP TABLE t; --%"'
    succeed(pipeline({"a": read("in.parquet") | to(postgres.options(tablename=name))}), runtime=runtime)
    stored = [dict(zip(data.column_names, row, strict=True)) for row in postgres(f"SELECT * FROM {name}")]
    assert comparable(pa.Table.from_pylist(stored, data.schema)) == comparable(data)


def test_postgres_gives_its_rows_whole_in_many_blocks(postgres, monkeypatch, runtime):
    monkeypatch.setattr(postgres_copy, "BLOCK_BYTES", 1)
    text = "chr(65279) || repeat(E'\"\\n', n % 50 + 20000 * (n = 7)::int)"
    postgres(f"CREATE TABLE t AS SELECT {text} AS s, n FROM generate_series(1, 5000) n")
    succeed(pipeline({"a": {"input": postgres.options(tablename="t")} | write()}), runtime=runtime)
    assert sorted(rows()) == sorted(postgres("SELECT * FROM t"))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT sum(N * 2) FROM a", [(6,)]),
        ("SELECT count(*) FROM a", [(2,)]),
        ("SELECT x.s, row_number() OVER (ORDER BY n) r FROM a x JOIN a y USING (n) ORDER BY 2", [("1", 1), ("2", 2)]),
    ],
)
def test_a_column_that_no_query_names_is_not_fetched(postgres, query, expected):
    source = postgres.options(query="SELECT n, 1 / (n - 2) AS fails, n::text AS s FROM generate_series(1, 2) n")
    succeed(pipeline({"a": {"input": source}, "b": sql(query, "a") | write()}), runtime="native")
    assert rows() == expected


@pytest.mark.parametrize(
    "reader",
    [
        sql("SELECT /* all */ * FROM a", "a"),
        sql("SELECT n, x.* EXCEPT (n) FROM a x", "a"),
        sql("SELECT p, q FROM a AS x(p, q)", "a"),
        sql("SELECT n, count(*) * 7 FROM a NATURAL JOIN (SELECT 1 AS n) GROUP BY n", "a"),
        derive("passthrough", "a"),
    ],
)
def test_a_column_that_is_used_without_its_name_is_fetched(postgres, reader):
    source = postgres.options(query="SELECT 1 AS n, 7 AS other")
    succeed(pipeline({"a": {"input": source}, "b": reader | write()}), runtime="native")
    assert rows() == [(1, 7)]


def test_a_column_that_only_a_metric_uses_is_fetched(postgres):
    steps = {"a": {"input": postgres.options(query="SELECT 1 AS n, 7 AS other")}, "b": sql("SELECT n FROM a", "a")}
    quality = {"metrics": [metric("m", "MAX_NUMBER", "a", "other")]}
    assert succeed(pipeline(steps, quality=quality), runtime="native")["metrics"] == {"m": 7}


def test_a_column_left_unread_by_mistake_gives_no_value(postgres, monkeypatch):
    monkeypatch.setattr(used_columns, "_words_for_columns", lambda *_: {"n"})
    steps = {
        "a": {"input": postgres.options(query="SELECT 1 AS n, 7 AS other")},
        "b": sql("SELECT * FROM a", "a") | write(),
    }
    assert "the unread column 'other' needs Spark" in fail(pipeline(steps), runtime="native")


@pytest.mark.timeout(60)
def test_an_early_value_that_needs_spark_ends_the_copy(postgres, monkeypatch, caplog):
    monkeypatch.setattr(postgres_copy, "BLOCK_BYTES", 1)
    source = postgres.options(query="SELECT 'infinity'::date AS day, generate_series(1, 2000000000) AS n")
    assert "an infinite date" in fail(pipeline({"a": {"input": source} | write()}), runtime="native", code=2)
    assert [record for record in caplog.records if record.name.startswith("psycopg")] == []


def test_hostile_values_come_back_from_sqlite_whole(runtime):
    data = hostile_table().drop_columns(["d", "tiny", "small", "i", "k"])
    pq.write_table(data, "in.parquet")
    succeed(pipeline({"a": read("in.parquet") | to(SQLITE | {"tablename": "my table"})}), runtime=runtime)
    succeed(pipeline({"a": {"input": SQLITE | {"tablename": "my table"}} | write()}), runtime=runtime)
    assert comparable(table()) == comparable(data)


@pytest.mark.spark
def test_a_decimal_of_over_38_digits_keeps_its_fraction(postgres):
    source = postgres.options(query='SELECT 1.25::numeric(50,2) AS "a b", 2.5::numeric AS c')
    succeed(pipeline({"a": {"input": source} | write()}))
    assert rows() == [(Decimal("1.25"), Decimal("2.5"))]


@pytest.mark.spark
def test_an_infinite_time_is_named(postgres):
    postgres("""CREATE TABLE prices (valid_from timestamp, valid_to timestamp);
        INSERT INTO prices VALUES ('2020-01-01', '2021-01-01'), ('2021-01-01', 'infinity')""")
    steps = {"a": {"input": postgres.options(tablename="prices")}, "b": sql("SELECT * FROM a", "a") | write()}
    assert "step 'a': the column \"valid_to\" holds 'infinity'" in fail(pipeline(steps))
    query = "SELECT nullif(valid_to, 'infinity') AS valid_to FROM prices"
    succeed(pipeline({"a": {"input": postgres.options(query=query)} | write()}))
    assert {str(time) for [time] in rows()} == {"2021-01-01 00:00:00", "None"}


@pytest.mark.spark
def test_a_table_with_postgres_own_types_keys_and_defaults(postgres):
    postgres("""CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('ok', 'sad');
        CREATE TABLE shop.orders (id uuid PRIMARY KEY, n serial, doc jsonb, mood mood, tags text[], raw bytea,
          price numeric(6,2), at timestamp, made date NOT NULL DEFAULT '2020-01-01')""")
    key = "00000000-0000-0000-0000-00000000000a"
    for price in ("1.5D", "2.25D"):
        query = rf"""SELECT '{key}' AS ID, '{{"a": 1}}' AS doc, 'sad' AS mood, array('a"b', NULL, 'c\\,') AS tags,
            X'00FF' AS raw, {price} AS price, TIMESTAMP '2024-03-31 02:30:00' AS at"""
        succeed(pipeline({"a": sql(query) | to(postgres.options(tablename="Shop.Orders"), "upsert")}))
    moment = datetime(2024, 3, 31, 2, 30)  # noqa: DTZ001
    assert postgres("SELECT * FROM shop.orders") == [
        (UUID(key), 1, {"a": 1}, "sad", ['a"b', None, "c\\,"], b"\0\xff", Decimal("2.25"), moment, date(2020, 1, 1))
    ]


@pytest.mark.spark
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT 2 AS id, 1.005D AS price", "1.005 does not fit the table's column 'price' of type decimal(6,2)"),
        ("SELECT 2 AS id, 'toolong' AS code", "value too long for type character varying(3)"),
        ("SELECT 2 AS id, TIMESTAMP '2024-01-01 00:00:00.5' AS at", "column 'at' of type timestamp(0)"),
        ("SELECT 'x' AS code", "the table's column 'id' needs a value, and the step has no such column"),
        ("SELECT CAST(NULL AS INT) AS id", "the table's column 'id' cannot be null"),
        ("SELECT 2 AS id UNION ALL SELECT 1", "duplicate key value violates unique constraint"),
    ],
)
def test_rows_that_do_not_fit_change_nothing(postgres, query, cause):
    postgres("CREATE TABLE t (id int PRIMARY KEY, price numeric(6,2), code varchar(3), at timestamptz(0))")
    postgres("INSERT INTO t VALUES (1)")
    error = fail(pipeline({"a": sql(query) | to(postgres.options(tablename="t"))}))
    assert cause in error
    assert (postgres("SELECT id FROM t"), [name for name in postgres.tables() if "stage" in name]) == ([(1,)], [])


@pytest.mark.spark
def test_history_reads_only_the_rows_of_arriving_keys(request):
    store = Store(request, "postgres spark")
    store.apply(HISTORY, records((1, 1, "a")))
    # Reading the other row would fail.
    store.database("ALTER TABLE t ADD big numeric; INSERT INTO t (key, time, big) VALUES (2, 1, 1e40)")
    store.apply(HISTORY, records((1, 2, "b")))
    assert store.rows("key", "time", "flag") == [(1, 1, "N"), (1, 2, "Y"), (2, 1, None)]


@pytest.mark.parametrize(
    "source",
    [
        {"tablename": "T"},
        {"tablename": "(SELECT * FROM t) sub"},
        {"query": "SELECT * FROM t -- all"},
        {"tablename": "t", "partition.column": "id", "partition.count": 3},
        {"query": "SELECT * FROM t;", "partition.column": "at"},
    ],
)
def test_the_postgres_input(postgres, source, runtime):
    postgres("""CREATE TABLE t AS SELECT nullif(n, 5) AS "Id", '2024-01-01Z'::timestamptz + n * interval '1 hour' AS at
        FROM generate_series(1, 20) n""")
    succeed(pipeline({"a": {"input": postgres.options(**source)} | write()}), runtime=runtime)
    assert sorted(rows(), key=lambda row: row[1]) == [
        (None if n == 5 else n, datetime(2024, 1, 1, n, tzinfo=UTC)) for n in range(1, 21)
    ]
    assert (len(list(Path("out").glob("part-*"))) > 1) == ("partition.column" in source and runtime == "spark")


@pytest.mark.spark
def test_an_input_is_read_once_and_before_a_later_step_changes_its_table(postgres):
    postgres("CREATE TABLE t AS SELECT 1 AS n")
    source = {"input": postgres.options(tablename="t")}
    steps = {
        "old": source,
        "add": sql("SELECT 2 AS n", "old") | to(postgres.options(tablename="t")),
        "new": source | {"dependencies": ["add"]},
        "both": sql("SELECT (SELECT sum(n) FROM old) AS a, (SELECT sum(n) FROM new) AS b", "new") | write(),
    }
    succeed(pipeline(steps))
    assert rows() == [(1, 3)]


@pytest.mark.parametrize("side", ["output", pytest.param("input", marks=pytest.mark.spark)])
def test_a_wrong_password_is_named_but_never_shown(postgres, monkeypatch, side):
    monkeypatch.setenv("DB_PASSWORD", "wrong-secret")
    options = postgres.options(tablename="t")
    error = fail(pipeline({"a": ONE | to(options) if side == "output" else {"input": options} | write()}))
    assert 'password authentication failed for user "loader"' in error
    assert "wrong-secret" not in Path("report.json").read_text()


def test_jdbc_urls_become_libpq_settings():
    url = "jdbc:postgresql://a.example.com:5433,[2001:db8::1]/my%20db?ssl=true&currentSchema=x&user=u"
    info = connection_info(JdbcConnection.read({"url": url, "password": "p w"}))
    for part in ["host=a.example.com,2001:db8::1", "port=5433,5432", "dbname='my db'", "sslmode=verify-full", "path=x"]:
        assert part in info
    with pytest.raises(ConfigError, match="parameter 'sslMode' is not supported in an output; did you mean 'sslmode'"):
        loaded(pipeline({"a": ONE | to({"type": "jdbc", "url": f"{url}&sslMode=require", "tablename": "t"})}))


def test_sqlite_values_are_checked_against_their_columns(runtime):
    in_sqlite("""CREATE TABLE t (n INTEGER, day DATE, loose);
        INSERT INTO t VALUES (1, '2024-01-31', 1), (5000000000, NULL, 2.5)""")
    succeed(pipeline({"a": {"input": SQLITE | {"query": "SELECT *, n + 1 AS m FROM t"}} | write()}), runtime=runtime)
    assert rows() == [(1, date(2024, 1, 31), 1.0, 2), (5_000_000_000, None, 2.5, 5_000_000_001)]
    in_sqlite("INSERT INTO t VALUES (1.5, NULL, NULL)")
    error = fail(pipeline({"a": {"input": SQLITE | {"tablename": "t"}} | write()}), runtime=runtime)
    assert "the column 'n' holds 1.5, which is no bigint" in error


@pytest.mark.spark
def test_sqlite_refuses_what_it_would_change():
    in_sqlite("CREATE TABLE t (x REAL, m DECIMAL(30,2))")
    assert "NaN as null" in fail(pipeline({"a": sql("SELECT double('NaN') AS x") | to(SQLITE | {"tablename": "t"})}))
    long = sql("SELECT 12345678901234567.89 AS m") | to(SQLITE | {"tablename": "t"})
    assert "does not fit" in fail(pipeline({"a": long}))
    assert "no SQLite database at" in fail(
        pipeline({"a": {"input": SQLITE | {"url": "jdbc:sqlite:x", "query": "q"}} | write()})
    )


@pytest.mark.spark
def test_any_other_database_is_read_and_appended_to(tmp_path):
    derby = {"type": "jdbc", "url": f"jdbc:derby:memory:{tmp_path.name};create=true", "tablename": "t"}
    for _ in range(2):
        succeed(pipeline({"a": ONE | to(derby)}))
    succeed(pipeline({"a": {"input": derby} | write()}))
    assert rows() == [(1,), (1,)]
    assert "is not a plain name" in fail(pipeline({"a": ONE | to(derby | {"tablename": "t; DROP TABLE t"})}))


@pytest.mark.spark
def test_dataquality_tables_and_sql_checks(postgres):
    postgres("CREATE SCHEMA geo; CREATE TABLE geo.quakes AS SELECT generate_series(1, 4) AS depth")
    in_sqlite("CREATE TABLE towns (name TEXT); INSERT INTO towns VALUES ('Oslo'), (NULL)")
    Path("dq.conf").write_text(f"""
        Databases: [
          {{ id: PG, type: DB, subtype: POSTGRES, config: {{ host: {json.dumps(postgres.url.partition("//")[2])},
             user: loader, password: ${{DB_PASSWORD}}, schema: geo }} }}
          {{ id: LITE, subtype: SQLITE, config: {{ host: data.db }} }} ]
        Sources: [ {{ id: Q, type: TABLE, database: PG, table: quakes }}
                   {{ id: T, type: TABLE, database: LITE, table: towns }} ]
        Metrics: [ {{ id: deep, name: MAX_NUMBER, config: {{ file: Q, columns: [depth] }} }}
                   {{ id: gaps, name: NULL_VALUES, config: {{ file: T, columns: [name] }} }} ]
        Checks: [
          {{ id: a, type: sql, subtype: COUNT_EQ_ZERO, config: {{ source: PG,
             query: "select count(*) from geo.quakes where depth::text ~ '9'" }} }}
          {{ id: b, type: sql, subtype: COUNT_EQ_ZERO, config: {{ source: LITE,
             query: "select count(*) from towns" }} }} ]
    """)
    report = succeed("dq.conf")
    assert report["metrics"] == {"deep": 4, "gaps": 1}
    assert {name: result["status"] for name, result in report["checks"].items()} == {"a": "Success", "b": "Failure"}


def test_upsert_and_delete_with_a_staging_schema(postgres, runtime):
    postgres("CREATE SCHEMA work")
    output = postgres.options(tablename="t") | {"staging.schema": "work"}
    for planner, given in (("upsert", {1: "é", 2: "", 3: "c"}), ("upsert", {1: None, 4: '"'}), ("delete", {3: ""})):
        pq.write_table(pa.table({"key": list(given), "value": list(given.values())}), "a.parquet")
        step = read("a.parquet") | {"planner": {"type": planner, "fields.key": ["key"]}, "output": output}
        succeed(pipeline({"a": step}), runtime=runtime)
    assert postgres("SELECT * FROM t ORDER BY key") == [(1, None), (2, ""), (4, '"')]
    tables = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('public', 'work') ORDER BY 1"
    assert postgres(tables) == [("public", "t"), ("work", "envelope_publishes")]


def test_a_query_that_fails_after_many_rows_gives_none(postgres):
    source = postgres.options(query="SELECT 1 / (90000 - n) AS n FROM generate_series(1, 99999) n")
    assert "PostgreSQL: division by zero" in fail(pipeline({"a": {"input": source} | write()}), runtime="native")


@pytest.mark.soak
@pytest.mark.spark
def test_a_driver_that_spark_lacks_comes_by_coordinates_or_path(tmp_path):
    h2 = {"type": "jdbc", "url": f"jdbc:h2:{tmp_path}/shop", "tablename": "t"}
    assert "set 'driver' to its jar" in fail(pipeline({"a": ONE | to(h2 | {"url": "jdbc:unknown:shop"})}))
    for _ in range(2):
        succeed(pipeline({"a": ONE | to(h2 | {"driver": H2})}))
    file = save(pipeline({"a": {"input": h2 | {"driver": str(jars.named_by_user(H2))}} | write()}))
    assert (envelope("run", file).returncode, rows()) == (0, [(1,), (1,)])


@pytest.mark.spark
@pytest.mark.soak
def test_such_a_drivers_own_error_is_shown():
    source = {
        "type": "jdbc",
        "url": "jdbc:h2:mem:",
        "driver": H2,
        "query": "SELECT 1 / (3 - x) FROM system_range(1, 5)",
    }
    assert "Division by zero" in envelope("run", save(pipeline({"a": {"input": source} | write()}))).stderr


@pytest.mark.soak
@pytest.mark.spark
def test_a_time_with_no_zone_is_not_shifted_by_the_machines(monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    query = "SELECT TIMESTAMP '2020-03-08 02:30:00' AS skipped_there"
    source = {"type": "jdbc", "url": "jdbc:h2:mem:", "driver": H2, "query": query}
    assert envelope("run", save(pipeline({"a": {"input": source} | write()}))).returncode == 0
    assert rows() == [(datetime(2020, 3, 8, 2, 30, tzinfo=UTC),)]


@pytest.mark.spark
@pytest.mark.soak
def test_a_driver_in_spark_jars_is_found(tmp_path):
    output = {"type": "jdbc", "url": f"jdbc:h2:{tmp_path}/shop", "tablename": "t"}
    application = {"spark.conf.spark.jars": str(jars.named_by_user(H2))}
    done = envelope("run", save(pipeline({"a": ONE | to(output)}, application=application)))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("wanted", ["master", "preferPrimary", "preferSlave"])
def test_postgres_takes_a_server_type_and_gets_no_options_at_startup(postgres, wanted):
    """PgBouncer refuses those."""
    url = f"{postgres.url}?targetServerType={wanted}&options=-c%20work_mem=5MB%20--application-name=a%5C%20b"
    succeed(pipeline({"a": ONE | to(postgres.options(tablename="t") | {"url": url})}), runtime="native")
    query = "SELECT setting, source FROM pg_settings WHERE name IN ('application_name', 'lock_timeout', 'work_mem')"
    succeed(pipeline({"a": {"input": postgres.options(query=query) | {"url": url}} | write()}), runtime="native")
    assert rows() == [("a b", "session"), ("600000", "session"), ("5120", "session")]
