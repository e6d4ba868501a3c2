"""Pipelines in S3, Azure Storage and Google Cloud Storage, each against a server on loopback."""

import gzip
import itertools
import json
import sys
import time
from urllib.parse import unquote

import pytest

from envelope_engine.core.errors import ConfigError
from envelope_engine.fs import leases
from envelope_engine.fs.objects import bucket
from envelope_engine.spec.model.requirements import connectors_of
from envelope_engine.spec.validation.volumes import check_outputs_last
from support import azurite, seaweed
from support.clouds import TableInCloud, only, use
from support.dying import run_until
from support.invalid import ONE
from support.pipelines import (
    check,
    command,
    fail,
    flat,
    loaded,
    metric,
    pipeline,
    read,
    rows,
    save,
    sql,
    succeed,
    target,
    write,
)
from support.planner_model import NEVER
from support.processes import envelope
from support.s3_proxy import S3Proxy
from support.stores import HISTORY, records
from support.streams import draining

spark, soak = pytest.mark.spark, pytest.mark.soak
ON_SPARK = [pytest.param(f"{kind} spark", marks=[spark, soak]) for kind in ("delta", "partitioned-delta", "iceberg")]
IN_GCS, IN_AZURE = "gs://lake/out", f"{azurite.Azurite.root}/out"


@pytest.mark.parametrize("file_format", ["csv", "json", "parquet"])
@pytest.mark.spark_cases(1)
def test_inputs_and_outputs(cloud, runtime, file_format):
    header = {"header": True} if file_format == "csv" else {}
    for value, planner in [("old", "append"), ("é 1", "overwrite"), ("2", "append")]:
        step = sql(f"SELECT '{value}' AS v") | write(cloud / "my out", file_format, planner, **header)
        succeed(pipeline({"a": step}), runtime=runtime)
    succeed(
        pipeline(
            {
                "a": read(
                    (cloud / "my out/").replace("s3:", "s3a:").replace("abfss:", "abfs:").replace(".dfs.", ".blob."),
                    file_format,
                )
                | write()
            }
        ),
        runtime=runtime,
    )
    assert (sorted(rows()), len(cloud.files())) == ([("2",), ("é 1",)], 3)


@pytest.mark.spark
@pytest.mark.spark_cases(1)
def test_globs_partitions_and_bad_files(cloud):
    cloud.put("in/a.csv.gz", gzip.compress(b"p;n\n01;1\n"))
    cloud.put("in/b.csv", b"p;n\n02;2\n")
    cloud.put("in/c.txt", b"p;n\n03;3;3\n")
    partitioned = write(cloud / "out", **{"partition.by": ["p"], "overwrite.partitions": "touched"})
    succeed(pipeline({"a": read(cloud / "in/{a,b}.cs?*", "csv") | partitioned}))
    succeed(pipeline({"a": sql("SELECT '02' AS p, '9' AS n") | partitioned}))
    succeed(pipeline({"a": read(cloud / "out", "parquet") | write()}))
    assert sorted(rows()) == [("1", "01"), ("9", "02")]
    assert "in/c.txt, line 2: the row has 3 fields" in fail(pipeline({"a": read(cloud / "in", "csv") | write()}))
    assert "did you mean" in fail(pipeline({"a": read(cloud / "in/bb.csv") | write()}))


@pytest.mark.parametrize("pattern", ["flat", "flat/*.csv", "parts"])
@only("azure")
def test_a_small_file_is_fetched_once_and_its_folder_is_not_listed_for_it(cloud, monkeypatch, pattern):
    for number in range(30):
        cloud.put(f"parts/p={number}/a.csv" if pattern == "parts" else f"flat/{number}.csv", b"n,m\n1,2\n")
    with S3Proxy(cloud.endpoint) as proxy:
        use(monkeypatch, cloud.server.environment(proxy.endpoint))
        succeed(pipeline({"a": read(cloud / pattern, "csv") | write()}), runtime="native")
    assert (len(rows()), sum(method == "GET" for method, _, _ in proxy.requests) < 45) == (30, True)


def test_targets_history_and_trends(cloud):
    trend = check("t", "AVERAGE_BOUND_FULL_CHECK", "m", 0.1) | {"type": "trend"}
    trend["config"] |= {"rule": "record", "params": {"threshold": 0.1, "timewindow": 2}}
    quality = {"metrics": [metric("m", "ROW_COUNT", "a")], "checks": [trend], "history.path": cloud / "history"}
    documents = [
        pipeline({"a": ONE}, quality=quality),
        target(type="CHECKS", pipelineSelector={}, config={"path": cloud / "dq", "savemode": "overwrite"}),
    ]
    statuses = [succeed(*documents, day=day)["checks"]["t"]["status"] for day in ("2026-01-01", "2026-01-02")]
    assert statuses == ["NotJudged", "Success"]
    assert cloud.files() == ["dq/test/CHECKS.csv", "history/test/2026-01-01.json", "history/test/2026-01-02.json"]
    assert b"Success" in cloud.get("dq/test/CHECKS.csv")


@pytest.mark.spark
@pytest.mark.spark_cases(1)
def test_a_postprocessors_report(cloud):
    report = {"mode": "enrich", "config": {"source": "a", "saveTo": {"fileName": "r", "path": cloud / "reports"}}}
    succeed(pipeline({"a": ONE}, quality={"postprocessing": [report]}))
    assert (cloud.files(), cloud.get("reports/r.csv")) == (["reports/r.csv"], b"n\n1\n")


@pytest.mark.parametrize("name", ["delta native", pytest.param("partitioned-delta native", marks=soak), *ON_SPARK])
def test_tables(request, cloud, name):
    store = TableInCloud(request, name)
    for record in [(1, 20, "b"), (1, 10, "a"), (1, 30, "c")]:
        store.apply(HISTORY, records(record))
    assert store.rows("time", "end") == [(10, 19), (20, 29), (30, NEVER)]


@pytest.mark.parametrize(
    "runtimes", [["native"] * 2, pytest.param(["native", "spark"] * 2, marks=[spark, soak])], ids=str
)
def test_the_runtimes_append_to_one_iceberg_table(request, cloud, runtimes):
    for key, runtime in enumerate(runtimes):
        (store := TableInCloud(request, f"iceberg {runtime}")).apply("append", records((key, 1, "a")))
    succeed(pipeline({"a": {"input": store.input} | write()}), runtime="native")
    assert sorted(rows()) == store.rows() == [(key, 1, "a") for key in range(len(runtimes))]


@pytest.mark.parametrize("name", ["delta native", pytest.param("partitioned-delta spark", marks=[spark, soak])])
def test_a_delta_commit_never_replaces_another_writers(request, cloud, monkeypatch, name):
    store, commit = TableInCloud(request, name), f"table/_delta_log/{1:020}.json"
    theirs = json.dumps({"commitInfo": {"timestamp": 1, "operation": "theirs"}}).encode()

    def commit_first(method, path, _):
        if method in ("PUT", "POST") and commit in unquote(path) and commit not in cloud.files():
            cloud.put(commit, theirs)

    store.apply("append", records((1, 1, "a")))
    with S3Proxy(cloud.endpoint) as proxy:
        use(monkeypatch, cloud.server.environment(proxy.endpoint))
        proxy.meddle = commit_first
        store.apply("append", records((2, 1, "b")))
    assert (cloud.get(commit), store.rows("key")) == (theirs, [(1,), (2,)])


@soak
def test_a_delta_table_is_compacted_and_vacuumed(request, cloud):
    store = TableInCloud(request, "delta native")
    for key in range(3):
        store.apply("append", records((key, 1, "a")))
    succeed(pipeline({"a": {"type": "task", "class": "compact", "table": store.input, "retention": "0s"}}))
    assert (len(store.rows()), sum(name.endswith(".parquet") for name in cloud.files())) == (3, 1)


def test_an_incremental_input_and_its_state(cloud):
    step = read(cloud / "in", "csv", incremental=True, schema=flat(n="long")) | write(planner="append")
    for number in (1, 2):
        cloud.put(f"in/{number}.csv", f"n\n{number}\n".encode())
        succeed(pipeline({"a": step}, application={"state.path": cloud / "state"}), runtime="native")
    assert sorted(rows()) == [(1,), (2,)]


@spark
@soak
def test_a_stream_and_its_checkpoint(cloud):
    step = read(cloud / "in", "csv", stream=True, schema=flat(n="long")) | write(cloud / "out", planner="append")
    for number in (1, 2):
        cloud.put(f"in/{number}.csv", f"n\n{number}\n".encode())
        succeed(draining({"a": step}, {"checkpoint.path": cloud / "progress"}))
    assert sorted(rows(cloud.download("out", "copy"))) == [(1,), (2,)]


@soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("planner", ["append", "overwrite"])
def test_a_kill_while_a_folder_is_published_loses_and_repeats_nothing(cloud, monkeypatch, planner):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1)
    functions = [f"fs.objects.location:ObjectLocation.{name}" for name in ("upload", "write_whole", "remove")]
    expected, outcomes = [(-1,)], set()

    def published():
        succeed(pipeline({"a": read(cloud / "out", "parquet") | write("copy")}))
        return sorted(rows("copy"))

    succeed(pipeline({"a": sql("SELECT -1 AS n") | write(cloud / "out", planner=planner)}))
    for point in itertools.count():
        file = save(pipeline({"a": sql(f"SELECT {point} AS n") | write(cloud / "out", planner=planner)}), path="k.yaml")
        if not run_until(point, functions, "run", file, "--run-id", f"r{point}"):
            break
        old, expected = expected, [*expected * (planner == "append"), (point,)]
        outcomes.add([old, expected].index(published()))
        succeed(file, run_id=f"r{point}")
        assert (published(), cloud.files(".out")) == (expected, [])
    assert outcomes == {0, 1}


@soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("delta native", [f"connectors.delta.by_file:DeltaFiles.{name}" for name in ("_write", "_commit")]),
        pytest.param("iceberg spark", ["connectors.iceberg.through_spark:IcebergMerge._commit"], marks=spark),
    ],
    ids=["delta", "iceberg"],
)
def test_a_kill_leaves_a_table_old_or_new(request, cloud, monkeypatch, name, functions):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 1)
    store, outcomes = TableInCloud(request, name), set()
    store.apply(HISTORY, records((1, 0, "first")))
    for point in itertools.count():
        old, batch = store.rows(), records((1, point + 1, f"v{point}"))
        file = save(pipeline({"load": store.step(HISTORY, batch)}), path="killed.yaml")
        if not run_until(point, functions, "run", file, "--run-id", f"r{point}", "--runtime", store.runtime):
            break
        after_the_kill = store.rows()
        store.apply(HISTORY, batch, run_id=f"r{point}")
        assert (len(store.rows()), cloud.files("table/_envelope/envelope-")) == (len(old) + 1, [])
        outcomes.add([old, store.rows()].index(after_the_kill))
    assert outcomes == {0, 1}


def start_with_the_right_keys(runtime):
    """The tests' one JVM keeps the environment in which it started."""
    succeed(pipeline({"a": ONE | write()}), runtime=runtime)


@spark
@pytest.mark.spark_cases(1)
def test_hadoops_keys_serve_in_place_of_the_environment(cloud, monkeypatch, refusing_port):
    start_with_the_right_keys("spark")
    endpoint = cloud.endpoint
    keys = {
        "s3": {"s3a.endpoint": endpoint, "s3a.access.key": seaweed.KEY, "s3a.secret.key": seaweed.SECRET},
        "gs": {"gs.storage.root.url": f"{endpoint}/"},
        "ab": {f"azure.account.key.{azurite.Azurite.root.partition('@')[2]}": azurite.KEY},
    }[cloud.server.root[:2]]
    use(monkeypatch, azurite.environment(endpoint, "AccountKey=d3Jvbmc="))
    use(monkeypatch, {"AWS_ACCESS_KEY_ID": "wrong", "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{refusing_port}"})
    application = {"spark.conf": {f"spark.hadoop.fs.{key}": value for key, value in keys.items()}}
    report = succeed(pipeline({"a": ONE | write(cloud / "out")}, application=application))
    assert (len(cloud.files("out/part")), azurite.KEY in json.dumps(report)) == (1, False)


def test_a_key_for_one_account_is_a_secret():
    conf = {"spark.hadoop.fs.azure.account.key.shop.dfs.example.com": "Zq12345678"}
    redact = loaded(pipeline({"a": ONE | write()}, application={"spark.conf": conf})).redactor
    assert redact("is Zq12345678") == "is ***"


USES = {
    "input": lambda path: pipeline({"a": read(path, "csv") | write()}),
    "output": lambda path: pipeline({"a": ONE | write(path)}),
    "delta": lambda path: pipeline({"a": {"input": {"type": "delta", "path": path}} | write()}),
    "iceberg": lambda path: pipeline({"a": {"input": {"type": "iceberg", "path": path}} | write()}),
    "state": lambda path: pipeline(
        {"a": read(".", "csv", incremental=True, schema=flat(n="long")) | write(planner="append")},
        application={"state.path": path},
    ),
    "history": lambda path: pipeline(
        {"a": ONE}, quality={"metrics": [metric("m", "ROW_COUNT", "a")], "history.path": path}
    ),
}


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["key", "bucket", "server"])
def test_a_store_that_cannot_be_used_is_named(cloud, runtime, monkeypatch, refusing_port, fault):
    start_with_the_right_keys(runtime)
    monkeypatch.setattr(bucket, "RETRIES", 0)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "admin")  # Any other user is refused a bucket that does not exist.
    path = (cloud / "x").replace("//lake", "//nowhere") if fault == "bucket" else cloud / "x"
    words = {"key": "no access to", "bucket": "does not exist", "server": "cannot be reached: Connection refused"}
    with S3Proxy(cloud.endpoint) as strict:
        strict.meddle = lambda *_: (401, "Unauthorized")  # Google's emulator checks nobody.
        wrong_keys = azurite.environment(cloud.endpoint, "AccountKey=d3Jvbmc=") | {"AWS_ACCESS_KEY_ID": "wrong"}
        use(monkeypatch, wrong_keys | {"STORAGE_EMULATOR_HOST": strict.endpoint} if fault == "key" else {})
        use(monkeypatch, cloud.server.environment(f"http://127.0.0.1:{refusing_port}") if fault == "server" else {})
        for name, using in USES.items():
            error = fail(using(path), runtime=runtime)
            assert all(part in error for part in (words[fault], " at http://127.0.0.1")), (name, error)
            assert not any(noise in error for noise in ("Errno", "Error:", "Failure", "d3Jvbmc")), (name, error)
        assert words[fault] in command("profile", f"{path}.csv").output


@soak
def test_a_server_that_is_down_is_named_within_a_minute(cloud, monkeypatch, refusing_port):
    use(monkeypatch, cloud.server.environment(f"http://127.0.0.1:{refusing_port}"))
    started, done = time.monotonic(), envelope("run", save(USES["output"](cloud / "out")))
    assert (done.returncode, "Traceback" in done.stderr, time.monotonic() - started < 60) == (1, False, True)
    assert "cannot be reached: Connection refused" in done.stderr


@pytest.mark.parametrize(
    ("path", "module", "extra"),
    [(IN_GCS, "google.cloud.storage.retry", "gcs"), (IN_AZURE, "azure.storage.blob", "azure")],
)
def test_a_missing_client_gives_the_command_that_installs_it(monkeypatch, path, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install '.[{extra}]'" in fail(USES["output"](path))


def test_a_connection_string_serves_only_its_own_account():
    error = fail(USES["output"](IN_AZURE.replace(azurite.ACCOUNT, "other")))
    assert f"is in the account other, and AZURE_STORAGE_CONNECTION_STRING is for {azurite.ACCOUNT}" in error


@pytest.mark.parametrize(("path", "connector"), [(IN_GCS, "gcs"), (IN_AZURE, "azure")])
def test_a_path_outlives_a_pod_and_needs_only_its_own_jars(path, connector):
    check_outputs_last(found := loaded(USES["output"](path)))
    assert connectors_of(found) == {connector}


@pytest.mark.parametrize(
    "path", ["abfss://lake/x", "abfss://lake@shop/x", "abfss://a:b@shop.dfs.example.com/x", "gs://a//b", "gs:///b"]
)
def test_a_malformed_address_is_refused(path):
    with pytest.raises(ConfigError, match=r"expected (gs://BUCKET|abfss://CONTAINER@ACCOUNT\S+)/PATH"):
        loaded(USES["output"](path))
