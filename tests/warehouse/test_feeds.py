"""Any order and any batching of the same records ends in the same table."""

import itertools
import random
from pathlib import Path

import pyarrow as pa
import pytest

from envelope_engine.core.errors import ConfigError, RunError
from envelope_engine.sdk.table_output import TablePlan
from envelope_engine.transforms.planners import records as clock
from support import feed_model as model
from support.dying import run_until
from support.feed_model import CDC, SCHEMA, feed
from support.invalid import ONE
from support.pipelines import loaded, pipeline, save, succeed, write
from support.planner_model import NEVER
from support.soak import short_and_long
from support.stores import BITEMPORAL, DELETE, HISTORY, LATEST, UPSERT, Store, iceberg_table, records

PLANNERS = {
    "upsert": UPSERT | {"fields.timestamp": ["time"]},
    "eventtimeupsert": LATEST,
    "history": HISTORY,
    "bitemporal": BITEMPORAL,
}
DAY = 86_400_000


def believed(store, kind):
    if kind in ("upsert", "eventtimeupsert"):
        return store.rows(*SCHEMA.names)
    rows = store.rows(*SCHEMA.names, "start", "end", "flag", *["until"] * (kind == "bitemporal"))
    return rows if kind == "history" else [row[:-1] for row in rows if row[-1] == NEVER]


def expected(kind, every):
    return model.current(every) if kind in ("upsert", "eventtimeupsert") else model.spans(every)


def fail_between_the_commits(monkeypatch):
    """As a kill would, once the memory is published."""
    publish = TablePlan._publish_with

    def dying(plan, memory):
        def publish_table():
            raise RunError("killed")

        if plan.table.joint is None:
            plan.table.publish = publish_table
            return publish(plan, memory)
        publish(plan, memory)
        return publish_table()

    monkeypatch.setattr(TablePlan, "_publish_with", dying)


def converge(store, kind, seed, batches, monkeypatch):
    rng, arrived = random.Random(seed), []
    for number, batch in enumerate(model.batches_of(rng, model.random_records(rng, 120), batches)):
        if number % 2:
            before = store.rows()
            with monkeypatch.context() as patch:
                fail_between_the_commits(patch)
                assert store.attempt(PLANNERS[kind] | CDC, feed(*batch))["error"] == "step 'load': killed"
            assert store.rows() == before
        store.apply(PLANNERS[kind] | CDC, feed(*batch))
        arrived += batch
        assert believed(store, kind) == expected(kind, arrived)
    return arrived


@pytest.mark.parametrize("kind", PLANNERS)
@short_and_long("seeds", 1, 3)
def test_a_shuffled_feed_converges_natively(native, kind, seeds, monkeypatch, tmp_path):
    for seed in range(seeds):
        (folder := tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(folder)
        if native.database:
            native.execute("DROP TABLE IF EXISTS t")
        arrived = converge(native, kind, f"{native.kind}{kind}{seed}", 4, monkeypatch)
        assert native.apply(PLANNERS[kind] | CDC, feed(*arrived))["steps"]["load"]["rows"] == 0


# The one pair of a store and a planner that `make test` takes on Spark.
QUICK = ("postgres", "upsert")


@pytest.mark.spark
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(*pair, marks=() if pair == QUICK else pytest.mark.soak)
        for pair in sorted(
            {
                ("delta", "eventtimeupsert"),
                *itertools.product(("postgres", "partitioned-delta", "iceberg"), ("upsert", "history", "bitemporal")),
            }
        )
    ],
)
def test_a_shuffled_feed_converges_on_spark(request, name, kind, monkeypatch):
    converge(Store(request, f"{name} spark"), kind, name + kind, 2 if (name, kind) == QUICK else 3, monkeypatch)


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("delta native", ["connectors.delta.by_file:DeltaFiles._commit"]),
        pytest.param("mysql native", ["connectors.jdbc.sql_table:SqlTable.publish"], marks=pytest.mark.soak),
        pytest.param("sqlite native", ["connectors.jdbc.sql_table:SqlTable.publish"], marks=pytest.mark.soak),
        *(
            pytest.param(
                f"{name} spark", [function], marks=[pytest.mark.spark, pytest.mark.soak, pytest.mark.timeout(600)]
            )
            for name, function in [
                ("postgres", "connectors.jdbc.sql_table:SqlTable.publish"),
                ("iceberg", "connectors.iceberg.through_spark:IcebergMerge._commit"),
                (
                    "partitioned-delta",
                    "connectors.delta.by_file:DeltaFiles._commit,connectors.delta.through_spark:DeltaMerge._commit",
                ),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_kill_around_either_commit_is_made_good_by_the_retry(request, name, functions):
    store, rng = Store(request, name), random.Random(name)
    first, *batches = model.batches_of(rng, model.random_records(rng, 300), 6)
    store.apply(HISTORY | CDC, feed(*first))
    # A JVM is slow to start, so those runs die only between the two commits and after both.
    for point, batch in zip(range(5) if store.runtime == "native" else (1, 3), batches, strict=False):
        file = save(pipeline({"load": store.step(HISTORY | CDC, feed(*batch))}), path="killed.yaml")
        was_killed = run_until(point, functions, "run", file, "--run-id", f"r{point}", "--runtime", store.runtime)
        before, first = first, first + batch
        assert believed(store, "history") in (model.spans(before), model.spans(first))
        store.apply(HISTORY | CDC, feed(*batch), run_id=f"r{point}")
        assert (believed(store, "history"), was_killed) == (model.spans(first), point < 4)


@pytest.mark.parametrize("planner", [LATEST, HISTORY, BITEMPORAL], ids=lambda planner: planner["type"])
def test_x_y_x_ends_with_x_in_every_order(delta, planner):
    orders = list(itertools.permutations([(10, "x"), (20, "y"), (30, "x")]))
    for position in range(3):
        delta.apply(planner, records(*((key, *order[position]) for key, order in enumerate(orders))))
    current = [row for row in delta.records() if row.get("flag", "Y") == "Y"]
    assert sorted((row["key"], row["time"], row["value"]) for row in current) == [(key, 30, "x") for key in range(6)]


@pytest.mark.spark_cases(0)
def test_a_version_that_began_earlier_keeps_its_row(store):
    planner = HISTORY | {"field.surrogate.key": "id"}
    store.apply(planner, records((1, 30, "x"), (1, 40, "y"), (2, 10, "x"), (2, 20, "y"), (2, 30, "x")))
    ids = {(key, time): own for key, time, own in store.rows("key", "time", "id")}
    report = store.apply(planner, records((1, 10, "x"), (2, 20, "x")))
    assert store.rows("key", "time", "start", "end", "id") == [
        (1, 10, 10, 39, ids[1, 30]),
        (1, 40, 40, NEVER, ids[1, 40]),
        (2, 10, 10, NEVER, ids[2, 10]),
    ]
    assert report["steps"]["load"]["changes"] == {"inserted": 0, "updated": 2, "deleted": 2}


def test_a_table_from_before_carries_on_with_no_new_column(native):
    """It has neither the sequence nor the flag of deletes, and two equal versions side by side."""
    stored = [(1, 10, "x", 10, 19, "N"), (1, 20, "x", 20, NEVER, "Y"), (2, 10, "x", 10, 15, "N")]
    names = ("key", "time", "value", "start", "end", "flag")
    native.apply("append", [dict(zip(names, row, strict=True)) for row in stored])
    native.apply(HISTORY | CDC, feed((1, 30, 7, "y", "U"), (2, 30, 1, "x", "U")))
    native.apply(HISTORY | CDC, feed((1, 30, 6, "stale", "U"), (1, 30, 5, None, "D")))
    assert native.rows() == [
        stored[0],
        (1, 20, "x", 20, 29, "N"),
        (1, 30, "y", 30, NEVER, "Y"),
        stored[2],
        (2, 30, "x", 30, NEVER, "Y"),
    ]


def test_without_a_sequence_a_delete_wins_its_instant(delta):
    planner = LATEST | {"delete.when": "op = 'D'"}
    for batch in (
        [(1, 5, 0, "x", "U"), (2, 5, 0, "x", "D")],
        [(1, 5, 0, "x", "D"), (2, 5, 0, "x", "U"), (3, 5, 0, "x", None)],
    ):
        delta.apply(planner, feed(*batch))
    assert delta.rows("key") == [(3,)]


def test_an_unordered_upsert_deletes_and_needs_no_values_for_that(request):
    store = Store(request, "postgres native")
    store.execute(
        "CREATE TABLE t (key bigint PRIMARY KEY, value text NOT NULL); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )
    planner = {"type": "upsert", "delete.when": "op = 'D'"}
    store.apply(planner, feed((1, 0, 0, None, "D"), (3, 0, 0, "c", "I"), (9, 0, 0, None, "D")).drop(["time", "lsn"]))
    assert store.rows() == [(2, "b"), (3, "c")]


def test_no_value_is_carried_across_a_delete_that_comes_late(delta):
    planner = HISTORY | {"delete.when": "op = 'D'", "carry.forward.when.null": True}
    delta.apply(planner, feed((1, 10, 0, "x", "U"), (1, 30, 0, None, "U")))
    assert delta.rows("time", "value") == [(10, "x"), (30, "x")]
    delta.apply(planner, feed((1, 20, 0, None, "D")))
    assert delta.rows("time", "value", "end") == [(10, "x", 19), (30, None, NEVER)]


def test_old_repeats_are_forgotten_and_a_record_among_them_is_refused(native, monkeypatch):
    for now, times in [(0, range(10, 70, 10)), (31 * DAY, [70])]:
        monkeypatch.setattr(clock, "now_millis", lambda now=now: now)
        native.apply(HISTORY, records(*((1, time, "x") for time in times)))
    assert native.remembered("time") == [(20,), (60,), (70,)]
    assert native.apply(HISTORY, records((1, 40, "x")))["steps"]["load"]["rows"] == 0
    assert "too old to place" in native.attempt(HISTORY, records((1, 45, "y")))["error"]
    native.apply(HISTORY, records((1, 15, "y"), (1, 65, "y")))
    assert native.rows("time", "value") == [(10, "x"), (15, "y"), (20, "x"), (65, "y"), (70, "x")]


def test_erasing_a_key_or_replacing_the_table_leaves_nothing_in_its_memory(native):
    native.apply(HISTORY, records(*((key, time, "x") for key in (1, 2) for time in (10, 20))))
    native.apply(DELETE, [{"key": 1}])
    assert native.remembered("key") == [(2,)]
    native.apply("overwrite", native.records())
    assert native.remembered("key") is None


def test_a_dropped_tables_memory_does_not_haunt_its_successor(request):
    store = Store(request, "sqlite native")
    store.apply(LATEST | CDC, feed((1, 50, 1, None, "D")))
    store.execute("DROP TABLE t")
    store.apply(LATEST | CDC, feed((2, 10, 1, "x", "U")))
    store.apply(LATEST | CDC, feed((1, 10, 1, "x", "U")))
    assert store.rows("key") == [(1,), (2,)]


def test_a_memory_is_open_only_to_the_tables_writers(request):
    store = Store(request, "postgres native")
    store.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    store.apply(HISTORY, records((1, 10, "x"), (1, 20, "x")))
    assert store.query("SELECT has_table_privilege('public', 'envelope_memory_v1_t', 'SELECT')") == [(False,)]


def test_unset_values_are_all_but_the_feeds_own_fields(delta):
    planner = {key: value for key, value in (HISTORY | CDC).items() if key != "fields.values"}
    delta.apply(planner, feed((1, 10, 1, "x", "I"), (1, 20, 2, "x", "U"), (1, 30, 3, "y", "U")))
    assert delta.rows("time") == [(10,), (30,)]


@pytest.mark.parametrize(
    ("planner", "rows", "cause"),
    [
        (
            HISTORY | CDC,
            feed((1, 1, 1, "a", "U")).set_column(2, "lsn", pa.array(["9"])),
            "in which 10 may come before 9",
        ),
        (UPSERT | {"delete.when": "op"}, feed((1, 1, 1, "a", "U")), "gives string, and not true or false"),
        (UPSERT | {"delete.when": "opp = 'D'"}, feed((1, 1, 1, "a", "U")), "no column 'opp'; did you mean 'op'?"),
    ],
)
def test_a_feed_that_does_not_fit_is_named(delta, planner, rows, cause):
    assert cause in delta.attempt(planner, rows)["error"]


@pytest.mark.parametrize(
    ("planner", "output", "cause"),
    [
        (HISTORY | CDC | {"delete.missing": True}, "delta", "cannot be used with 'delete.missing'"),
        (HISTORY | CDC | {"carry.forward.when.null": True}, "delta", "needs every record"),
        (UPSERT | {"delete.when": "op = 'D'; DROP TABLE t"}, "delta", "expected one SQL condition"),
        (UPSERT | {"delete.when": "key IN (SELECT 1)"}, "delta", "only at the row itself"),
        ({"type": "overwrite", "where": "n = 1"}, "filesystem", "cannot replace a slice without 'partition.by'"),
    ],
)
def test_validation_refuses(planner, output, cause):
    step = write(planner=planner) | ({"output": {"type": "delta", "path": "t"}} if output == "delta" else {})
    with pytest.raises(ConfigError, match=cause):
        loaded(pipeline({"a": ONE | step}))


@pytest.mark.spark
@pytest.mark.soak
def test_a_table_in_an_iceberg_catalog_has_its_memory_there(delta, tmp_path):
    catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": str(tmp_path / "lake")}
    application = {"spark.conf": {f"spark.sql.catalog.lake{key}": value for key, value in catalog.items()}}
    for time, value in [(10, "x"), (30, "x"), (20, "y")]:
        step = delta.step(HISTORY, records((1, time, value))) | {"output": {"type": "iceberg", "table": "lake.db.t"}}
        succeed(pipeline({"load": step}, application=application))
    found = iceberg_table("lake/db/t").scan().to_arrow().sort_by("time")
    assert found["value"].to_pylist() == ["x", "y", "x"]
    assert sorted(path.name for path in Path("lake/db").iterdir()) == ["t", "t_envelope_memory_v1"]
