"""An overwrite deletes only its output's own data."""

from pathlib import Path

import pyarrow as pa
import pytest
import yaml

from support.invalid import ONE
from support.pipelines import command, fail, flat, pipeline, read, rows, sql, succeed, write
from support.stores import DELETE, delta_rows, records

DAYS = "SELECT 'mon' AS day, 1 AS n UNION ALL SELECT 'tue', 2"
TUESDAY = "SELECT 'tue' AS day, 3 AS n"


def put(path, text="precious"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize("path", ["data/${day}", "data/${day}/x", "${day}/data", "${folder}", "data/${day}${day}"])
def test_an_empty_parameter_never_shortens_a_path(path):
    document = pipeline({"a": ONE | write(path)}, parameters={"folder": "data/${day}"})
    assert "steps.a.output.path: an empty parameter would shorten" in fail(document, parameters=["day="], code=2)


def test_nor_in_hocon_while_it_may_be_part_of_a_name():
    step = 'deriver { type = sql, query.literal = "SELECT 1 AS n" }, planner.type = overwrite'
    put("old.conf", f'steps.a {{ {step}, output {{ type = filesystem, format = csv, path = "data/"${{day}} }} }}')
    assert "an empty parameter would shorten" in fail("old.conf", parameters=["day="], code=2)
    succeed(pipeline({"a": ONE | write("out${suffix}")}), parameters=["suffix="])
    assert rows() == [(1,)]


@pytest.mark.spark
def test_nor_in_a_loop():
    loop = {"type": "loop", "mode": "serial", "source": "list", "list": [""], "parameter": "x"}
    steps = {"each": loop, "a": sql("SELECT 1 AS n", "each") | write("data/${x}")}
    assert "an empty parameter would shorten" in fail(pipeline(steps), code=2)


@pytest.mark.parametrize("name", ["notes.txt", "in.parquet", "detail/part-0.parquet", "part-0.csv", ".git/HEAD"])
def test_a_foreign_file_refuses_the_run_before_anything_changes(runtime, name):
    put(f"data/{name}")
    steps = {"first": ONE | write(), "a": sql("SELECT 1 AS n", "first") | write("data")}
    assert f"would delete {name}, which is not this output's data" in fail(pipeline(steps), runtime=runtime)
    assert (Path("data", name).read_text(), Path("out").exists()) == ("precious", False)


@pytest.mark.soak
def test_so_does_one_in_object_storage(s3):
    s3.put("data/notes.txt", b"precious")
    assert "would delete notes.txt" in fail(pipeline({"a": ONE | write(s3 / "data")}))
    assert s3.files() == ["data/notes.txt"]


def test_what_spark_and_envelope_wrote_is_its_own():
    for name in ("part-00000-1f-c000.snappy.parquet", "part-r-00001-2e.gz.parquet", "._SUCCESS.crc", "_metadata"):
        put(f"out/{name}")
    succeed(pipeline({"a": ONE | write()}))
    assert (rows(), len(list(Path("out").iterdir()))) == ([(1,)], 2)


def test_guards_follow_links(tmp_path, monkeypatch):
    put("real/project/part-0.parquet")
    Path("link").symlink_to("real")
    monkeypatch.chdir("real/project")
    assert "would delete the working directory" in fail(pipeline({"a": ONE | write(tmp_path / "link/project")}), code=2)


@pytest.mark.parametrize("paths", [("res/detail", "res"), ("res", "res/detail")])
def test_no_output_may_lie_in_an_overwritten_one(paths):
    steps = {"a": ONE | write(paths[0]), "b": sql("SELECT 2 AS n", "a") | write(paths[1])}
    assert "overwriting this folder would delete the output of" in fail(pipeline(steps), code=2)


@pytest.mark.parametrize("planner", ["overwrite", "append"])
@pytest.mark.parametrize("path", ["table", "table/day=mon"])
def test_no_files_are_written_into_a_delta_table(planner, path):
    succeed(pipeline({"a": ONE | {"planner.type": "append", "output": {"type": "delta", "path": "table"}}}))
    assert "belongs to a Delta table" in fail(pipeline({"a": ONE | write(path, planner=planner)}))
    assert delta_rows() == [{"n": 1}]


@pytest.mark.spark
@pytest.mark.parametrize("kind", ["filesystem", "delta", "iceberg"])
@pytest.mark.spark_cases(1)
def test_dropping_a_partition_needs_the_users_word(kind):
    place = {"type": kind, "path": "table"} | ({"format": "parquet"} if kind == "filesystem" else {})

    def overwriting(query, **more):
        return pipeline(
            {"a": sql(query) | {"planner.type": "overwrite", "output": place | {"partition.by": ["day"]} | more}}
        )

    for _ in range(2):
        succeed(overwriting(DAYS))
    error = fail(overwriting(TUESDAY))
    assert all(part in error for part in ("drop the partition day=mon", "'touched'", "'all'"))
    succeed(overwriting(TUESDAY, **{"overwrite.partitions": "touched"}))
    succeed(pipeline({"a": {"input": place}, "b": sql("SELECT n FROM a", "a") | write()}))
    assert sorted(rows()) == [(1,), (3,)]


@pytest.mark.spark
def test_an_envelope_file_drops_partitions_as_spark_does_and_convert_says_so():
    output = "output { type = filesystem, format = parquet, path = out, partition.by = [day] }"
    for query in (DAYS, TUESDAY):
        put(
            "old.conf",
            f'steps.a {{ deriver {{ type = sql, query.literal = "{query}" }}, planner.type = overwrite, {output} }}',
        )
        succeed("old.conf")
    assert (rows(), [path.name for path in Path("out").glob("day=*")]) == ([(3,)], ["day=tue"])
    converted = yaml.safe_load(command("convert", "old.conf").stdout)
    assert converted["spec"]["steps"]["a"]["output"]["overwrite.partitions"] == "all"


@pytest.mark.spark
@pytest.mark.parametrize("runtime", ["auto", "spark"])
@pytest.mark.parametrize("text", [None, "", "n\n"])
@pytest.mark.parametrize("schema", [{}, {"schema": flat(n="int")}])
def test_an_empty_input_does_not_empty_a_folder(runtime, text, schema):
    succeed(pipeline({"a": ONE | write()}))
    Path("in").mkdir() if text is None else put("in/a.csv", text)
    steps = {"a": read("in", "csv", **schema), "b": sql("SELECT n FROM a", "a") | write()}
    assert "allow-empty: true" in fail(pipeline(steps), code=3, runtime=runtime)
    assert rows() == [(1,)]


def test_nor_a_table_unless_it_is_allowed_or_a_step_filters(store):
    full = pa.Table.from_pylist(records((1, 1, "a")))
    store.apply("append", full)
    assert (store.attempt("overwrite", full[:0])["exitCode"], store.rows("key")) == (3, [(1,)])
    source = store.step("overwrite", full)
    source["output"] |= {"overwrite.partitions": "all"} if "partition.by" in source["output"] else {}
    filtered = sql("SELECT * FROM a WHERE key > 9", "a") | {"planner": source["planner"], "output": source["output"]}
    succeed(pipeline({"a": {"input": source["input"]}, "b": filtered}), runtime=store.runtime)
    assert store.rows() == []


def test_an_empty_input_may_empty_an_output_that_is_empty_or_when_allowed():
    put("in.csv", "n\n")
    succeed(pipeline({"a": ONE | write()}))
    for more in ({"allow-empty": True}, {}):
        succeed(pipeline({"a": read("in.csv", **more) | write()}))
        assert rows() == []


def test_an_overwrite_needs_every_column(store):
    store.apply("append", records((1, 1, "a")))
    assert "lacks the table's column 'value'" in store.attempt("overwrite", [{"key": 1, "time": 2}])["error"]
    assert store.rows() == [(1, 1, "a")]


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_no_write_changes_a_child_table(database, action):
    database.execute(
        "CREATE TABLE t (key bigint PRIMARY KEY, time bigint, value text);"
        f"CREATE TABLE child (parent bigint REFERENCES t ON DELETE {action});"
        "INSERT INTO t VALUES (1, 1, 'a'), (2, 1, 'b'); INSERT INTO child VALUES (1)"
    )
    database.apply("overwrite", records((1, 2, "new"), (3, 2, "c")))
    for planner, batch in [("overwrite", records((3, 3, "c"))), (DELETE, [{"key": 1}])]:
        assert "would also delete or change rows of" in database.attempt(planner, batch)["error"]
    assert "several rows have the same key" in database.attempt("overwrite", records((1, 1, "x"), (1, 2, "y")))["error"]
    assert (database.rows(), database.query("SELECT * FROM child")) == ([(1, 2, "new"), (3, 2, "c")], [(1,)])
    child = sql("SELECT key AS parent FROM a", "a") | {"planner.type": "overwrite"}
    child["output"] = database.output | {"tablename": "child"}
    succeed(pipeline({"a": database.step("overwrite", records((5, 5, "e"))), "b": child}))
    assert database.query("SELECT * FROM child") == [(5,)]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    succeed(pipeline({"a": ONE | write("~/x")}))
    assert (rows("home/x"), Path("~").exists()) == ([(1,)], False)
