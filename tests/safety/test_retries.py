"""A retry ends with one version everywhere, and says what it did."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from envelope_engine.engine.publishing.publisher import Publisher
from support.pipelines import (
    check,
    events_of,
    fail,
    files_here,
    metric,
    pipeline,
    read,
    rows,
    run,
    sql,
    succeed,
    target,
    text_of,
    write,
)
from support.stores import UPSERT, delta_rows, folder_as_catalog, records

IN_DELTA = {"type": "delta", "path": "table"}


def given(*numbers):
    Path("in.csv").write_text("n,m\n" + "".join(f"{n},x\n" for n in numbers))


def two_outputs(first, second):
    steps = {"a": read("in.csv") | first, "b": sql("SELECT * FROM a", "a") | second}
    quality = {"metrics": [metric("rows", "ROW_COUNT", "a")], "checks": [check("c", "GREATER_THAN", "rows", 0)]}
    return pipeline(steps, quality=quality | {"history.path": "history"})


@pytest.fixture
def cut_short(monkeypatch):
    """Runs a pipeline that dies between its first and its second publish."""

    def attempt(document, **options):
        original = Publisher._apply
        with monkeypatch.context() as patch:
            patch.setattr(Publisher, "_apply", lambda self, step: original(self, step) if step == "a" else 1 / 0)
            assert run(document, **options)["published"] == ["a"]

    return attempt


def test_a_retry_finishes_the_first_attempts_data(cut_short, runtime):
    document = two_outputs(write("one", planner="append"), write("two", planner="append"))
    given(1, 2)
    cut_short(document, run_id="r")
    given(1, 2)
    report = succeed(document, run_id="r", runtime=runtime)
    assert (len(rows("one")), len(rows("two")), report["alreadyPublished"]) == (2, 2, ["a"])


@pytest.mark.parametrize("where", ["folder", "s3"])
def test_with_other_rows_it_replaces_its_own_overwrite(request, cut_short, where):
    one = request.getfixturevalue("s3") / "one" if where == "s3" else "one"
    document = two_outputs(write(one), write("two", planner="append"))
    given(1, 2)
    cut_short(document, run_id="r")
    given(1, 2, 3)
    assert succeed(document, run_id="r")["alreadyPublished"] == []
    assert succeed(document, run_id="r")["alreadyPublished"] == ["a", "b"]
    succeed(pipeline({"a": read(one, "parquet") | write()}))
    assert (len(rows()), len(rows("two"))) == (3, 3)


@pytest.mark.spark_cases(0)
def test_in_every_store_it_replaces_an_overwrite_and_names_a_mixture_of_appends(store, cut_short):
    def document(planner, *keys):
        step = store.step(planner, records(*((key, 1, "a") for key in keys)))
        return pipeline({"a": step, "b": sql("SELECT key FROM a", "a") | write()})

    cut_short(document("overwrite", 1), run_id="r", runtime=store.runtime)
    succeed(document("overwrite", 1, 2), run_id="r", runtime=store.runtime)
    assert store.rows("key") == sorted(rows()) == [(1,), (2,)]
    cut_short(document("append", 3), run_id="s", runtime=store.runtime)
    error = fail(document("append", 3, 4), run_id="s", runtime=store.runtime)
    assert "published 'a' but not 'b'" in error
    assert "would mix two versions" in error
    assert (len(store.rows()), len(rows())) == (3, 2)


@pytest.mark.spark
@pytest.mark.parametrize("source", ["postgres", "uuid"])
def test_rows_from_a_database_or_with_random_values_are_not_mixed(request, cut_short, source):
    first = sql("SELECT uuid() AS id")
    if source == "postgres":
        (postgres := request.getfixturevalue("postgres"))("CREATE TABLE t AS SELECT 1 AS n")
        first = {"input": postgres.options(tablename="t")}
    document = pipeline({"a": first | write("one", planner="append"), "b": sql("SELECT * FROM a", "a") | write()})
    cut_short(document, run_id="r")
    if source == "postgres":
        postgres("UPDATE t SET n = 2")
    assert "would mix two versions" in fail(document, run_id="r")
    if source == "postgres":
        postgres("UPDATE t SET n = 1")
        succeed(document, run_id="r")
        assert rows() == rows("one")


@pytest.mark.spark
def test_rows_that_a_query_takes_from_a_catalog_are_not_mixed(cut_short):
    def hold(number):
        kept = {"planner": {"type": "overwrite"}, "output": {"type": "iceberg", "path": "kept"}}
        succeed(pipeline({"a": sql(f"SELECT {number} AS n") | kept}))

    steps = {"a": sql("SELECT * FROM lake.kept") | write("one", planner="append"), "b": sql("FROM a", "a") | write()}
    document = pipeline(steps, application=folder_as_catalog())
    hold(1)
    cut_short(document, run_id="r")
    hold(2)
    assert "would mix two versions" in fail(document, run_id="r")
    hold(1)
    succeed(document, run_id="r")
    assert rows() == rows("one") == [(1,)]


def test_a_repeat_says_already_published_and_never_undoes_a_later_run(store, capsys):
    def attempt(value, run_id, day):
        steps = {"a": store.step(UPSERT, records((1, 1, value))), "b": sql("SELECT value FROM a", "a") | write()}
        return run(pipeline(steps), run_id=run_id, day=day, runtime=store.runtime)

    attempt("monday", "mon", "2026-01-05")
    attempt("tuesday", "tue", "2026-01-06")
    report = attempt("monday", "mon", "2026-01-05")
    assert (report["exitCode"], report["alreadyPublished"], report["steps"]["a"]["rows"]) == (0, ["a", "b"], None)
    assert all("already published" in each["message"] for each in events_of(report, "DATA_STEP_WRITTEN_TO_OUTPUT"))
    assert "(already published)" in capsys.readouterr().out
    assert "for the date 2026-01-05" in attempt("monday", "mon", "2026-01-07")["error"]
    assert store.rows("value") == rows() == [("tuesday",)]


def test_an_id_is_refused_for_other_parameters_but_not_for_a_spare_one_or_a_new_password():
    document = pipeline({"a": sql("SELECT '${region}' AS r, length('${token}') AS n") | write()})
    succeed(document, run_id="r", parameters=["region=north", "token=first-token", "try=1"])
    succeed(document, run_id="r", parameters=["region=north", "token=other-token", "try=2"])
    assert "other parameters" in fail(document, run_id="r", parameters=["region=south", "token=x1y2z3"], code=2)


def test_a_repeat_on_other_rows_leaves_the_history_and_the_targets_alone():
    documents = (
        two_outputs(write("one"), write("two")),
        target(type="CHECKS", config={"path": "dq", "savemode": "overwrite"}),
    )
    given(1, 2)
    succeed(*documents, run_id="r")
    given()
    before = files_here()
    report = succeed(*documents, run_id="r")
    assert (report["checks"]["c"]["status"], report["metrics"]) == ("NotJudged", {})
    assert files_here() | {"report.json": b""} == before | {"report.json": b""}


def test_an_unfinished_run_is_not_finished_over_a_later_one(cut_short):
    steps = {"a": sql("SELECT '${logical_date}' AS day") | write("one"), "b": sql("SELECT * FROM a", "a") | write()}
    cut_short(pipeline(steps), run_id="mon", day="2026-01-05")
    succeed(pipeline(steps), run_id="tue", day="2026-01-06")
    assert "could undo a later run's changes" in fail(pipeline(steps), run_id="mon", day="2026-01-05")
    assert rows() == rows("one") == [("2026-01-06",)]


def test_a_run_that_reads_what_it_has_published_is_not_applied_twice(cut_short):
    succeed(pipeline({"a": sql("SELECT 1 AS n") | write("one")}))
    steps = {"old": read("one", "parquet"), "a": sql("SELECT n + 1 AS n FROM old", "old") | write("one")}
    document = pipeline(steps | {"b": sql("SELECT * FROM a", "a") | write()})
    cut_short(document, run_id="r")
    assert "would mix two versions" in fail(document, run_id="r")
    assert rows("one") == [(2,)]


def test_what_the_first_release_stored_opens_whole(runtime):
    shutil.copytree(Path(__file__).with_name("stored-by-0.1.0"), ".", dirs_exist_ok=True)
    repeat = succeed("pipeline.yaml", parameters=["item=ink"], day="2026-01-01", run_id="first", runtime=runtime)
    assert len(repeat["alreadyPublished"]) == 4
    report = succeed("pipeline.yaml", parameters=["item=pen"], day="2026-01-02", runtime=runtime)
    with closing(sqlite3.connect("data.db")) as connection:
        in_sqlite = connection.execute("SELECT * FROM t").fetchall()
    in_delta = sorted(tuple(row.values()) for row in delta_rows())
    assert sorted(rows("log")) == in_delta == in_sqlite == [("ink", 4), ("pen", 4)]
    assert (text_of("latest"), report["checks"]["usual"]["status"]) == ("item,amount\npen,4\n", "Success")


@pytest.mark.parametrize("told_by", ["note", "variable"])
def test_a_retry_of_an_attempt_that_published_nothing_does_not_undo_a_later_run(monkeypatch, told_by):
    document = pipeline({"a": read("in.csv") | write()})
    first = run(document, run_id="monday")
    given(2)
    succeed(document, run_id="tuesday")
    if told_by == "variable":
        shutil.rmtree(".envelope/unfinished")
        monkeypatch.setenv("ENVELOPE_FIRST_ATTEMPT", first["startedAt"])
    given(1)
    assert "did not publish 'a', and publishing that now could undo a later run" in fail(document, run_id="monday")
    assert rows() == [("2", "x")]


def test_a_retry_replaces_an_earlier_run_and_leaves_no_note():
    document = pipeline({"a": read("in.csv") | write()})
    given(1)
    succeed(document, run_id="monday")
    Path("in.csv").unlink()
    fail(document, run_id="tuesday")
    given(2)
    succeed(document, run_id="tuesday")
    assert (rows(), Path(".envelope/unfinished").exists()) == ([("2", "x")], False)
