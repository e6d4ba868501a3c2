"""Kudu as an input, an output and the event handler's table."""

import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from envelope_engine.connectors.kudu.client import Kudu as Client
from support import feed_model
from support.invalid import ONE, PRINT
from support.kudu import Kudu
from support.pipelines import ROOT, fail, pipeline, read, rows, run, sql, succeed, table, write
from support.stores import BITEMPORAL, DELETE, HISTORY, LATEST, UPSERT, records

pytestmark = [pytest.mark.hadoop, pytest.mark.spark]
PLAIN = {"key": "INT64", "time": "INT64", "value": "STRING"}
VERSIONS = PLAIN | {"start": "INT64", "end": "INT64", "flag": "STRING"}
SHAPES = {
    "eventtimeupsert": (LATEST, ["key"], PLAIN),
    "history": (HISTORY, ["key", "time"], VERSIONS),
    "bitemporal": (BITEMPORAL, ["key", "time", "since"], VERSIONS | {"since": "INT64", "until": "INT64"}),
}
NEVER = 253402214400000
SOURCE_DOCUMENT = ROOT.parent / "shared" / "sources" / "envelope-events.txt"


@pytest.fixture(scope="module")
def kudu(java, tmp_path_factory):
    with Kudu(tmp_path_factory.mktemp("kudu")) as cluster:
        yield cluster


def loading(output, planner, *given):
    pq.write_table(pa.Table.from_pylist(records(*given)), "batch.parquet")
    planner = {"type": planner} if isinstance(planner, str) else planner
    return pipeline({"a": read("batch.parquet") | {"planner": planner, "output": output}})


def test_every_type_comes_back_as_it_was_written(kudu):
    values = {
        "INT8": pa.array([-128, None], pa.int8()),
        "INT16": pa.array([32767, None], pa.int16()),
        "INT32": pa.array([-(2**31), None], pa.int32()),
        "INT64": pa.array([2**63 - 1, None]),
        "FLOAT": pa.array([0.5, None], pa.float32()),
        "DOUBLE": pa.array([1e-300, None]),
        "BOOL": pa.array([True, None]),
        "STRING": pa.array(["é'\0😀", None]),
        "BINARY": pa.array([b"\0\xff", None]),
        "DATE": pa.array([date(1500, 2, 28), None]),
        "UNIXTIME_MICROS": pa.array([datetime(1500, 1, 1, 0, 0, 0, 1, UTC), None]),
        "DECIMAL": pa.array([Decimal("-1.25"), None], pa.decimal128(20, 2)),
    }
    kinds = {f"a {name}": name for name in values}
    kinds["a DECIMAL"] = {"column_type": "DECIMAL", "type_attributes": {"precision": 20, "scale": 2}}
    output = kudu.table(["key"], {"key": "INT64"} | kinds)
    written = pa.table({"key": [1, 2]} | dict(zip(kinds, values.values(), strict=True)))
    pq.write_table(written, "a.parquet")
    steps = {"a": read("a.parquet") | {"planner.type": "append", "output": output}}
    succeed(pipeline(steps | {"b": {"dependencies": ["a"], "input": output} | write()}))
    assert table().sort_by("key").to_pylist() == written.to_pylist()
    assert kudu.rows(output, "a INT64", "a UNIXTIME_MICROS")[0] == (2**63 - 1, "1500-01-01T00:00:00.000001Z")


@pytest.mark.smoke
def test_upsert_and_delete(kudu):
    output = kudu.table(["key"], PLAIN)
    succeed(loading(output, "upsert", (1, 1, "a"), (2, 1, "b"), (3, 1, "c")))
    succeed(loading(output, UPSERT, (1, 2, None), (4, 1, "d")))
    succeed(loading(output, DELETE, (2, 0, ""), (9, 0, "")))
    assert kudu.rows(output, *PLAIN) == [(1, 2, None), (3, 1, "c"), (4, 1, "d")]


def test_an_appended_row_that_is_lost_is_never_silent(kudu):
    strict = kudu.table(["key"], PLAIN)
    output = strict | {"insert.ignore": True}
    for _ in range(2):
        assert succeed(loading(strict, "append", (1, 1, "a")))["warnings"] == []
    assert "already present with other values, such as key = '1'" in fail(loading(strict, "append", (1, 1, "b")))
    assert "1 row(s)" in succeed(loading(output, "append", (1, 1, "b"), (2, 1, "c")))["warnings"][0]
    assert kudu.rows(output, *PLAIN) == [(1, 1, "a"), (2, 1, "c")]


def test_a_retry_appends_no_uuid_row_twice(kudu):
    output = kudu.table(["id"], {"id": "STRING"} | PLAIN)
    planner = {"type": "append", "uuid.key.enabled": True, "fields.key": ["id"]}
    for run_id, count in (("one", 2), ("one", 2), ("two", 4)):
        succeed(loading(output, planner, (1, 1, "a"), (1, 1, "a")), run_id=run_id)
        assert len(kudu.rows(output, "id")) == count


def test_what_does_not_fit_is_named(kudu, refusing_port):
    short = {"column_type": "VARCHAR", "type_attributes": {"length": 2}}
    output = kudu.table(["key"], {"key": "INT64", "value": short})
    assert "the table has no column 'time'" in fail(loading(output, "upsert", (1, 1, "a")))
    lenient = output | {"ignore.missing.columns": True}
    assert "longer than the 2 characters" in fail(loading(lenient, "upsert", (1, 1, "abc")))
    assert "'fields.key' must be key" in fail(loading(lenient, UPSERT | {"fields.key": ["value"]}, (1, 1, "a")))
    assert "has no table 'tx" in fail(loading(output | {"table.name": "tx"}, "upsert", (1, 1, "a")))
    assert f"127.0.0.1:{refusing_port}" in fail(
        pipeline({"a": {"input": output | {"connection": f"127.0.0.1:{refusing_port}"}} | PRINT})
    )
    assert "cannot overwrite" in fail(loading(output, "overwrite", (1, 1, "a")), code=2).lower()
    assert kudu.rows(output, "key") == []
    succeed(loading(lenient, "append", (1, 1, "ab")))
    assert kudu.rows(output, "key", "value") == [(1, "ab")]


def test_a_rejected_row_fails_the_run_with_kudus_reason(kudu):
    output = kudu.table(["key"], PLAIN)
    error = fail(loading(output, "upsert", (5, 1, "x" * 70_000)))
    assert re.search(r"Kudu rejected the row \(int64 key=5\): .*too large", error)
    history = kudu.table(["key"], VERSIONS)
    assert "must tell the planner's rows apart" in fail(loading(history, HISTORY, (1, 1, "a"), (1, 2, "b")))


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", SHAPES)
def test_a_rerun_after_a_crash_at_any_change_gives_what_delta_gives(kudu, monkeypatch, name):
    planner, key, columns = SHAPES[name]
    chance, compared = random.Random(name), [column for column in columns if column != "since"]
    stored = [(k, time, f"v{time}") for k in range(6) for time in (10, 30)]
    arriving = [(k, time, chance.choice(["v10", "v30", "x", "y"])) for k in range(8) for time in (5, 20, 30, 40)]
    for batch in (stored, arriving):
        succeed(loading({"type": "delta", "path": "table"}, planner, *batch))
    succeed(
        pipeline(
            {
                "t": {"input": {"type": "delta", "path": "table"}},
                "a": sql(f"SELECT `{'`, `'.join(compared)}` FROM t", "t") | write(),
            }
        )
    )

    def believed(found):
        return sorted((row for row in found if name != "bitemporal" or row[-1] == NEVER), key=repr)

    real, crashes = Client.write, 0
    while True:
        output, calls = kudu.table(key, columns), []
        succeed(loading(output, planner, *stored))

        def dying(client, action, given, calls=calls, at=crashes):
            calls.append(action)
            if len(calls) <= at:
                return real(client, action, given)
            real(client, action, given.where(F.hash("key", "time") % 2 == 0))
            raise RuntimeError("a crash")

        with monkeypatch.context() as patch:
            patch.setattr(Client, "write", dying)
            has_crashed = run(loading(output, planner, *arriving))["status"] == "Failed"
        if has_crashed:
            succeed(loading(output, planner, *arriving))
        assert believed(kudu.rows(output, *compared)) == believed(rows())
        if not has_crashed:
            break
        crashes += 1
    assert crashes == (2 if name == "eventtimeupsert" else 4)


@pytest.mark.parametrize("whose", ["ours", "the source document's"])
def test_the_output_event_handler(kudu, whose):
    columns = dict.fromkeys(("event_id", "event_type", "message", "pipeline_id", "application_id"), "STRING")
    name = "events" if whose == "ours" else "impala::default.envelope_events"
    output = kudu.table(["event_id"], columns | {"timestamp_utc": "UNIXTIME_MICROS"}, name)
    if whose == "ours":
        succeed(pipeline({"a": ONE | PRINT}, application={"event-handlers": [{"type": "output", "output": output}]}))
    elif not SOURCE_DOCUMENT.exists():
        pytest.skip("the source documents are not here")
    else:
        [example] = re.findall(r'application \{\s+name = "[^"]*output event.*?\n\}', SOURCE_DOCUMENT.read_text(), re.S)
        steps = 'steps.a { deriver { type = sql, query.literal = "SELECT 1" }, print.data.enabled = true }'
        Path("a.conf").write_text(
            example.replace("...", "").replace("kudumasterhostname:7051", kudu.masters) + "\n" + steps
        )
        succeed("a.conf")
    assert [kind for [kind] in kudu.rows(output, "event_type")] == [
        f"envelope.{kind}"
        for kind in ("execution.mode.determined", "pipeline.finished", "pipeline.started", "steps.extracted")
    ]


@pytest.mark.parametrize("kind", SHAPES)
def test_a_shuffled_feed_converges(kudu, kind):
    planner, key, columns = SHAPES[kind]
    output, rng = kudu.table(key, columns | {"lsn": "INT64", "op": "STRING"}), random.Random(kind)
    every = feed_model.random_records(rng, 60)
    for batch in feed_model.batches_of(rng, every, 3):
        pq.write_table(feed_model.feed(*batch), "batch.parquet")
        succeed(pipeline({"a": read("batch.parquet") | {"planner": planner | feed_model.CDC, "output": output}}))
    if kind == "eventtimeupsert":
        assert kudu.rows(output, *feed_model.SCHEMA.names) == feed_model.current(every)
        return
    found = kudu.rows(output, *feed_model.SCHEMA.names, "start", "end", "flag", *["until"] * (kind == "bitemporal"))
    assert [row[:8] for row in found if row[8:] in ((), (NEVER,))] == feed_model.spans(every)


def test_a_version_that_began_earlier_keeps_its_surrogate_key(kudu):
    output, ids = kudu.table(["id"], {"id": "STRING"} | VERSIONS), []
    for time in (30, 10):
        succeed(loading(output, HISTORY | {"field.surrogate.key": "id"}, (1, time, "x")))
        ids += kudu.rows(output, "id")
    assert (kudu.rows(output, "time", "end"), ids[0]) == ([(10, NEVER)], ids[1])
