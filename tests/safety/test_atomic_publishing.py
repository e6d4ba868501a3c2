"""A run's publish is as atomic as its stores allow, and harms no other writer."""

import json
import shutil
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from envelope_engine.fs import leases
from envelope_engine.fs.storage import Storage
from envelope_engine.sdk.merging import MergedTable
from support.invalid import ONE
from support.pipelines import fail, loaded, pipeline, read, rows, sql, succeed, write
from support.planner_model import NEVER
from support.processes import eventually
from support.stores import DELETE, HISTORY, UPSERT, Store, delta_rows, records
from support.streams import draining


def after(name, step):
    """The step's file is read by a step of its own, so that it need not wait for a publish."""
    source, rest = {"input": step["input"]}, {key: step[key] for key in ("planner", "output")}
    return {f"{name}_rows": source, f"after_{name}": sql(f"SELECT * FROM {name}_rows", name, f"{name}_rows") | rest}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.spark_cases(1)
def test_a_step_sees_what_the_one_before_it_did_to_their_table(store, exists):
    if exists:
        store.apply(UPSERT, records((1, 1, "a")))
    first = store.step(UPSERT, records((1, 1, "a"), (2, 1, "b")))
    report = succeed(
        pipeline({"a": first} | after("a", store.step(DELETE, [{"key": 2}], "b.parquet"))), runtime=store.runtime
    )
    assert (store.rows("key"), report["warnings"]) == ([(1,)], [])


@pytest.mark.spark
def test_a_history_is_planned_again_within_postgresqls_transaction(request):
    store = Store(request, "postgres native")
    second = after("a", store.step(HISTORY, records((1, 20, "b")), "b.parquet"))
    succeed(pipeline({"a": store.step(HISTORY, records((1, 10, "a")))} | second))
    assert store.rows("time", "end") == [(10, 19), (20, NEVER)]


def test_a_step_that_does_not_fit_the_new_table_stops_its_creation():
    output = {"planner.type": "append", "output": {"type": "delta", "path": "table"}}
    assert "no column 'other'" in fail(pipeline({"a": ONE | output, "b": sql("SELECT 1 AS other", "a") | output}))
    assert not Path("table/_delta_log").exists()


@pytest.mark.parametrize("rule", ["CHECK (key < 5)", "REFERENCES t DEFERRABLE INITIALLY DEFERRED"])
def test_a_broken_constraint_changes_nothing_anywhere(database, runtime, rule):
    database.execute(
        "CREATE TABLE t (key bigint PRIMARY KEY, time bigint, value text); INSERT INTO t VALUES (1, 1, 'a');"
        f"CREATE TABLE strict (key bigint {rule})"
    )
    bad = sql("SELECT 9 AS key", "a", "file") | {
        "planner.type": "append",
        "output": database.output | {"tablename": "strict"},
    }
    steps = {"file": ONE | write(), "a": database.step(DELETE, [{"key": 1}]), "b": bad}
    assert "constraint" in fail(pipeline(steps), runtime=runtime)
    assert (database.rows("key"), Path("out").exists()) == ([(1,)], False)


@pytest.mark.spark
@pytest.mark.soak
def test_deltas_constraints_are_tried_before_any_output_is_published():
    write_deltalake("table", pa.table({"key": [1], "time": [1], "value": ["a"]}))
    DeltaTable("table").alter.add_constraint({"sane": "time < 6 AND value = 'a'"})
    into = {"planner": UPSERT, "output": {"type": "delta", "path": "table"}}
    steps = {"file": ONE | write(), "a": sql("SELECT 1 AS key, ${time} AS time", "file") | into}
    assert "1 row(s) violate the table's constraint sane" in fail(pipeline(steps), parameters=["time=9"])
    assert not Path("out").exists()
    succeed(pipeline(steps), parameters=["time=5"])
    assert delta_rows() == [{"key": 1, "time": 5, "value": "a"}]


@pytest.mark.spark
def test_other_databases_get_one_transaction_and_no_append_twice(tmp_path):
    derby = {"type": "jdbc", "url": f"jdbc:derby:memory:{tmp_path.name};create=true", "tablename": "t"}
    into = {"planner.type": "append", "output": derby}
    row = "SELECT CAST({} AS DECIMAL(3, 0)) AS n, DATE '2024-02-29' AS d, CAST(NULL AS STRING) AS s, true AS b"
    for _ in range(2):
        report = succeed(pipeline({"a": sql(row.format(1)) | into}), run_id="same")
    assert report["alreadyPublished"] == ["a"]
    fail(pipeline({"a": sql(row.format(2)) | into, "b": sql("SELECT 99999 AS n", "a") | into}))
    split = derby | {"partition.column": "n"}
    report = succeed(
        pipeline({"a": {"input": split}, "b": sql("SELECT int(n) AS n, string(d) AS d, s, b FROM a", "a") | write()})
    )
    assert (rows(), "one connection" in report["warnings"][0]) == ([(1, "2024-02-29", None, True)], True)


@pytest.mark.spark
def test_the_parts_of_a_postgresql_read_share_one_snapshot(postgres):
    postgres("CREATE TABLE t AS SELECT generate_series(1, 4) AS n")
    query = "SELECT n, pg_current_snapshot()::text AS seen, pg_current_xact_id()::text AS own FROM t"
    split = postgres.options(query=query, **{"partition.column": "n", "partition.count": 3})
    succeed(pipeline({"a": {"input": split} | write()}), runtime="spark")
    assert [len(set(values)) for values in zip(*rows(), strict=True)] == [4, 1, 3]


@pytest.mark.spark
@pytest.mark.soak
def test_a_commit_just_before_deltas_merge_is_planned_for(request, monkeypatch):
    store, original = Store(request, "partitioned-delta spark"), MergedTable.apply
    store.apply(HISTORY, records((2, 1, "z")))

    def apply(*arguments):
        monkeypatch.setattr(MergedTable, "apply", original)
        theirs = {"key": 1, "time": 10, "value": "a", "part": "one", "start": 10, "end": NEVER, "flag": "Y"}
        write_deltalake("table", pa.Table.from_pylist([theirs]), mode="append")
        original(*arguments)

    monkeypatch.setattr(MergedTable, "apply", apply)
    store.apply(HISTORY, records((1, 20, "b")))
    assert store.rows("key", "time", "flag") == [(1, 10, "N"), (1, 20, "Y"), (2, 1, "Y")]


@pytest.mark.soak
@pytest.mark.spark
def test_a_delta_commit_in_s3_never_replaces_another_writers(request, proxy, monkeypatch):
    store = Store(request, "s3-partitioned-delta spark")
    store.apply("append", records((1, 1, "a")))
    theirs, name = (
        json.dumps({"commitInfo": {"timestamp": 1, "operation": "theirs"}}).encode(),
        f"table/_delta_log/{1:020}.json",
    )

    def commit_first(method, path, _):
        if method == "PUT" and path.endswith(name):
            store.s3.put(name, theirs)

    proxy.meddle = commit_first
    store.apply("append", records((2, 1, "b")))
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.s3.endpoint)
    assert (store.s3.get(name), store.rows("key")) == (theirs, [(1,), (2,)])


@pytest.mark.parametrize(
    "name", ["my file.parquet", "50% é.parquet", pytest.param("a+b.parquet", marks=pytest.mark.spark)]
)
def test_a_delta_data_file_may_have_any_name(request, name):
    store, first = (
        Store(request, f"delta {'spark' if '+' in name else 'native'}"),
        pa.Table.from_pylist(records((1, 1, "a"))),
    )
    write_deltalake("table", first[:0])
    pq.write_table(first, f"table/{name}")
    add = {
        "path": quote(name),
        "size": Path("table", name).stat().st_size,
        "partitionValues": {},
        "modificationTime": 1,
    }
    Path(f"table/_delta_log/{1:020}.json").write_text(json.dumps({"add": add | {"dataChange": True}}))
    store.apply(UPSERT, records((1, 2, "b")))
    assert store.rows() == [(1, 2, "b")]


def test_a_value_must_fit_deltas_varchar(runtime):
    field = pa.field("s", pa.string(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(3)"})
    write_deltalake("table", pa.table([["abc"]], pa.schema([field])))
    into = {"planner.type": "append", "output": {"type": "delta", "path": "table"}}
    assert "of type varchar(3)" in fail(pipeline({"a": sql("SELECT 'abcd' AS s") | into}), runtime=runtime)
    succeed(pipeline({"a": sql("SELECT 'äöü' AS s") | into}), runtime=runtime)
    assert len(delta_rows()) == 2


@pytest.mark.spark
def test_published_objects_are_encrypted_as_hadoops_keys_say(s3, proxy):
    conf = {"spark.hadoop.fs.s3a.encryption.algorithm": "AES256"}
    # SeaweedFS gives an encrypted object two ETags.
    conf["spark.hadoop.fs.s3a.change.detection.mode"] = "none"
    in_delta = {"planner.type": "append", "output": {"type": "delta", "path": s3 / "table"}}
    succeed(pipeline({"a": ONE | write(s3 / "out"), "b": ONE | in_delta}, application={"spark.conf": conf}))
    puts = {
        path: headers
        for method, path, headers in proxy.requests
        if (method == "PUT" and "/out/" in path) or ("_log/" in path and method == "PUT")
    }
    assert [headers.get("x-amz-server-side-encryption") for headers in puts.values()] == ["AES256"] * 3


def test_a_buckets_own_kms_key_comes_first():
    keys = {"encryption.algorithm": "SSE-KMS", "encryption.key": "all", "bucket.lake.encryption.key": "own"}
    conf = {f"spark.hadoop.fs.s3a.{key}": value for key, value in keys.items()}
    storage = Storage(loaded(pipeline({"a": sql("SELECT 1") | write()}, application={"spark.conf": conf})))
    found = [storage.locate(f"s3a://{bucket}/x").bucket.encryption for bucket in ("lake", "other")]
    assert found == [{"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key} for key in ("own", "all")]


@pytest.mark.parametrize("error", [(500, "InternalError"), (409, "ConditionalRequestConflict")])
def test_a_lease_outlives_a_lost_answer_and_a_conflict(s3, proxy, monkeypatch, error):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    puts = []

    def disturb(method, _, forward):
        puts.extend([method] * (method == "PUT"))
        if method == "PUT" and len(puts) == 2:
            return forward() or error if error[0] == 500 else error
        return None

    proxy.meddle = disturb
    with Storage().locate((s3 / "lock").replace("s3:", "s3a:")).locked() as confirm:
        eventually(lambda: len(puts) > 4, 20)
        confirm()
    assert s3.files() == []


def test_a_lease_that_is_held_for_long_is_renewed_seldom_and_still_respected(s3, proxy, monkeypatch):
    for name, value in {"RENEW_SECONDS": 0.05, "EXPIRY_SECONDS": 0, "HELD_A_RENEWAL": 0.001}.items():
        monkeypatch.setattr(leases, name, value)
    path = Storage().locate((s3 / "lock").replace("s3:", "s3a:"))
    with path.locked() as confirm:
        eventually(lambda: s3.get("lock").split()[1] == b"30")
        proxy.requests.clear()
        for _ in range(5):
            confirm()
        assert "PUT" not in [method for method, _, _ in proxy.requests]
        assert leases.ObjectLease(path.bucket, path.key)._look()[1] < -80


@pytest.mark.spark
def test_a_file_stream_refuses_new_content_under_an_old_name():
    Path("in").mkdir()
    document = draining({"a": read("in", "text", stream=True) | write(planner="append")})
    for text in ("one", "one"):
        Path("in/orders.txt").write_text(text)
        succeed(document)
    shutil.rmtree(".envelope/checkpoints/test/files")  # The first release's checkpoints have none.
    succeed(document)
    Path("in/orders.txt").write_text("two")
    assert "orders.txt has changed since this stream read it" in fail(document)
    Path("in/orders.txt").rename("in/orders-2.txt")
    succeed(document)
    assert sorted(rows()) == [("one",), ("two",)]
