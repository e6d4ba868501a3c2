"""Steps that are only a query, folders of them, and the commands around those."""

from contextlib import closing
from pathlib import Path

import pytest
import yaml

from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.sql_mistakes import mistake_in
from support import tpcds
from support.invalid import ONE, PRINT
from support.parity import spark_session
from support.pipelines import ROOT, command, loaded, pipeline, rows, save, sql, succeed, write

MISTAKES = {
    "SELECT a,\n  b,\nFROM t": (2, "a stray comma before FROM"),
    "SELECT * FROM (SELECT a, FROM t) JOIN u": (1, "a stray comma before FROM"),
    "SELECT a\nFROM t,\nWHERE a = 1": (2, "a stray comma"),
    "SELECT a FROM t GROUP BY a,\nORDER BY a": (1, "a stray comma"),
    "SELECT a FROM t ORDER BY a,": (1, "a stray comma"),
    "WITH x AS (SELECT 1),\n, y AS (SELECT 2) SELECT 3": (1, "a stray comma"),
    "SELECT *\n-- it's\nFROM {{ ref('t') }}": (3, "this is a dbt template"),
    "SELECT 'a FROM t": (1, "a ' is never closed"),
    "SELECT\nmax((a) FROM t": (2, "a bracket is never closed"),
    "SELECT a) FROM t": (1, "this bracket closes nothing"),
}
ODD_BUT_RIGHT = [
    "SELECT a, from FROM t",
    "SELECT a, from AS b, where FROM t ORDER BY a, from DESC, where",
    "SELECT a, from b FROM t",
    "SELECT '{{ a }}', \"),\", `,)`, r'\\' /* , FROM ( */ FROM t -- ,",
    "SELECT a /* /* ' */ ( */ FROM t",
    "SELECT extract(year FROM DATE '2020-01-01'), trim(BOTH ',' FROM 'a'), a IS DISTINCT FROM 1 FROM t",
    "FROM t SELECT a, from",
]


def test_a_query_names_its_dependencies():
    steps = {
        "last": {
            "sql": "WITH Orders AS (SELECT * FROM ORDERS), x AS (FROM orders) SELECT * FROM x JOIN ${other} USING (n)"
        },
        "orders": ONE,
        "x": ONE,
        "more": ONE | PRINT,
    }
    assert loaded(pipeline(steps), other="more").graph.parents["last"] == ["more", "orders"]


@pytest.mark.parametrize("query", MISTAKES)
def test_a_mistake_has_its_line(query):
    line, cause = MISTAKES[query]
    for step in ({"sql": query}, sql(query)):
        done = command("validate", save(pipeline({"a": step | PRINT})))
        assert (done.exit_code, f"in line {line} of the query, {cause}" in done.stderr) == (2, True), done.stderr


@pytest.mark.spark
def test_only_what_spark_refuses_is_a_mistake():
    assert [query for _, query in tpcds.statements() if mistake_in(query)] == []
    with closing(spark_session()) as session:
        session.register("t", session.sql("SELECT 1 AS a, 2 AS `from`, 3 AS `where`, 4 AS `,)`"))
        for query in ODD_BUT_RIGHT:
            assert (mistake_in(query), session.sql(query).count()) == (None, 1)
        for query in MISTAKES:
            with pytest.raises(Exception, match=r"SYNTAX|TRAILING_COMMA"):
                session.sql(query)


@pytest.mark.parametrize("making", ["CREATE OR REPLACE TEMP VIEW Recent AS", "CACHE TABLE recent AS"])
def test_a_query_depends_on_the_step_that_makes_its_view(making):
    reader, maker = {"sql": "SELECT * FROM recent"} | PRINT, {"sql": f"{making} SELECT * FROM orders"}
    steps = {"a": reader, "define": maker, "orders": ONE}
    assert loaded(pipeline(steps)).graph.parents["a"] == ["define"]
    assert "'recent'" not in command("validate", save(pipeline(steps))).stderr

    steps["anew"] = maker
    assert "'recent', which is no earlier step" in command("validate", save(pipeline(steps))).stderr
    steps["a"] = reader | {"dependencies": ["anew"]}
    assert loaded(pipeline(steps)).graph.parents["a"] == ["anew"]
    assert "'recent'" not in command("validate", save(pipeline(steps))).stderr


def test_a_table_that_a_command_creates_is_not_taken_for_a_step():
    file = save(pipeline({"orders": ONE, "a": {"sql": "CREATE TABLE kept AS SELECT * FROM ordres"} | PRINT}))
    warnings = command("validate", file).stderr
    assert "'ordres'" in warnings
    assert "'kept'" not in warnings


def test_plan_and_validate_give_the_same_warnings():
    file = save(pipeline({"orders": ONE, "a": {"sql": "SELECT * FROM ordres"} | PRINT, "b": sql("SELECT 1 FORM x y")}))
    warnings = command("validate", file, "-p", "spare=1").stderr
    for words in (
        "'ordres', which is no earlier step; did you mean 'orders'?",
        "steps.b: line 1",
        "'spare' is not used",
    ):
        assert words in warnings
    assert command("plan", file, "-p", "spare=1").stderr.startswith(warnings)


def test_a_bundle_runs_as_its_folder_does_with_its_environments_parameters():
    Path("project/models/staging").mkdir(parents=True)
    Path("project/models/staging/Base.SQL").write_bytes("\ufeffSELECT '${who}' AS s;\r\n".encode())
    Path("project/last.sql").write_text("SELECT upper(s) AS s FROM base")
    document = pipeline({"last": {"sql": {"file": "last.sql"}} | write()}, parameters={"who": "dev"})
    document["spec"]["sql.folder"] = "models"
    save(document, path="project/pipeline.yaml")
    Path("prod.yaml").write_text("who: it's prod")
    succeed("project", parameters=["who=first", "@prod.yaml"], runtime="native")
    assert rows() == [("IT'S PROD",)]
    Path("bundle.yaml").write_text(command("bundle", "project", "-p", "@prod.yaml", "-p", "who=${x}").stdout)
    succeed("bundle.yaml", runtime="native")
    assert rows() == [("${X}",)]
    Path("prod.yaml").write_text("who:")
    assert "prod.yaml: 'who' has no value" in command("validate", "project", "-p", "@prod.yaml").stderr
    assert "take it from a Secret" in command("bundle", "project", "-p", "db_password=x").stderr
    Path("project/last.sql").write_text("\nSELECT s, FROM base")
    assert "project/last.sql:2: a stray comma" in command("validate", "project").stderr


def test_the_bookshop_has_twenty_checks_in_a_hundred_lines(runtime):
    Path("examples").symlink_to(ROOT / "examples")
    report = succeed("examples/bookshop", runtime=runtime)
    assert sorted(each["status"] for each in report["checks"].values()) == ["NotJudged", *["Success"] * 19]
    assert len(Path("examples/bookshop/pipeline.yaml").read_text().splitlines()) <= 100


def test_a_store_that_is_not_opened_needs_no_password(refusing_port):
    store = {"type": "jdbc", "url": f"jdbc:postgresql://127.0.0.1:{refusing_port}/db", "tablename": "t"}
    store |= {"username": "${DB_USER}", "password": "${DB_PASSWORD}"}
    file = save(pipeline({"a": ONE | {"planner.type": "append", "output": store}, "b": {"input": store}}))
    Path("tests").mkdir()
    Path("tests/case.yaml").write_text("given: {b: [{n: 2}]}\nexpect: {b: [{n: 2}]}")
    assert [command(*each, file).exit_code for each in (["test"], ["preview", "a"], ["plan"], ["run"])] == [0, 0, 0, 2]
    assert "username: ${DB_USER} has no value" in command("preview", "b", file).stderr


def test_cases_take_nested_values(runtime):
    file = save(pipeline({"a": ONE, "b": {"sql": "SELECT user, slice(items, 1, 1) AS first FROM a"} | PRINT}))
    row = {"user": {"name": "Åse", "age": None}, "items": [{"price": 2.0}, {"price": 1.5}]}
    Path("tests").mkdir()
    for price, code in ((2, 0), (2.5, 1)):
        expected = {"user": {"name": "Åse"}, "first": [{"price": price}]}
        Path("tests/case.yaml").write_text(yaml.safe_dump({"given": {"a": [row]}, "expect": {"b": [expected]}}))
        done = command("test", file, "--runtime", runtime)
        assert (done.exit_code, "1 row(s) differ" in done.output) == (code, bool(code)), done.output


def test_an_output_with_no_planner_is_told_its_choices():
    done = command("validate", save(pipeline({"a": ONE | {"output": write()["output"]}})))
    assert done.stderr.endswith("set planner.type to one of: append, overwrite\n")


@pytest.mark.parametrize(
    ("word", "known", "hint"),
    [
        ("GREATER_OR_EQUAL", ["GREATER_THAN", "GREATER_THAN_OR_EQUAL"], "did you mean 'GREATER_THAN_OR_EQUAL'?"),
        ("GRATER_THAN", ["GREATER_THAN", "LESS_THAN"], "did you mean 'GREATER_THAN'?"),
        ("NOT_NULL_VALUES", ["NULL_VALUES"], "expected one of: NULL_VALUES"),
        ("deleted.min", ["deleted.max"], "expected one of: deleted.max"),
        ("query", ["query.file", "query.literal", "type"], "expected one of: query.file, query.literal"),
    ],
)
def test_a_suggestion_keeps_the_meaning(word, known, hint):
    assert suggest(word, known) == f"; {hint}"
