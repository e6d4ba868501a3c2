"""Kills, other writers, and pipelines that overwrite what they read."""

import itertools
import subprocess
from pathlib import Path

import pytest

from envelope_engine.fs import leases
from envelope_engine.fs.objects.bucket import Answer, Bucket, StoreFailure
from envelope_engine.fs.objects.s3 import S3Bucket
from envelope_engine.sdk.folders.folder import Folder
from support.clouds import located
from support.dying import run_until
from support.pipelines import check, fail, metric, pipeline, read, rows, run, save, sql, succeed, write
from support.planner_model import NEVER
from support.processes import BIN, eventually
from support.soak import short_and_long
from support.stores import HISTORY, UPSERT, Store, iceberg_table, records
from support.streams import Driver

SQL = [
    "connectors.jdbc.sql_table:SqlTable.claim",
    "connectors.jdbc.sql_table:SqlTable._apply",
    "engine.publishing.publisher:Publisher._announce",
]
MYSQL = [
    "connectors.jdbc.mysql.table:MySqlTable.load",
    "connectors.jdbc.mysql.table:MySqlTable.claim",
    *SQL[1:],
]
DELTA = [f"connectors.delta.by_file:DeltaFiles.{name}" for name in ("_write", "_commit")]
MERGE = ["sdk.merging:MergedTable.apply"]
ICEBERG_COMMIT = "connectors.iceberg.through_spark:IcebergMerge._commit"


def leftovers(store):
    if store.database:
        return set(store.database.tables()) - {"t", "envelope_publishes", "envelope_unfinished_v1"}
    if store.kind == "iceberg":
        return set(iceberg_table(store.path).refs()) - {"main"}
    if store.kind != "delta":
        return set(Path().glob("*/_envelope")) | set(Path().glob("*-journal"))
    names = (
        [str(path) for path in Path("table").rglob("*") if path.is_file()]
        if store.path == "table"
        else store.s3.files()
    )
    content = (lambda name: Path(name).read_bytes()) if store.path == "table" else store.s3.get
    log = b"".join(content(name) for name in names if name.endswith(".json")).decode()
    return {name for name in names if "_delta_log" not in name and name.split("/")[1] not in log}


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("delta native", DELTA),
        pytest.param("s3-delta native", DELTA, marks=pytest.mark.soak),
        pytest.param("sqlite native", SQL, marks=pytest.mark.soak),
        pytest.param("postgres native", ["connectors.jdbc.postgres:copy_in", *SQL], marks=pytest.mark.soak),
        pytest.param("mysql native", MYSQL, marks=pytest.mark.soak),
        pytest.param("iceberg spark", [ICEBERG_COMMIT], marks=[pytest.mark.spark, pytest.mark.soak]),
        pytest.param("partitioned-delta spark", MERGE, marks=[pytest.mark.spark, pytest.mark.soak]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_kill_leaves_old_or_new_data_whole_and_the_retry_cleans_up(request, monkeypatch, name, functions):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1)
    store, outcomes = Store(request, name), set()
    planner = UPSERT if store.kind == "postgres" else HISTORY
    store.apply(planner, records((1, 0, "first"), (2, 0, "first")))
    for point in itertools.count():
        old, batch = store.rows(), records((1, point + 1, f"v{point}"), (point + 3, 1, "new"))
        file = save(pipeline({"load": store.step(planner, batch)}), path="killed.yaml")
        if not run_until(point, functions, "run", file, "--run-id", f"r{point}", "--runtime", store.runtime):
            break
        after_the_kill = store.rows()
        store.apply(planner, batch, run_id=f"r{point}")
        new = store.rows()
        assert (len(new), leftovers(store)) == (len(old) + (1 if planner is UPSERT else 2), set())
        outcomes.add([old, new].index(after_the_kill))
    assert outcomes == {0, 1}


@pytest.mark.spark
@pytest.mark.parametrize("name", ["partitioned-delta spark", pytest.param("iceberg spark", marks=pytest.mark.soak)])
@pytest.mark.soak
def test_a_kill_between_sparks_files_and_their_commit_leaves_the_old_data(request, name):
    store, batch = Store(request, name), records((1, 1, "second"), (2, 1, "new"))
    store.apply(HISTORY, records((1, 0, "first")))
    old, files = store.rows(), set(Path("table").rglob("*.parquet"))
    with Driver(pipeline({"load": store.step(HISTORY, batch)}), arguments=["--run-id", "killed"]):
        eventually(lambda: set(Path("table").rglob("*.parquet")) - files, 120, pause=0.002)
    assert store.rows() == old
    store.apply(HISTORY, batch, run_id="killed")
    assert (store.rows("value", "end"), leftovers(store)) == ([("first", 0), ("new", NEVER), ("second", NEVER)], set())


@short_and_long("stride", 5, 1)
def test_a_kill_while_publishing_to_object_storage_is_completed_by_the_next_reader(s3, monkeypatch, stride):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1)
    outcomes = set()
    succeed(pipeline({"a": sql("SELECT -1 AS n") | write(s3 / "out")}))
    old = [(-1,)]
    for point in itertools.count(0, stride):
        writer = pipeline({"a": sql(f"SELECT {point} AS n") | write(s3 / "out")})
        functions = [
            "fs.objects.location:ObjectLocation.write_whole",
            "sdk.folders.folder:Folder._move_in",
            "sdk.folders.folder:Folder._complete",
        ]
        if not run_until(point, functions, "run", save(writer), "--run-id", f"r{point}"):
            break
        succeed(pipeline({"a": read(s3 / "out", "parquet") | write()}))
        outcomes.add([old, old := [(point,)]].index(rows()))
        succeed(writer, run_id=f"r{point}")
        assert [name.split("-")[0] for name in s3.files()] == ["out/_SUCCESS", "out/part"]
    assert outcomes == {0, 1}


@pytest.mark.parametrize("status", [403, 503])
def test_a_reader_goes_on_without_rights_beside_a_folder_but_not_if_the_store_falters(s3, monkeypatch, status):
    succeed(pipeline({"a": sql("SELECT 1 AS n") | write(s3 / "out")}))
    refuse_beside_the_folder(monkeypatch, status)
    report = run(pipeline({"a": read(s3 / "out", "parquet") | write()}), runtime="native")
    assert report["error"] == (None if status == 403 else "step 'a': the store said no")


def cut_short(monkeypatch, path, **options):
    """Leaves the old row -1 beside the new row 1."""
    succeed(pipeline({"a": sql("SELECT -1 AS n, 7 AS day") | write(path, **options)}))
    move_in = Folder._move_in

    def failing(*arguments, **more):
        move_in(*arguments, **more)
        raise OSError("cut short")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "_move_in", failing)
        assert "cut short" in fail(pipeline({"a": sql("SELECT 1 AS n, 7 AS day") | write(path, **options)}))


@pytest.mark.parametrize(
    ("written", "partitions", "reading"),
    [
        ("out", None, "out/*.parquet"),
        ("out", None, "o*"),
        ("out", ["day"], "out/day=7"),
        ("out", ["day"], "out/day=*"),
        ("out", ["day"], "o*/day=7/part-*"),
        ("out/month=1", None, "out"),
    ],
)
def test_a_reader_completes_a_publish_from_above_below_or_through_a_glob(s3, monkeypatch, written, partitions, reading):
    cut_short(monkeypatch, s3 / written, **({"partition.by": partitions} if partitions else {}))
    succeed(pipeline({"a": read(s3 / reading, "parquet"), "b": sql("SELECT n FROM a", "a") | write()}))
    assert rows() == [(1,)]
    assert not [name for name in s3.files() if "_PUBLISHING" in name]


def refuse_beside_the_folder(monkeypatch, status):
    head = S3Bucket.head

    def refusing(bucket, key):
        if key.endswith("commit.json"):
            raise StoreFailure("the store said no", Answer(status, "no"))
        return head(bucket, key)

    monkeypatch.setattr(S3Bucket, "head", refusing)


@pytest.mark.parametrize("reading", ["out", "out/*.parquet"])
def test_a_reader_without_rights_beside_a_folder_refuses_half_a_publish(s3, monkeypatch, reading):
    cut_short(monkeypatch, s3 / "out")
    refuse_beside_the_folder(monkeypatch, 403)
    assert "is under way or was cut short" in fail(pipeline({"a": read(s3 / reading, "parquet") | write()}))


@pytest.mark.parametrize("reading", ["out/day=7", "out/day=7/*.parquet"])
def test_a_reader_with_rights_to_one_partition_refuses_half_a_publish(s3, monkeypatch, reading):
    by_day = {"partition.by": ["day"]}
    succeed(pipeline({"a": sql("SELECT 0 AS n, 7 AS day") | write(s3 / "out", **by_day)}))
    cut_short(monkeypatch, s3 / "out", **by_day)
    located(s3 / "out/_PUBLISHING").remove()  # This reader could not see it.
    refuse_beside_the_folder(monkeypatch, 403)
    assert "is under way or was cut short" in fail(pipeline({"a": read(s3 / reading, "parquet") | write()}))


def test_a_copy_of_a_half_published_folder_is_refused_until_it_is_overwritten():
    writer, reader = (
        pipeline({"a": sql("SELECT 1 AS n") | write("in")}),
        pipeline({"a": read("in", "parquet") | write()}),
    )
    succeed(writer)
    Path("in/_PUBLISHING").touch()
    assert "in is half published" in fail(reader)
    succeed(writer)
    succeed(reader)


def test_a_folder_is_found_behind_emptied_ones(s3):
    for number in range(5):
        s3.put(f"out/{number}/deep/x", b"x")
        located(s3 / f"out/{number}/deep/x").remove()
    s3.put("out/kept", b"x")
    assert located(s3 / "out").is_dir()


def in_another_process(store, planner, batch, name="other"):
    """Under Spark it is another run in this one, which spares a JVM."""
    document = pipeline({"load": store.step(planner, batch, f"{name}.parquet")})
    if store.runtime == "spark":
        return lambda: succeed(document, runtime="spark")
    command = [BIN / "envelope", "run", save(document, path=f"{name}.yaml")]
    return lambda: subprocess.run(command, check=True, capture_output=True)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.spark_cases(1)
def test_a_plan_is_made_again_when_another_writer_comes_between(store, meanwhile, exists):
    if exists:
        store.apply(HISTORY, records((1, 10, "a")))
    meanwhile(in_another_process(store, HISTORY, records((1, 10, "a"), (1, 20, "b"))))
    store.apply(HISTORY, records((1, 30, "c")))
    assert store.rows("time", "end", "flag") == [(10, 19, "N"), (20, 29, "N"), (30, NEVER, "Y")]


def race(store, planner, batches):
    steps = [store.step(planner, batch, f"{n}.parquet") for n, batch in enumerate(batches)]
    files = [save(pipeline({"load": step}), path=f"{n}.yaml") for n, step in enumerate(steps)]
    writers = [
        subprocess.Popen([BIN / "envelope", "run", file, "--runtime", "native"], stderr=subprocess.PIPE)
        for file in files
    ]
    said = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * len(files), "\n".join(text.decode() for text in said)


@pytest.mark.parametrize("name", ["delta native", "sqlite native", "mysql native"])
@pytest.mark.soak
def test_racing_processes_forget_no_delete(request, name):
    store, planner = Store(request, name), HISTORY | {"delete.when": "value = 'gone'"}
    store.apply(planner, records((0, 1, "stays")))
    race(store, planner, [records((n, 20, "gone")) for n in range(1, 4)])
    store.apply(planner, records(*((n, 10, "stale") for n in range(1, 4))))
    assert store.rows("key", "end") == [(0, NEVER), (1, 19), (2, 19), (3, 19)]


@pytest.mark.parametrize(
    "name", ["delta native", "s3-delta native", "sqlite native", "postgres native", "mysql native"]
)
def test_racing_processes_lose_no_update(request, name):
    store = Store(request, name)
    planner = UPSERT if store.kind == "postgres" else HISTORY
    race(store, planner, [records((0, n, f"v{n}"), (n, 1, "own")) for n in range(1, 5)])
    assert {key for [key] in store.rows("key")} == set(range(5))
    if planner is HISTORY:
        assert store.rows("key", "time", "end")[:4] == [(0, 1, 1), (0, 2, 2), (0, 3, 3), (0, 4, NEVER)]


@pytest.mark.parametrize("looked_at", ["table/", "table/_envelope/"])
def test_a_folder_that_goes_with_another_runs_lock_fails_no_run(request, monkeypatch, looked_at):
    store, listing = Store(request, "s3-delta native"), Bucket.listing
    lock, seen = located(store.path) / "_envelope" / "publish.lock", []

    def held_for_one_look(bucket, prefix, *arguments, **options):
        if seen or not prefix.endswith(looked_at):
            return listing(bucket, prefix, *arguments, **options)
        seen.append(prefix)
        with lock.locked():
            found = listing(bucket, prefix, *arguments, **options)
        lock.parent.parent.remove_tree()  # SeaweedFS keeps an empty folder for a while, and S3 does not.
        return found

    monkeypatch.setattr(Bucket, "listing", held_for_one_look)
    store.apply(UPSERT, records((1, 1, "a")))
    assert (len(seen), store.rows("value")) == (1, [("a",)])


@pytest.mark.spark_cases(0)
def test_two_steps_of_one_run_may_write_one_table(store):
    steps = {name: store.step(HISTORY, records((1, time, name)), f"{name}.parquet") for time, name in enumerate("ab")}
    succeed(pipeline(steps), runtime=store.runtime)
    assert store.rows("value", "end") == [("a", 0), ("b", NEVER)]


@pytest.mark.spark_cases(0)
def test_overwriting_its_own_input_loses_neither_its_rows_nor_another_writers(store, meanwhile):
    store.apply("append", records((1, 1, "a")))
    doubled = sql("SELECT * FROM old UNION ALL SELECT * FROM old", "old") | {
        "planner.type": "overwrite",
        "output": store.output,
    }
    again = pipeline({"old": {"input": store.input}, "new": doubled})
    succeed(again, runtime=store.runtime if store.runtime == "spark" else None)
    assert store.rows("key") == [(1,), (1,)]
    meanwhile(in_another_process(store, "append", records((2, 1, "a"))))
    assert "an overwrite would lose that" in fail(again, runtime=store.runtime if store.runtime == "spark" else None)
    assert store.rows("key") == [(1,), (1,), (2,)]


def test_a_folder_is_not_overwritten_from_a_stale_read(meanwhile):
    succeed(pipeline({"a": sql("SELECT 1 AS n") | write()}))
    other = save(pipeline({"a": sql("SELECT 2 AS n") | write(planner="append")}), path="other.yaml")
    meanwhile(lambda: subprocess.run([BIN / "envelope", "run", other], check=True))
    assert "an overwrite would lose that" in fail(pipeline({"a": read("out", "parquet") | write()}))
    assert sorted(rows()) == [(1,), (2,)]


def test_a_blocked_run_changes_no_table(store):
    store.apply(HISTORY, records((1, 1, "a")))
    quality = {"metrics": [metric("m", "ROW_COUNT", "load")], "checks": [check("c", "EQUAL_TO", "m", 9, blocking=True)]}
    blocked = pipeline({"load": store.step(HISTORY, records((1, 2, "b")))}, quality=quality)
    assert run(blocked, runtime=store.runtime)["status"] == "Blocked"
    assert (store.rows("time", "flag"), leftovers(store)) == ([(1, "Y")], set())
