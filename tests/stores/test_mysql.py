"""What is particular to MySQL and MariaDB. The planners' contract is tested with every store's."""

import itertools
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pymysql
import pytest

from envelope_engine.connectors.jdbc.mysql.table import MySqlTable
from envelope_engine.core.errors import ConfigError
from support.dying import run_until
from support.invalid import ONE
from support.mysql import IS_MARIADB
from support.parity import comparable, hostile_table
from support.pipelines import fail, loaded, pipeline, read, rows, save, sql, succeed, table, write
from support.planner_model import NEVER
from support.soak import short_and_long
from support.stores import DELETE, HISTORY, UPSERT, Store, records


@pytest.fixture
def store(request):
    return Store(request, "mysql native")


def reading(mysql, parameters="", **options):
    return pipeline({"a": {"input": mysql.options(**options) | {"url": mysql.url + parameters}} | write()})


def columns(mysql):
    return [row[0] for row in mysql("SHOW COLUMNS FROM t")] if "t" in mysql.tables() else None


def test_hostile_values_and_names_come_back_whole(mysql, runtime):
    data = hostile_table().append_column('we"ird %s; --', pa.repeat("\\'\0\r\n", 69))
    data = data.append_column("raw", pa.repeat(b'\xff"\0\r\n', 69))
    for field in data.schema:
        if pa.types.is_floating(field.type):
            finite = pc.if_else(
                pc.is_finite(data[field.name]), pc.add(data[field.name], pa.scalar(0, field.type)), None
            )
            data = data.set_column(data.schema.get_field_index(field.name), field.name, finite)
    pq.write_table(data, "in.parquet")
    name = '`Odd"; DROP TABLE t; --%`'
    into = {"planner.type": "append", "output": mysql.options(tablename=name)}
    succeed(pipeline({"a": read("in.parquet") | into}), runtime=runtime)
    succeed(reading(mysql, tablename=name), runtime=runtime)
    assert comparable(table()) == comparable(data)


def test_its_own_types_are_read_alike_on_both_runtimes(mysql, runtime):
    mysql(
        """CREATE TABLE t (a tinyint unsigned, b int unsigned, c bigint unsigned, d float, e bit(1), f bit(9),
          g boolean, h year, i time, j enum('x', 'y'), k timestamp(3) NULL, l datetime, m date, n decimal(50,2),
          o varchar(9) CHARACTER SET latin1, p int(4) zerofill);
        INSERT INTO t VALUES (255, 4294967295, 18446744073709551615, 1.2345678, 1, 257, true, 2024, '-800:00:01', 'y',
          '2024-03-10 02:30:00.123', '1582-10-10 23:59:59', '0001-01-01', -1.5, 'é', 7), ()""".replace(
            ", ()", "; INSERT INTO t VALUES ()"
        )
    )
    succeed(reading(mysql, tablename="t"), runtime=runtime)
    assert table().to_pylist() == [
        {
            "a": 255,
            "b": 2**32 - 1,
            "c": 2**64 - 1,
            "d": pa.scalar(1.2345678, pa.float32()).as_py(),
            "e": True,
            "f": b"\1\1",
            "g": True,
            "h": 2024,
            "i": "-800:00:01",
            "j": "y",
            "k": datetime(2024, 3, 10, 2, 30, 0, 123000, UTC),
            "l": datetime(1582, 10, 10, 23, 59, 59, tzinfo=UTC),
            "m": date(1, 1, 1),
            "n": Decimal("-1.50"),
            "o": "é",
            "p": 7,
        },
        dict.fromkeys("abcdefghijklmnop"),
    ]
    assert [str(kind) for kind in table().schema.types[:4]] == ["int16", "int64", "decimal128(20, 0)", "float"]


@pytest.mark.parametrize(
    ("kind", "value", "cause", "parameter", "cured"),
    [
        ("datetime NOT NULL", "'0000-00-00'", "a zero date", "zeroDateTimeBehavior=CONVERT_TO_NULL", None),
        ("date", "'2024-02-00'", "a zero date", "zeroDateTimeBehavior=CONVERT_TO_NULL", None),
        ("tinyint(1)", "5", "a number other than 0 and 1", "tinyInt1isBit=false", 5),
    ],
)
@pytest.mark.spark_cases(1)
def test_a_value_that_spark_lacks_is_named_with_its_cure(mysql, runtime, kind, value, cause, parameter, cured):
    mysql(f"CREATE TABLE t (odd {kind}); INSERT INTO t VALUES ({value})")
    error = fail(reading(mysql, tablename="t"), runtime=runtime)
    assert (f"the column 'odd' holds {cause}" in error, parameter in error) == (True, True), error
    succeed(reading(mysql, f"?{parameter}", tablename="t"), runtime=runtime)
    assert rows() == [(cured,)]


def test_a_filter_in_a_later_step_minds_case(mysql, runtime):
    mysql("CREATE TABLE t (name varchar(9)); INSERT INTO t VALUES ('a'), ('A'), ('á'), ('a ')")
    source = {"input": mysql.options(query='SELECT * FROM t WHERE name <> "b";'), "cache.enabled": False}
    succeed(pipeline({"a": source, "b": sql("SELECT * FROM a WHERE name = 'a'", "a") | write()}), runtime=runtime)
    assert rows() == [("a",)]


@pytest.mark.spark
@pytest.mark.parametrize("by", ["n", pytest.param("at", marks=pytest.mark.soak)])
def test_an_unchanging_table_is_read_in_parts(mysql, by):
    values = ", ".join(f"({n}, '2024-01-{n:02}')" for n in range(1, 21))
    mysql(f"CREATE TABLE t (n int, at datetime); INSERT INTO t VALUES {values}, (NULL, NULL), (0, '0000-00-00')")
    parts = {"partition.column": by, "partition.count": 3, "partition.unchanging": True}
    succeed(reading(mysql, "?zeroDateTimeBehavior=convertToNull", tablename="t", **parts), runtime="spark")
    assert ({row[0] for row in rows()}, len(rows())) == ({None, *range(21)}, 22)
    assert len(list(Path("out").glob("part-*"))) > 1


def test_an_incremental_read_fetches_only_newer_rows(mysql, runtime):
    mysql("CREATE TABLE t (n int, at datetime(6), odd date); INSERT INTO t VALUES (1, '2024-01-01', NULL)")
    mysql("INSERT INTO t VALUES (2, '2024-02-01 10:00:00.5', NULL)")
    source = mysql.options(tablename="t", incremental={"column": "at"})
    document = pipeline({"a": {"input": source} | write(planner="append")})
    succeed(document, runtime=runtime)
    # Reading the first row again would fail.
    mysql("UPDATE t SET odd = '0000-00-00' WHERE n = 1; INSERT INTO t VALUES (3, '2024-02-01 10:00:00.5', NULL)")
    succeed(document, runtime=runtime)
    assert sorted(row[0] for row in rows()) == [1, 2, 3]


def test_keys_in_a_new_table_differ_by_case_and_spaces(store):
    for value in "xy":
        store.apply(UPSERT, records(("a", 1, value), ("A", 1, value), ("a ", 1, value)))
    store.apply(DELETE, [{"key": "A"}])
    assert store.rows("key", "value") == [("a ", "y"), ("a", "y")]


@pytest.mark.parametrize("index", ["PRIMARY KEY", ""])
def test_a_collation_that_ignores_case_changes_no_other_keys_row(store, index):
    store.execute(f'CREATE TABLE t ("key" varchar(9) {index}, time bigint, value text) COLLATE utf8mb4_general_ci')
    store.apply(UPSERT, records(("a", 1, "first"), ("b", 1, "first")))
    store.apply(DELETE, [{"key": "A"}])
    error = store.attempt(UPSERT, records(("A", 2, "other"), ("b", 2, "second")))["error"]
    if index:
        assert ("Duplicate entry 'A'" in error, "differ only in case" in error) == (True, True)
    kept = [("a", "first"), ("b", "first")] if index else [("A", "other"), ("a", "first"), ("b", "second")]
    assert store.rows("key", "value") == kept


def test_an_upsert_overwrites_no_row_that_shares_another_unique_value(store):
    store.execute('CREATE TABLE t ("key" bigint AUTO_INCREMENT PRIMARY KEY, time bigint UNIQUE, value text)')
    store.apply(UPSERT, records((0, 1, "a")))
    assert "Duplicate entry '1'" in store.attempt(UPSERT, records((2, 1, "b")))["error"]
    assert store.rows() == [(0, 1, "a")]


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        ("int unsigned", "-1", "Out of range value for column 'v'"),
        ("int", "3000000000", "3000000000 does not fit the table's column 'v' of type int"),
        ("varchar(3)", "'toolong'", "Data too long for column 'v'"),
        ("varchar(3)", "'abc  '", "Data truncated for column 'v'"),
        ("text CHARACTER SET latin1", "'😀'", "Incorrect string value"),
        ("enum('a')", "'b'", "Data truncated for column 'v'"),
        ("datetime", "TIMESTAMP '2024-01-01 00:00:00.5'", "column 'v' of type timestamp(0)"),
        ("timestamp NULL", "TIMESTAMP '9999-12-31 00:00:00'", "Incorrect datetime value"),
        ("double", "CAST('NaN' AS DOUBLE)", "the column 'v' holds NaN or infinity"),
        ("double(9,2)", "1.005", "1.005 does not fit"),
        ("int) ENGINE = MyISAM -- ", "1", "(MyISAM) has no transactions"),
    ],
)
def test_a_value_that_the_server_would_change_is_refused(mysql, kind, value, cause):
    mysql(f"CREATE TABLE t (v {kind})")
    step = sql(f"SELECT {value} AS v") | {"planner.type": "append", "output": mysql.options(tablename="t")}
    assert cause in fail(pipeline({"a": step}), runtime="native")
    assert mysql("SELECT * FROM t") == []


def test_a_history_runs_natively_on_a_table_as_people_declare_it(store):
    store.execute("""CREATE TABLE t ("key" bigint unsigned, time datetime, value tinyint(1), flag char(1),
        start datetime(6), end datetime(6), PRIMARY KEY ("key", time))""")
    planner = HISTORY | {"time.model.event": {"type": "timestamp"}}
    for day, value in [(2, True), (1, False)]:
        store.apply(planner, records((7, datetime(2024, 1, day, tzinfo=UTC), value)))
    assert store.rows("key", "value", "flag") == [(7, 0, "N"), (7, 1, "Y")]


def test_a_time_with_no_zone_keeps_its_face(mysql, runtime):
    face = datetime(2024, 3, 10, 2, 30)  # noqa: DTZ001
    planner = {"type": "upsert", "fields.key": ["at"], "delete.missing": True}
    step = read("a.parquet") | {"planner": planner, "output": mysql.options(tablename="t")}
    zone = {"spark.conf.spark.sql.session.timeZone": "America/New_York"} if runtime == "spark" else {}
    for n in (1, 2):
        pq.write_table(pa.table({"at": [face], "n": [n]}), "a.parquet")
        succeed(pipeline({"a": step}, application=zone), runtime=runtime)
    assert mysql("SELECT * FROM t") == [(face, 2)]


def test_widening_keeps_what_else_the_column_declares(store):
    store.execute("CREATE TABLE t (n smallint NOT NULL DEFAULT 4 COMMENT 'it''s \\\\ kept', m int)")
    store.evolves = True
    store.apply("append", [{"n": 2**40}])
    name, kind, _, is_nullable, _, default, *_, comment = store.query("SHOW FULL COLUMNS FROM t")[0]
    assert (name, kind[:6], is_nullable, default, comment) == ("n", "bigint", "NO", "4", "it's \\ kept")


def test_a_failed_run_takes_back_its_new_table_and_columns(store):
    store.execute("CREATE TABLE strict (n int CHECK (n < 0))")
    store.evolves, bad = True, ONE | {"planner.type": "append", "output": store.output | {"tablename": "strict"}}
    for before in (None, ["key"]):
        steps = {"a": store.step("append", [{"key": 2, "new": 2}]), "b": bad}
        assert "constraint" in fail(pipeline(steps)).lower()
        assert columns(store.database) == before
        store.apply("append", [{"key": 1}])


@short_and_long("stride", 3, 1)
def test_the_next_run_takes_back_what_a_killed_one_created(store, stride):
    store.evolves, seen = True, set()
    functions = [f"connectors.jdbc.mysql.table:MySqlTable.{name}" for name in ("define", "claim")]
    for exists, point in itertools.product((False, True), range(1, 4, stride)):
        store.execute("DROP TABLE IF EXISTS t")
        store.apply("append", [{"key": 0}])
        store.execute("SELECT 1" if exists else "DROP TABLE t")
        file = save(pipeline({"load": store.step("append", [{"key": 1, "mistake": 1}])}), path="killed.yaml")
        assert run_until(point, functions, "run", file)
        seen.add((*columns(store.database), len(store.rows())))
        store.apply("append", [{"key": 2}])
        assert (columns(store.database), store.rows()) == (["key"], [(0,)] * exists + [(2,)])
    assert seen == {("key", "mistake", 0), ("key", "mistake", 1)}


def test_a_second_step_plans_again_within_the_transaction(store):
    steps = {name: store.step(HISTORY, records((1, time, name)), f"{name}.parquet") for time, name in enumerate("ab")}
    succeed(pipeline(steps), runtime="native")
    assert store.rows("value", "end") == [("a", 0), ("b", NEVER)]


def test_another_program_cannot_change_what_a_plan_rests_on_but_can_read(store, monkeypatch):
    store.apply(HISTORY, records((1, 1, "a")))
    seen, shape = [], MySqlTable.shape

    def meddle(self):
        seen.append(store.rows("value"))
        with pytest.raises(pymysql.OperationalError, match="Lock wait timeout"):
            store.execute("""SET innodb_lock_wait_timeout = 1; INSERT INTO t ("key", time, start) VALUES (1, 5, 5)""")
        shape(self)

    monkeypatch.setattr(MySqlTable, "shape", meddle)
    store.apply(HISTORY, records((1, 2, "b")))
    assert (seen, store.rows("value")) == ([[("a",)]], [("a",), ("b",)])


def test_a_cascade_is_refused_and_rows_that_are_referred_to_survive_an_overwrite(store):
    store.apply(UPSERT, records((1, 1, "a"), (2, 1, "b")))
    store.execute("""CREATE TABLE child (parent bigint, FOREIGN KEY (parent) REFERENCES t ("key") ON DELETE CASCADE);
        INSERT INTO child VALUES (1)""")
    assert "would also delete or change rows of" in store.attempt(DELETE, [{"key": 1}])["error"]
    store.apply("overwrite", records((1, 2, "new"), (3, 2, "new")))
    assert (store.rows("key", "value"), store.query("SELECT * FROM child")) == ([(1, "new"), (3, "new")], [(1,)])


@pytest.mark.soak
@pytest.mark.parametrize("through_role", [False, True])
def test_a_user_who_cannot_see_every_foreign_key_changes_no_row_that_one_may_refer_to(store, mysql, through_role):
    user, role = f"user_{mysql.name}", f"role_{mysql.name}"
    with mysql.server.database() as unseen:
        mysql(f"""CREATE TABLE t ("key" bigint PRIMARY KEY, time bigint, value varchar(9) UNIQUE);
            INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'b');
            CREATE USER {user} IDENTIFIED BY '{mysql.server.password}'; GRANT ALL ON {mysql.name}.* TO {user}""")
        unseen(f"""CREATE TABLE child (v varchar(9),
              FOREIGN KEY (v) REFERENCES {mysql.name}.t (value) ON DELETE CASCADE ON UPDATE SET NULL);
            INSERT INTO child VALUES ('a')""")
        own = {"output": store.output | {"username": user}}
        harmful = [(DELETE, [{"key": 1}]), ("overwrite", records((2, 1, "b"))), (UPSERT, records((1, 1, "z")))]
        for planner, given in harmful:
            error = store.attempt(planner, given, **own)["error"]
            assert unseen("SELECT * FROM child") == [("a",)]
            assert "GRANT REFERENCES ON *.*" in error
        store.apply(UPSERT, records((1, 2, "a"), (3, 2, "c")), **own)
        store.apply(DELETE, [{"key": 9}], **own)

        mysql(f"CREATE ROLE {role}; GRANT REFERENCES ON *.* TO {role if through_role else user}")
        mysql(f"GRANT {role} TO {user}; SET DEFAULT ROLE {role} {'FOR' if IS_MARIADB else 'TO'} {user}")
        assert "SELECT command denied" in store.attempt(DELETE, [{"key": 1}], **own)["error"]
        unseen(f"GRANT SELECT ON child TO {user}")
        assert "would also delete or change rows of" in store.attempt(DELETE, [{"key": 1}], **own)["error"]
        store.apply(DELETE, [{"key": 2}], **own)
        assert (store.rows(), unseen("SELECT * FROM child")) == ([(1, 2, "a"), (3, 2, "c")], [("a",)])


def test_a_wrong_login_database_or_server_is_named(mysql, monkeypatch, refusing_port):
    def error(**changed):
        return fail(pipeline({"a": ONE | {"planner.type": "append", "output": mysql.options(tablename="t") | changed}}))

    assert "Unknown database" in error(url=f"{mysql.url}x")
    assert "Can't connect to MySQL server on '127.0.0.1'" in error(url=f"jdbc:mysql://127.0.0.1:{refusing_port}/db")
    assert ("SSL is required" if IS_MARIADB else "certificate") in error(url=f"{mysql.url}?sslMode=VERIFY_CA")
    monkeypatch.setenv("DB_PASSWORD", "wrong-secret")
    assert "Access denied for user 'loader'" in error()
    assert "wrong-secret" not in Path("report.json").read_text()


@pytest.mark.skipif(IS_MARIADB, reason="MariaDB 10 makes no certificate for itself")
@pytest.mark.parametrize(
    ("parameters", "is_encrypted"),
    [("", True), ("?useSSL=false", False), ("?sslMode=VERIFY_CA&serverSslCert={}/data/ca.pem", True)],
)
@pytest.mark.spark_cases(1)
def test_tls_follows_the_url(mysql, runtime, parameters, is_encrypted):
    query = (
        "SELECT variable_value <> '' AS tls FROM performance_schema.session_status WHERE variable_name = 'Ssl_cipher'"
    )
    succeed(reading(mysql, parameters.format(mysql.server.folder), query=query), runtime=runtime)
    assert rows() == [(is_encrypted,)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("//db.example.com/shop?sslmode=REQUIRED", "'sslmode' is not supported; did you mean 'sslMode'"),
        ("//db.example.com/shop?sslMode=require", "sslMode cannot be 'require'; did you mean 'required'"),
        ("//db.example.com/shop?serverTimezone=Europe/Oslo", "times with no zone are in UTC"),
        ("//a.example.com,b.example.com/shop", "expected one server"),
    ],
)
def test_a_url_that_would_be_misread_is_refused(url, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(pipeline({"a": {"input": {"type": "jdbc", "url": f"jdbc:mysql:{url}", "tablename": "t"}}}))
