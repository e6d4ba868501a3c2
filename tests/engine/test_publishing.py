"""Staged outputs: failures, retries, crashes and other writers."""

import itertools
import multiprocessing
import os
import shutil
from pathlib import Path

import pytest

from envelope_engine.fs.storage import Storage
from envelope_engine.sdk.folders import folder as folder_module
from envelope_engine.sdk.folders.folder import Folder, FolderTransaction
from support.invalid import ONE
from support.pipelines import check, fail, metric, pipeline, read, rows, run, sql, succeed, table, write


def test_append_adds_and_overwrite_replaces(runtime):
    for value, planner, expected in [(1, "append", [1]), (2, "append", [1, 2]), (3, "overwrite", [3])]:
        succeed(pipeline({"a": sql(f"SELECT {value} AS n") | write(planner=planner)}), runtime=runtime)
        assert sorted(row[0] for row in rows()) == expected
    assert sorted(path.name for path in Path().iterdir()) == ["out", "pipeline.yaml", "report.json"]


def test_a_failing_run_leaves_every_output_whole(runtime):
    succeed(pipeline({"good": ONE | write("good"), "bad": ONE | write()}), runtime=runtime)
    Path("in.csv").write_text("n,m\n" + "2,2\n" * 20_000 + "oops,2\n")
    steps = {
        "raw": read("in.csv") | write("good"),
        "bad": sql("SELECT CAST(n AS INT) AS n FROM raw", "raw") | write(),
    }
    report = run(pipeline(steps), runtime=runtime)
    assert (report["exitCode"], report["failedStep"], report["published"]) == (1, "bad", [])
    assert "oops" in report["error"]
    assert (rows("good"), rows(), list(Path().glob(".*"))) == ([(1,)], [(1,)], [])


def test_a_pipeline_may_overwrite_its_own_input_and_a_retry_does_it_once(runtime):
    succeed(pipeline({"a": ONE | write()}))
    again = pipeline({"old": read("out", "parquet"), "new": sql("SELECT n + 1 AS n FROM old", "old") | write()})
    for run_id in ("first", "first", "second"):
        succeed(again, runtime=runtime, run_id=run_id)
    assert rows() == [(3,)]


def test_a_retry_never_appends_twice(runtime):
    for each in ("native", runtime):
        succeed(pipeline({"a": ONE | write(planner="append")}), runtime=each, run_id="same")
    assert rows() == [(1,)]


@pytest.mark.spark
def test_append_options():
    planner = {"type": "append", "uuid.key.enabled": True, "fields.key": ["id"], "field.last.updated": "seen"}
    report = succeed(pipeline({"a": sql("SELECT id FROM range(50)") | write(planner=planner)}))
    assert len(set(table()["id"].to_pylist())) == 50
    [seen] = set(table()["seen"].to_pylist())
    assert seen.endswith(f"{report['startedAt'][11:19]} UTC {report['startedAt'][:4]}")


@pytest.mark.spark
def test_partitioned_folders_keep_leading_zeros_and_take_appends():
    step = sql("SELECT '007' AS code, 1 AS n UNION ALL SELECT '12', 2") | write(
        planner="append", **{"partition.by": ["CODE"]}
    )
    for _ in range(2):
        succeed(pipeline({"a": step}))
    succeed(pipeline({"a": read("out", "parquet") | write("copy")}))
    assert sorted(rows("copy")) == [(1, "007"), (1, "007"), (2, "12"), (2, "12")]


def test_an_input_after_a_writing_step_sees_its_output_and_earlier_rows_stay_usable(runtime):
    succeed(pipeline({"a": ONE | write()}))
    steps = {
        "old": read("out", "parquet"),
        "replace": sql("SELECT 2 AS n", "old") | write(),
        "new": read("out", "parquet") | {"dependencies": ["replace"]},
        "both": sql("SELECT old.n AS before, new.n AS after FROM old, new", "new") | write("both"),
        "unrelated": ONE | write("unrelated"),
    }
    report = succeed(pipeline(steps), runtime=runtime)
    assert (rows("both"), report["published"][0]) == ([(1, 2)], "replace")


def test_a_blocking_check_also_stops_an_early_publish():
    steps = {"a": ONE | write(), "b": read("out", "parquet") | {"dependencies": ["a"]} | write("b")}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [check("c", "EQUAL_TO", "m", 9, blocking=True)]}
    assert (
        fail(pipeline(steps, quality=quality), code=3) == "stopped by the blocking check 'c' (m is 1, not equal to 9)"
    )
    assert not Path("out").exists()


def test_a_file_is_never_replaced_by_a_folder():
    Path("out").write_text("precious")
    assert "out is a file" in fail(pipeline({"a": ONE | write()}))
    assert Path("out").read_text() == "precious"


def test_a_linked_folder_stays_linked():
    Path("real").mkdir()
    Path("out").symlink_to("real")
    succeed(pipeline({"a": ONE | write()}))
    assert (Path("out").is_symlink(), rows("real")) == (True, [(1,)])


def publish(run_id, overwrite, crash_at=None, can_exchange=True):
    """Three files that hold the run id. With `crash_at`, the process dies at that change to the filesystem."""
    changes = itertools.count()

    def dying(function):
        return lambda *arguments, **options: (
            os._exit(9) if next(changes) == crash_at else function(*arguments, **options)
        )

    if crash_at is not None:
        for name in ("rename", "replace", "unlink", "rmdir"):
            setattr(os, name, dying(getattr(os, name)))
        folder_module._exchange = dying(folder_module._exchange) if can_exchange else lambda *_: False
    transaction = FolderTransaction(Folder(Storage().locate("out")), f"{run_id}x")
    for part in range(3):
        file = transaction.staging.local / "written" / f"p={part}" / "part.txt"
        file.parent.mkdir(parents=True)
        file.write_text(run_id)
    transaction.add(transaction.staging / "written")
    transaction.publish("all" if overwrite else "none")
    transaction.close()


def contents():
    return sorted(path.read_text() for path in Path("out").rglob("part-*"))


def in_a_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


@pytest.mark.parametrize(("overwrite", "can_exchange"), [(True, True), (True, False), (False, True)])
def test_after_a_crash_at_any_point_the_next_run_finds_old_or_new_data_whole(overwrite, can_exchange):
    old = ["old"] * 3
    new = ["new"] * 3 + ([] if overwrite else old)
    outcomes = []
    for crash_at in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        publish("old", overwrite=True)
        crashed = in_a_process(publish, "new", overwrite, crash_at, can_exchange)
        crashed.join()
        if overwrite and can_exchange:
            assert contents() in (old, new)
        Folder(Storage().locate("out")).repair()
        outcomes.append(contents())
        assert outcomes[-1] in (old, new)
        assert not list(Path().glob(".out.envelope/*/*"))
        publish("new", overwrite)
        assert contents() == new
        if crashed.exitcode == 0:
            break
    assert (outcomes[0], outcomes[-2]) == (old, new)


def test_concurrent_appends_all_land():
    def several(writer):
        for number in range(10):
            Folder(Storage().locate("out")).repair()
            publish(f"{writer}-{number}", overwrite=False)

    writers = [in_a_process(several, writer) for writer in range(4)]
    for writer in writers:
        writer.join()
    assert contents() == sorted([f"{writer}-{number}" for writer in range(4) for number in range(10)] * 3)
