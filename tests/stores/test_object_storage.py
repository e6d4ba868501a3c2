"""S3, against SeaweedFS."""

import gzip
import time

import pytest

from envelope_engine.fs import leases
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.fs.storage import Storage
from support import seaweed
from support.invalid import ONE
from support.pipelines import check, fail, metric, pipeline, read, rows, save, sql, succeed, target, write
from support.planner_model import NEVER
from support.processes import envelope
from support.stores import HISTORY, Store, records


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet"])
@pytest.mark.spark_cases(1)
def test_inputs_and_outputs(s3, runtime, file_format):
    header = {"header": True} if file_format == "csv" else {}
    for value, planner in [("old", "append"), ("é 1", "overwrite"), ("2", "append")]:
        step = sql(f"SELECT '{value}' AS v") | write(s3 / "my out", file_format, planner, **header)
        succeed(pipeline({"a": step}), runtime=runtime)
    succeed(pipeline({"a": read((s3 / "my out/").replace("s3:", "s3a:"), file_format) | write()}), runtime=runtime)
    assert (sorted(rows()), len(s3.files())) == ([("2",), ("é 1",)], 3)


@pytest.mark.spark
def test_globs_partitions_and_bad_files(s3):
    s3.put("in/a.csv.gz", gzip.compress(b"p;n\n01;1\n"))
    s3.put("in/b.csv", b"p;n\n02;2\n")
    s3.put("in/c.txt", b"p;n\n03;3;3\n")
    partitioned = write(s3 / "out", **{"partition.by": ["p"], "overwrite.partitions": "touched"})
    succeed(pipeline({"a": read(s3 / "in/{a,b}.cs?*", "csv") | partitioned}))
    succeed(pipeline({"a": sql("SELECT '02' AS p, '9' AS n") | partitioned}))
    succeed(pipeline({"a": read(s3 / "out", "parquet") | write()}))
    assert sorted(rows()) == [("1", "01"), ("9", "02")]
    assert "in/c.txt, line 2: the row has 3 fields" in fail(pipeline({"a": read(s3 / "in", "csv") | write()}))
    assert "did you mean" in fail(pipeline({"a": read(s3 / "in/bb.csv") | write()}))


def test_targets_history_and_trends(s3):
    trend = check("t", "AVERAGE_BOUND_FULL_CHECK", "m", 0.1) | {"type": "trend"}
    trend["config"] |= {"rule": "record", "params": {"threshold": 0.1, "timewindow": 2}}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [trend], "history.path": s3 / "history"}
    documents = [
        pipeline({"a": ONE}, quality=quality),
        target(type="CHECKS", pipelineSelector={}, config={"path": s3 / "dq", "savemode": "overwrite"}),
    ]
    statuses = [succeed(*documents, day=day)["checks"]["t"]["status"] for day in ("2026-01-01", "2026-01-02")]
    assert statuses == ["NotJudged", "Success"]
    assert s3.files() == ["dq/test/CHECKS.csv", "history/test/2026-01-01.json", "history/test/2026-01-02.json"]
    assert b"Success" in s3.get("dq/test/CHECKS.csv")


@pytest.mark.spark
def test_a_postprocessors_report(s3):
    report = {"mode": "enrich", "config": {"source": "a", "saveTo": {"fileName": "r", "path": s3 / "reports"}}}
    succeed(pipeline({"a": ONE}, quality={"postprocessing": [report]}))
    assert (s3.files(), s3.get("reports/r.csv")) == (["reports/r.csv"], b"n\n1\n")


@pytest.mark.parametrize(
    "name",
    [
        "delta native",
        pytest.param("partitioned-delta spark", marks=[pytest.mark.spark, pytest.mark.soak]),
        pytest.param("iceberg spark", marks=pytest.mark.spark),
    ],
)
@pytest.mark.spark_cases(0)
def test_tables(request, name):
    store = Store(request, f"s3-{name}")
    for record in [(1, 20, "b"), (1, 10, "a"), (1, 30, "c")]:
        store.apply(HISTORY, records(record))
    assert store.rows("time", "end") == [(10, 19), (20, 29), (30, NEVER)]


@pytest.mark.spark
def test_hadoops_keys_serve_in_place_of_the_environment(s3, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, s3.endpoint if name.endswith("URL") else "wrong")
    keys = {"endpoint": s3.endpoint, "access.key": seaweed.KEY, "secret.key": seaweed.SECRET}
    application = {"spark.conf": {f"spark.hadoop.fs.s3a.{key}": value for key, value in keys.items()}}
    succeed(pipeline({"a": ONE | write(s3 / "out")}, application=application))
    assert len(s3.files("out/part")) == 1


@pytest.mark.parametrize("fault", ["key", "bucket", "server"])
def test_a_store_that_cannot_be_used_is_named(s3, monkeypatch, refusing_port, fault):
    wrong = {"key": ("AWS_ACCESS_KEY_ID", "wrong"), "server": ("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing_port}")}
    if fault in wrong:
        monkeypatch.setenv(*wrong[fault])
    done = envelope("run", save(pipeline({"a": ONE | write("s3://nowhere/out" if fault == "bucket" else s3 / "out")})))
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "step 'a': S3 at http://127.0.0.1" in done.stderr


def test_a_lock_has_one_holder_and_a_stalled_one_finds_out(s3, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    path, inside, most = Storage().locate((s3 / "lock").replace("s3:", "s3a:")), [], []

    def work():
        with path.locked():
            inside.append(1)
            time.sleep(0.05)
            most.append(len(inside))
            inside.pop()

    in_parallel(lambda _: work(), range(8))
    assert (most, s3.files()) == ([1] * 8, [])
    with path.locked() as confirm:
        with pytest.raises(BlockingIOError), path.locked(wait=False):
            pass
        s3.put("lock", b"another holder")
        with pytest.raises(OSError, match="another run took it"):
            confirm()
    assert s3.get("lock") == b"another holder"
