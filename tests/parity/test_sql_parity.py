"""Every SQL rule on the allow-list gives Spark's names, types, values and failures."""

import random
import re
import struct
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlglot import exp

from envelope_engine.core.errors import NeedsSpark
from envelope_engine.runtime.native.sql import engine_only, listing
from envelope_engine.runtime.native.sql.letter_case import NEW_LETTERS
from envelope_engine.runtime.native.sql.rules import RULES
from support import beside_a_null, differential, query_shapes
from support.parity import arrow_of, comparable, file_set, hostile_table, native_session, spark_session
from support.pipelines import ROOT
from support.soak import short_and_long

FAILS = "fails"
EXPRESSIONS = [
    "d = 0, d <> 0, d > 1, d >= 0.0, d < -2.5, d <= d, d = f, d > 2.675, 300 = d, d != i, d < l",
    "s = 'a', s > 'é', s < '😀', s <= n, s <> '', s >= ' '",
    "i = l, i > 1.5, l < 2.5, tiny < small, m > 12.7, m = 0, m <= l, k > -1, l > 3000000000",
    "n > 5, n = l, r > 1.5, r < d, ds >= day, day = '2024-02-29', day < DATE '2000-01-01', ts > ts, b = true, b < b",
    "d BETWEEN -1 AND 1.5, i NOT BETWEEN k AND 7, s BETWEEN 'A' AND 'a', day BETWEEN '1000-01-01' AND '2025-01-01'",
    "i IN (1, 7), l IN (0, NULL), s NOT IN ('a', 'é', ''), k NOT IN (1, NULL), i IN (k, 3000000000)",
    "s IS NULL, d IS NOT NULL, NOT b, b AND k > 1, b OR k > 1, NOT (b AND NULL = k), NOT k = 1 OR b AND false",
    "d + f, d - 1, d * 2.5, f * i, -d, -1, -1.50, (d + 1) * f, l + d, 0.05, 'text', true, 3000000000",
    "k + 1, k - tiny, k * small, 3000000000 + i, k * 3000000000, k + NULL",
    "d / 4, i / 3, l / k, f / 0.5, 1 / f, f / k",
    "CAST(n AS INT), CAST(n AS BIGINT), CAST(r AS DOUBLE), CAST(ds AS DATE), CAST(i AS LONG), CAST(l AS DOUBLE)",
    "CAST(l AS STRING), CAST(b AS STRING), CAST(day AS STRING), CAST(NULL AS STRING), CAST(tiny AS INTEGER)",
    "CASE WHEN d > 1 THEN 'big' WHEN b THEN s END, CASE k WHEN 1 THEN i WHEN 2 THEN l ELSE 0 END",
    "CASE WHEN b THEN d ELSE 1 END, CASE d WHEN 0 THEN 1 WHEN d THEN 2 END, CASE WHEN i < 9 AND i > 0 THEN i * i END",
    "CASE WHEN i <> 0 THEN f / i END, CASE WHEN s = 'none' THEN CAST(s AS INT) END",
    "COALESCE(s, 'none'), COALESCE(i, l, 0), COALESCE(d, 0.5), COALESCE(NULL, day)",
    "CAST(m AS INT) = 12, CAST(m AS INT) IN (0, 1, 2, 12), ROUND(m) >= 13, CAST(ts AS DATE) = '2024-03-31'",
    "s || '-' || n, CONCAT(s, s), TRIM(s), LENGTH(s), LENGTH(TRIM(n))",
    "ROUND(" * 20 + "d" + ")" * 20 + ", CAST(d AS STRING), d * CAST('0.0' AS DOUBLE), d * CAST('-0.0' AS DOUBLE)",
    "k <=> i, s <=> NULL, d <=> d, TRY_CAST(r AS INT), TRY_CAST(s AS DOUBLE), TRY_CAST(ds AS TIMESTAMP)",
    "ROUND(d), ROUND(d, 0), ROUND(d, 1), ROUND(d, 2), ROUND(d, 3), ROUND(d, 4), ROUND(f / 3, 2)",
    "s LIKE ANY ('a%', '%e%'), s NOT ILIKE ALL ('A', '_'), DECODE(k, 1, 'a', NULL, 'b'), NULLIFZERO(m), ZEROIFNULL(i)",
    "ts - k * INTERVAL 1 MONTH, ts + MAKE_INTERVAL(0, k, 0, 1, k), DATE '2024-01-31' + INTERVAL 1 DAY * k",
    "SIZE(SEQUENCE(DATE '2024-01-31', DATE '2024-04-29', INTERVAL 1 MONTH)), TO_CHAR(DATE '2024-04-01', 'yyyy QQQ')",
    "FORMAT_STRING('%05d%%%s', i, s), STR_TO_MAP(CONCAT('a:', n, ',b'))['a'], ARRAYS_OVERLAP(ARRAY(k), ARRAY(1, i))",
    "PARSE_URL(CONCAT('https://example.com/', k, '?aq=1&q=', l), 'QUERY', 'q'), PARSE_URL('/a#b', 'HOST')",
]
FAILING = ["i + 1", "i - 1", "i * i", "l + 1", "l - 1", "l * 2", "f / 0", "f / i", "f / d", "CAST(l AS INT)"]
FAILING += ["i + 1 > 5", "CAST(l AS INT) = 0"]
FAILING += ["CAST(s AS INT)", "CAST(r AS BIGINT)", "CAST(s AS DOUBLE)", "CAST(n AS DATE)", "r > 1", "SUM(l - 0 * k)"]
AGGREGATES = (
    "COUNT(*) AS a, COUNT(s) AS b1, COUNT(DISTINCT d) AS c, SUM(i) AS e, SUM(f) AS g, SUM(d) AS h, SUM(m) AS j, "
    "SUM(n) AS o, AVG(i) AS p, AVG(f) AS q, AVG(r) AS u, MIN(d) AS v, MAX(d) AS w, MIN(s) AS x, MAX(s) AS y, "
    "MIN(day) AS z, MAX(ts) AS aa, MIN(m) AS ab, MAX(b) AS ac, COUNT(*) AS again, SUM(tiny) AS ad, MAX(l) AS ae"
)
QUERIES = [
    "SELECT * FROM t",
    "select T.S, `i`, CAST(n AS int) from T",
    'SELECT x.* FROM t x WHERE d > 300 OR s = "a"; ',
    "SELECT i FROM t WHERE d > 1.0 -- a comment",
    "SELECT 1 AS one, 'é' AS `odd name.with a dot`",
    f"SELECT {AGGREGATES} FROM t",
    f"SELECT {AGGREGATES} FROM t WHERE k > 99",
    f"SELECT k, {AGGREGATES} FROM t GROUP BY k",
    "SELECT s, day, MIN(d) AS low, MAX(d) AS high FROM t WHERE d <> 0 GROUP BY s, day",
    "SELECT k + 1 AS next, b, m, COUNT(*) AS c FROM t GROUP BY next, 2, m HAVING c > 1 AND SUM(f) > 0",
    "SELECT TRIM(s) AS s, COUNT(*) AS c FROM t GROUP BY s",
    "SELECT SUM(n) AS a, SUM(CAST(n AS INT)) AS b, MAX(n) AS c, MAX(CAST(n AS INT)) AS e FROM t",
    "SELECT n, CAST(n AS INT) AS number, COUNT(*) AS c FROM t GROUP BY n, CAST(n AS INT)",
    "SELECT DISTINCT s, k FROM t",
    "SELECT DISTINCT d FROM t",
    "SELECT d, COUNT(*) AS c FROM t GROUP BY d",
    "SELECT d FROM t UNION SELECT f FROM t",
    "SELECT 'all' AS scope, (T.k + 1) * 2 AS twice, MAX(i) AS most FROM t GROUP BY 1, (k) + 1",
    "SELECT a.d, b.d AS other FROM t a JOIN t b ON a.d = b.d WHERE a.d = 0",
    "SELECT a.i, b.s FROM t a JOIN t b ON a.k = b.i AND a.f > b.f",
    "SELECT a.i, b.s FROM t a INNER JOIN t AS b ON a.d = b.d",
    "SELECT a.i, b.l FROM t a LEFT JOIN t b ON a.i = b.l",
    "SELECT a.s, b.k FROM t a RIGHT OUTER JOIN t b ON CAST(a.n AS BIGINT) = b.k",
    "SELECT a.s, b.k FROM t a FULL JOIN t b ON a.s = b.n",
    "SELECT i, s FROM t UNION ALL SELECT l, n FROM t UNION ALL SELECT 1 AS a, 'x' AS b",
    "WITH u AS (SELECT k, f FROM t), t AS (SELECT k FROM u) SELECT k FROM (SELECT * FROM t WHERE k > 1) AS v",
    "SELECT k, LISTAGG(s, '|') WITHIN GROUP (ORDER BY s DESC) AS a, PERCENTILE_DISC(0.3) WITHIN GROUP (ORDER BY i) "
    "AS p FROM t GROUP BY k",
    "SELECT * FROM t NATURAL LEFT JOIN (SELECT k, MAX(i) AS i, 1 AS top FROM t GROUP BY k) b",
    "SELECT s FROM t WHERE (k, i) IN (SELECT k, MAX(i) FROM t GROUP BY k)",
    """SELECT v.*, STACK(2, k, i, 1) FROM t LATERAL VIEW JSON_TUPLE('{"a": [1], "b": "x"}', 'a', 'c') v AS a, c""",
]
SORTED = [
    "SELECT s, i, l FROM t ORDER BY s, i DESC, 3",
    "SELECT d + 0 AS d, k FROM t ORDER BY d DESC NULLS FIRST, k NULLS LAST",
    "SELECT k, COUNT(*) AS c FROM t GROUP BY k ORDER BY COUNT(*) DESC, t.k ASC",
    "SELECT k, COUNT(*) AS c FROM t GROUP BY k HAVING COUNT(*) > 1 AND k > 1 ORDER BY COUNT(*), MIN(i), k",
    "SELECT DISTINCT t.k FROM t ORDER BY t.k DESC",
    "SELECT k FROM t GROUP BY k ORDER BY MAX(l) + 0.5, k",
    "SELECT s FROM (SELECT s, k FROM t ORDER BY i, l DESC, s) WHERE k > 1",
]


def select_each(expressions):
    """Gives each of the comma-separated expressions an alias, without changing how it is written."""
    parts, depth = [""], 0
    for letter in expressions:
        depth += (letter == "(") - (letter == ")")
        parts[-1:] = [parts[-1], ""] if letter == "," and not depth else [parts[-1] + letter]
    return f"SELECT {', '.join(f'{part} AS c{index}' for index, part in enumerate(parts))} FROM t"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("parity") / "hostile.parquet"
    pq.write_table(hostile_table(), path)
    return file_set(path)


def outcomes(session, data, queries, ordered=False):
    found = []
    with closing(session):
        session.register("t", session.files.read("parquet", data, None, {}))
        for query in queries:
            try:
                digits = 12 if "SUM" in query or "AVG" in query else 17
                rows = session.sql(query)
                found.append(
                    [tuple(row) for row in session.transfer.as_text(rows)]
                    if ordered
                    else comparable(arrow_of(session, rows), digits)
                )
            except NeedsSpark as refusal:
                found.append(refusal)
            except Exception as error:
                assert session.explain(error), error  # noqa: PT017
                found.append(FAILS)
    return found


def on_both(data, query, ordered=False):
    [spark] = outcomes(spark_session(), data, [query], ordered)
    [native] = outcomes(native_session(), data, [query], ordered)
    return spark, native


@pytest.mark.spark
@pytest.mark.parametrize("query", [*map(select_each, EXPRESSIONS), *QUERIES, *SORTED])
def test_results_agree(data, query):
    spark, native = on_both(data, query, ordered=query in SORTED)
    assert spark != FAILS
    assert native == spark


@pytest.mark.spark
@pytest.mark.parametrize("expression", FAILING)
def test_failures_agree(data, expression):
    where = " WHERE l > 0" if "SUM" in expression else ""
    assert on_both(data, select_each(expression) + where) == (FAILS, FAILS)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT NULLIF(uuid(), s) AS x FROM t",
        "SELECT CAST(i AS INT8) AS x FROM t",
        "SELECT RANK() OVER (ORDER BY i) FROM t",
        "SELECT " + "NULLIF(" * 40 + "i" + ", 1)" * 40 + " AS a FROM t",
        "SELECT `ENGINE UUID`() AS x FROM t",
        "SELECT KURTOSIS(d) AS x FROM t",
        "SELECT i, COUNT(*) AS n FROM t",
        "SELECT i FROM t GROUP BY k",
        "SELECT k FROM t GROUP BY k HAVING i > 0",
        "SELECT k FROM t GROUP BY k ORDER BY i",
        "SELECT NVL(k, 1) AS x FROM t GROUP BY COALESCE(k, 1)",
        "SELECT DISTINCT k FROM t ORDER BY i",
        "SELECT SUM(i) AS i FROM t GROUP BY k ORDER BY SUM(i)",
        "SELECT k FROM t GROUP BY 2",
        "SELECT DISTINCT k AS a FROM t ORDER BY k",
        "SELECT k FROM t GROUP BY k HAVING MAX(i) > 1 ORDER BY MIN(i)",
        "WITH a AS (SELECT 1 AS n) WITH b AS (SELECT 2 AS n) SELECT * FROM b",
        "SELECT i, FROM t",
        "SELECT INT '1' AS x",
        "SELECT s RLIKE '(?=a)' AS x FROM t",
        "SELECT COLLECT_LIST(s) AS x FROM t",
        "SELECT i FROM t a JOIN t b ON a.i = b.i",
        "SELECT COUNT(*) FILTER (WHERE b) OVER () AS x FROM t",
        "SELECT /*+ REPARTITION(3) */ i FROM t",
        "SELECT 1 AS a; SELECT 2 AS a",
        "SELECT " + "(" * 3000 + "1" + ")" * 3000 + " AS a",
        "DROP TABLE t",
        "SELECT a.i FROM t a JOIN t b ON a.n = b.k",
        "SELECT SOUNDEX(s) AS x FROM t",
        "SELECT i FROM t WHERE SUM(i) > 0",
        "SELECT SUM(MAX(i)) AS x FROM t",
        "SELECT i FROM t WHERE RANK() OVER (ORDER BY i) = 1",
        "SELECT i FROM t a WHERE i = (SELECT MAX(a.k) FROM t b)",
        "SELECT EXPLODE(ARRAY(i)) AS x, EXPLODE(ARRAY(k)) AS y FROM t",
        "SELECT i FROM t QUALIFY RANK() OVER (ORDER BY i) = 1",
    ],
    ids=lambda query: query[:50],
)
def test_anything_else_is_left_to_spark(data, query):
    assert isinstance(outcomes(native_session(), data, [query])[0], NeedsSpark)


def test_the_docs_list_the_rules():
    assert (ROOT / "docs/native-functions.md").read_text() == listing.page(), "run `make generate`"


@pytest.mark.spark
@pytest.mark.timeout(400)
def test_some_generated_cases_agree(tmp_path):
    found = differential.compare(120, seed=2, folder=tmp_path)
    assert not found.differences, "\n".join(found.differences)
    assert found.outcomes["equal"] > 90


@pytest.mark.spark
@pytest.mark.soak
@pytest.mark.timeout(900)
def test_generated_cases_agree_and_reach_every_entry(tmp_path):
    found = differential.compare(1500, seed=1, folder=tmp_path)
    assert not found.differences, "\n".join(found.differences)
    # These stand only within a lambda or beside a GROUP BY, whose own forms cover them.
    in_queries = {key for key in RULES if not str(key).startswith(engine_only.PREFIX)}
    assert {*in_queries, *differential.QUERY_FORMS} - found.proven == {exp.Identifier, "GROUPING", "GROUPING_ID"}
    assert found.outcomes["left to Spark"] < found.outcomes.total() / 20, "\n".join(found.fallbacks)


@pytest.mark.spark
@pytest.mark.soak
@pytest.mark.timeout(900)
def test_a_null_hides_no_failure_of_another_operand(tmp_path):
    found = beside_a_null.compare(tmp_path)
    assert not found.differences, "\n".join(found.differences)
    assert found.outcomes["equal"] > 50


@pytest.mark.spark
@pytest.mark.timeout(400)
@short_and_long("judged", 10, 100)
def test_generated_query_shapes_agree(tmp_path, judged):
    found = query_shapes.compare(6 * judged, judged=judged, seed=1, folder=tmp_path)
    assert not found.differences, "\n".join(found.differences)
    assert found.outcomes["equal to Spark"] >= judged
    assert found.outcomes["left to Spark"] < 1.5 * judged, "\n".join(found.fallbacks)


SPELLINGS = {
    "INT": ["12", "-2147483648", " +007 "],
    "TINYINT": ["127"],
    "DOUBLE": ["1.5e-3", "-.5", "Infinity", "NaN", "0x1p3", "12d"],
    "DECIMAL(5, 2)": ["999.994", "-.005", "1.", "1e2"],
    "BOOLEAN": ["true", " FALSE", "no"],
    "DATE": ["2024-02-29", "2024-1-1 x", "0000-1-31T", "2024-01"],
    "TIMESTAMP": [
        "2024-02-29 23:59:59.1234567",
        "2024-1-1T1:02:03 -0330",
        "2024-01-01 10:00Z",
        "2024-01-01 1:00:00+18:00",
    ],
}


@pytest.mark.spark
@pytest.mark.parametrize("kind", SPELLINGS)
def test_mistyped_text_is_cast_alike_or_left_to_spark(kind, tmp_path):
    chance, texts = random.Random(1), list(SPELLINGS[kind])
    for _ in range(5000):
        text = chance.choice(texts[:40])
        at = chance.randrange(len(text) + 1)
        texts.append(
            text[:at] + chance.choice(["", *"0123456789 +-.:_eETZ\t\n\0\u0663"]) + text[at + chance.randrange(2) :]
        )
    pq.write_table(pa.table({"s": texts}), tmp_path / "texts.parquet")
    data, cast = file_set(tmp_path / "texts.parquet"), f"CAST(TRY_CAST(s AS {kind}) AS STRING)"
    [spark] = outcomes(spark_session(), data, [f"SELECT s, COALESCE({cast}, 'null') AS x FROM t"], ordered=True)
    with closing(native_session()) as session:
        session.register("t", session.files.read("parquet", data, None, {}))
        query = session.sql(f"SELECT COALESCE({cast}, 'null') AS x, s FROM t").table.text
        # DuckDB's TRY gives null for the rows that would hand the run to Spark.
        native = session.database.rows(query.replace("SELECT ", "SELECT TRY(", 1).replace(" AS c0", ") AS c0", 1))
    answered = {(text, value) for value, text in native if value is not None}
    assert answered - set(spark) == set()
    assert len(answered) > 500


@pytest.mark.spark
def test_the_case_of_every_letter_agrees_or_is_left_to_spark(tmp_path):
    letters = (chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000)
    # Whether a sigma is final depends on what stands beside it.
    texts = [f"{each}a{each}" for each in letters if not re.match(f"[{NEW_LETTERS}]", each)]
    pq.write_table(pa.table({"s": [*texts, "aΣ", "aΣa", "Σ", "a.Σ", "aΣ."]}), tmp_path / "letters.parquet")
    query = "SELECT s, UPPER(s) AS u, LOWER(s) AS l FROM t WHERE UPPER(s) <> LOWER(s)"
    spark, native = on_both(file_set(tmp_path / "letters.parquet"), query)
    assert set(native[2]) ^ set(spark[2]) == set()


@pytest.mark.spark
@short_and_long("count", 20_000, 500_000)
def test_logarithms_have_javas_last_digit(tmp_path, count):
    chance = random.Random(1)
    # The approximations change their way at these upper 32 bits.
    edges = (0x3FF00000, 0x3FF00001, 0x3FFFFFFE, 0x3FF6147A, 0x3FF6B852, 0x3FF6A09C, 0x3FD62E43, 0x3FF0A2B2, 0x3E300000)
    bits = [(chance.choice(edges) << 32) + chance.randrange(-(2**33), 2**33) for _ in range(count // 4)]
    bits += [chance.getrandbits(63) for _ in range(count // 4)]
    values = [*struct.unpack(f"{len(bits)}d", struct.pack(f"{len(bits)}Q", *bits)), 5e-324, 1.7976931348623157e308]
    values += [chance.uniform(0, 10 ** chance.randrange(-3, 4)) for _ in range(count // 2)]
    values += [*range(1000), *(base**n for base in (2.0, 10.0) for n in range(-300, 300))]
    pq.write_table(pa.table({"x": pa.array(map(float, values), "f8")}), file := tmp_path / "t.parquet")
    calls = ["x", "ln(x)", "log2(x)", "log10(x)", "log(x, 7)", "exp(least(x, 700))", "exp(-least(x, 700))"]
    found = []
    for start in (spark_session, native_session):
        with closing(start()) as session:
            session.register("t", session.files.read("parquet", file_set(file), None, {}))
            query = f"SELECT {', '.join(f'{call} AS c{n}' for n, call in enumerate(calls))} FROM t"
            found.append(set(comparable(arrow_of(session, session.sql(query)))[2]))
    assert (len(found[0]) > count * 0.9, sorted(found[0] ^ found[1])[:6]) == (True, [])
