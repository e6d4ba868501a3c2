"""The `compact` task."""

from pathlib import Path

import pytest

from envelope_engine.connectors.delta.by_file import DeltaFiles
from support.pipelines import fail, pipeline, save, succeed
from support.processes import envelope
from support.stores import HISTORY, UPSERT, Store, records


def compacting(store, **more):
    return pipeline({"tidy": {"type": "task", "class": "compact", "table": store.input} | more})


def data_files():
    return [file for file in Path("table").rglob("*.parquet") if not any(part.startswith("_") for part in file.parts)]


@pytest.mark.parametrize(
    "name",
    [
        "delta native",
        *(pytest.param(f"{each} spark", marks=pytest.mark.spark) for each in ("delta", "partitioned-delta", "iceberg")),
    ],
)
@pytest.mark.spark_cases(0)
def test_files_are_joined_and_old_ones_deleted_and_a_retry_still_knows_its_run(request, name):
    store = Store(request, name)
    for key in range(3):
        store.apply("append", records((key, 1, "a")), run_id=f"r{key}")
    succeed(compacting(store, retention="0s"), runtime=store.runtime)
    assert store.apply("append", records((0, 1, "a")), run_id="r0")["alreadyPublished"] == ["load"]
    assert (len(data_files()), store.rows("key")) == (1, [(0,), (1,), (2,)])


def test_old_versions_stay_by_default_and_the_memory_is_kept_up_too(delta):
    for key in range(3):
        delta.apply(HISTORY, records((key, 10, "x"), (key, 30, "x")))
    succeed(compacting(delta), runtime="native")
    assert (len(data_files()), len(list(Path("table").glob("_envelope_memory_v1/*/*.parquet")))) == (4, 4)
    delta.apply(HISTORY, records((0, 20, "y")))
    assert delta.rows("key", "time")[:3] == [(0, 10), (0, 20), (0, 30)]


@pytest.mark.parametrize(("planner", "values", "warnings"), [("append", "aab", 0), (UPSERT, "ab", 1)])
def test_a_writer_that_comes_between_loses_nothing(delta, monkeypatch, planner, values, warnings):
    for key in range(2):
        delta.apply("append", records((key, 1, "a")))
    other, publish = (
        save(pipeline({"load": delta.step(planner, records((1, 2, "b")))}), path="other.yaml"),
        DeltaFiles.publish,
    )
    monkeypatch.setattr(DeltaFiles, "publish", lambda table: (envelope("run", other, check=True), publish(table)))
    assert len(succeed(compacting(delta, retention="0s"))["warnings"]) == warnings
    assert delta.rows("value") == [(value,) for value in values]


def test_a_database_is_refused(request):
    assert "the jdbc output cannot be compacted" in fail(compacting(Store(request, "sqlite native")), code=2)
