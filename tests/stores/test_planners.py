"""The planners' logic on each write path, and a short contract on every store and runtime."""

import itertools
import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from envelope_engine.connectors.delta.by_file import DeltaFiles
from envelope_engine.core.errors import ConfigError
from support import planner_model as model
from support.invalid import ONE
from support.parity import NEGATIVE_NAN, comparable, hostile_table
from support.pipelines import loaded, pipeline, succeed, write
from support.planner_model import NEVER
from support.stores import BITEMPORAL, DELETE, EVERY_STORE, HISTORY, LATEST, UPSERT, Store, records

SCHEMA = pa.schema({"key": pa.int64(), "time": pa.int64(), "a": pa.string(), "b": pa.int64(), "note": pa.string()})


@pytest.mark.spark_cases(0)
def test_the_history_example_of_envelopes_guide(delta):
    expected = {
        ("A", 10, "hello"): [("A", 10, "hello", 10, NEVER, "Y")],
        ("A", 20, "world"): [("A", 10, "hello", 10, 19, "N"), ("A", 20, "world", 20, NEVER, "Y")],
        ("A", 15, "foo"): [
            ("A", 10, "hello", 10, 14, "N"),
            ("A", 15, "foo", 15, 19, "N"),
            ("A", 20, "world", 20, NEVER, "Y"),
        ],
    }
    for record, table in expected.items():
        delta.apply(HISTORY, records(record))
        assert delta.rows() == table


@pytest.mark.spark_cases(0)
def test_the_bitemporal_example_of_envelopes_guide(delta, set_clock):
    first, world = ("A", 10, "hello", 10, NEVER, 13, 21, "N"), ("A", 20, "world", 20, NEVER, 22, NEVER, "Y")
    corrected = [("A", 10, "hello", 10, 19, 22, 28, "N"), ("A", 10, "foo", 10, 19, 29, NEVER, "N")]
    for now, record, table in [
        (13, ("A", 10, "hello"), [("A", 10, "hello", 10, NEVER, 13, NEVER, "Y")]),
        (22, ("A", 20, "world"), [first, ("A", 10, "hello", 10, 19, 22, NEVER, "N"), world]),
        (29, ("A", 10, "foo"), [first, *corrected, world]),
    ]:
        set_clock(now)
        delta.apply(BITEMPORAL, records(record))
        assert delta.rows() == sorted(table, key=repr)


@pytest.mark.parametrize("name", EVERY_STORE)
@pytest.mark.spark_cases(3)
def test_append_upsert_delete_and_overwrite(request, name):
    store = Store(request, name)
    store.apply("append", records((1, 1, "a"), (2, 2, "b"), (3, 3, "c")))
    # A column that the step lacks keeps its value, or is null in a new row. Equal rows count once.
    report = store.apply(UPSERT, [{"KEY": 2, "Value": None}, {"KEY": 4, "Value": "d"}, {"KEY": 4, "Value": "d"}])
    assert (store.rows(), report["steps"]["load"]["rows"]) == (
        [(1, 1, "a"), (2, 2, None), (3, 3, "c"), (4, None, "d")],
        2,
    )
    store.apply(DELETE, [{"key": 1, "other": 1}, {"key": 1, "other": 2}, {"key": 9, "other": 3}])
    assert store.rows("key") == [(2,), (3,), (4,)]
    store.apply("overwrite", records((7, 7, "g")))
    assert store.rows() == [(7, 7, "g")]
    store.empty(pa.Table.from_pylist(records((7, 7, "g"))))
    assert store.rows() == []


def test_a_retry_publishes_nothing_twice(store):
    for run_id, key in [("one", 1), ("two", 2), ("one", 1), ("two", 2)]:
        store.apply("append", records((key, 1, "a")), run_id=run_id)
    assert store.rows("key") == [(1,), (2,)]


def random_batches(seed, keys=150):
    """Few times and values, so that every key meets late records, repeats and corrections."""
    rng = random.Random(seed)

    def record(key, time):
        return dict(
            zip(
                SCHEMA.names,
                (key, time, *map(rng.choice, (["x", "y", None], [1, 1, None], ["p", "q", None]))),
                strict=True,
            )
        )

    batches = []
    for _ in range(3):
        batch = [record(key, time) for key in range(keys) for time in rng.sample(range(8), rng.randrange(4))]
        batch += rng.sample(batch, 20)
        batches.append(rng.sample(batch, len(batch)))
    return batches


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *itertools.product(["delta native"], ["eventtimeupsert", "history", "bitemporal"]),
        ("sqlite native", "bitemporal"),
        pytest.param("postgres spark", "history", marks=pytest.mark.spark),
        pytest.param("iceberg spark", "bitemporal", marks=[pytest.mark.spark, pytest.mark.soak]),
        pytest.param("partitioned-delta spark", "eventtimeupsert", marks=[pytest.mark.spark, pytest.mark.soak]),
    ],
)
@pytest.mark.spark_cases(0)
def test_planners_agree_with_the_model_on_shuffled_split_and_repeated_batches(request, name, set_clock, kind):
    """The first run creates the table, and the last is a replay. Half the stores carry nulls forward."""
    store = Store(request, name)
    seed = len(store.kind + store.runtime + kind)
    for carry in (False, True) if store.runtime == "native" else (seed % 2 == 0,):
        if carry and store.runtime == "native":
            store.empty(pa.Table.from_pylist(store.records()))
        planner = {"eventtimeupsert": LATEST, "history": HISTORY, "bitemporal": BITEMPORAL}[kind]
        planner = (
            planner | {"fields.values": ["a", "b"]} | ({} if planner is LATEST else {"carry.forward.when.null": carry})
        )
        batches, table, states = random_batches(seed + carry), {}, []
        for now, batch in enumerate([*batches, batches[-1]], 100):
            set_clock(now)
            report = store.apply(planner, pa.Table.from_pylist(batch, SCHEMA))
            if kind == "eventtimeupsert":
                model.event_time_upsert(table, batch)
                expected, names = [tuple(row.values()) for row in table.values()], SCHEMA.names
            else:
                model.history(table, batch, carry)
                states.append((now, model.spans(table, carry)))
                expected, names = model.spans(table, carry), [*SCHEMA.names, "start", "end", "flag"]
            if kind == "bitemporal":
                expected, names = model.bitemporal(states), [*names, "since", "until"]
            assert store.rows(*names) == sorted(expected, key=repr)
        assert report["steps"]["load"]["rows"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_records_that_all_differ_give_one_history_however_they_arrive(request, seed):
    store, rng = Store(request, "delta native"), random.Random(seed)
    every = records(*((key, time * 10, f"v{time}") for key in range(40) for time in range(6)))
    shuffled = rng.sample(every * 2, len(every) * 2)
    cuts = [0, *sorted(rng.sample(range(1, len(shuffled)), 4)), None]
    for start, end in itertools.pairwise(cuts):
        store.apply(HISTORY, shuffled[start:end])
    last = (50, NEVER, "Y")
    whole = [(*r.values(), *(last if r["time"] == 50 else (r["time"], r["time"] + 9, "N"))) for r in every]
    assert store.rows() == sorted(whole, key=repr)


@pytest.mark.spark_cases(0)
def test_a_repeated_value_keeps_an_older_record_from_winning(delta, set_clock):
    planner = LATEST | {"field.last.updated": "changed", "field.surrogate.key": "id"}
    ids = set()
    for now, record in enumerate([(1, 10, "x"), (1, 30, "x"), (1, 20, "y")]):
        set_clock(now)
        delta.apply(planner, records(record))
        ids.update(delta.rows("id"))
    assert (delta.rows("time", "value", "changed"), len(ids)) == ([(30, "x", 0)], 1)


def test_surrogate_keys_flags_and_last_updated(delta, set_clock):
    planner = HISTORY | {"field.surrogate.key": "id", "fields.last.updated": ["changed"]}
    planner |= {"current.flag.value.yes": 1, "current.flag.value.no": 0, "time.model.last.updated.type": "timestamp"}
    set_clock(1000)
    delta.apply(planner, records((1, 10, "a"), (1, 20, "b"), (2, 10, "a")))
    before = delta.rows("key", "time", "id")
    set_clock(2000)
    delta.apply(planner, records((1, 20, "corrected"), (1, 30, "c"), (3, 1, "a")))
    assert (delta.rows("key", "time", "id")[:2], len(set(delta.rows("id")))) == (before[:2], 5)
    assert [(flag, changed.second) for *_, flag, changed in delta.rows("key", "time", "flag", "changed")] == [
        *[("0", 1), ("0", 2), ("1", 2)], ("1", 1), ("1", 2)
    ]  # fmt: skip


def moment(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("time_model", "first", "second", "before_second", "never"),
    [
        (
            {"type": "timestamp"},
            moment(1500, 1, 1),
            moment(1970, 1, 1),
            moment(1969, 12, 31, 23, 59, 59, 999999),
            moment(9999, 12, 31),
        ),
        ({"type": "stringdate"}, "2023-12-31", "2024-03-01", "2024-02-29", "9999-12-31"),
        ({"type": "stringdate"}, date(2023, 12, 31), date(2024, 3, 1), date(2024, 2, 29), date(9999, 12, 31)),
        ({"type": "stringdate", "format": "dd/MM/yyyy"}, "31/12/2023", "01/03/2024", "29/02/2024", "31/12/9999"),
        (
            {"type": "stringdatetime", "format": "dd-MMM-yyyy HH.mm.ss:SSS"},
            *(
                "31-DEC-2023 00.00.00:000",
                "01-Mar-2024 00.00.00:000",
                "29-Feb-2024 23.59.59:999",
                "31-Dec-9999 00.00.00:000",
            ),
        ),
    ],
)
@pytest.mark.spark_cases(1)
def test_time_models(delta, time_model, first, second, before_second, never):
    for record in [(1, second, "b"), (1, first, "a")]:
        delta.apply(HISTORY | {"time.model.event": time_model}, records(record))
    assert delta.rows("value", "time", "end") == [("a", first, before_second), ("b", second, never)]


@pytest.mark.soak
@pytest.mark.spark
def test_nanoseconds_with_a_sequence_number(request, set_clock):
    store, nanos = Store(request, "sqlite spark"), 1_700_000_000_123_456_789_000
    planner = {key: [value[0], f"{value[0]}_n"] if "time" in key else value for key, value in BITEMPORAL.items()}
    planner |= {"time.model": {"event.type": "nanoswithseqnum", "system.type": "nanoswithseqnum"}}
    for now, times in [(1, [(nanos - 5, 7)]), (2, [(nanos, 1), (nanos, 2)])]:
        set_clock(now)
        store.apply(planner, [{"key": 1, "time": Decimal(t), "time_n": n, "value": f"v{n}"} for t, n in times])
    never, last = "253402214400000000000", 2**31 - 1
    assert set(store.rows("value", "end", "end_n", "until", "until_n")) == {
        ("v7", never, 1, "1999999", last),
        ("v7", str(nanos - 1), last, never, 1),
        ("v1", str(nanos), 1, never, 1),
        ("v2", never, 1, never, 1),
    }


@pytest.mark.spark_cases(0)
def test_bitemporal_changes_within_one_instant_leave_no_backward_span(delta, set_clock):
    set_clock(5)
    for record in [(1, 10, "a"), (1, 20, "b")]:
        delta.apply(BITEMPORAL | {"time.model.system.type": "timestamp"}, records(record))
    assert [(end, until.year) for _, end, until in delta.rows("time", "end", "until")] == [(19, 9999), (NEVER, 9999)]
    set_clock(4)
    error = delta.attempt(BITEMPORAL | {"time.model.system.type": "timestamp"}, records((1, 30, "c")))["error"]
    assert "later than this machine's clock: key = 1, time = 20" in error


def test_hostile_values_are_stored_whole_and_a_replay_finds_them_equal(delta):
    table = hostile_table()
    table = table.append_column("key", pa.array(f"é {n}'" for n in range(len(table))))
    table = table.append_column("time", pa.repeat(1, len(table)))
    planner = HISTORY | {"fields.values": table.column_names[:-2]}
    delta.apply(planner, table)
    assert delta.apply(planner, table)["steps"]["load"]["rows"] == 0
    assert comparable(pa.Table.from_pylist(delta.records(), table.schema)) == comparable(table)


def test_zeros_and_nans_are_each_one_value(delta):
    delta.apply(HISTORY, records((1, 1, 0.0), (1, 2, -0.0), (1, 3, math.nan), (1, 4, NEGATIVE_NAN)))
    assert delta.rows("time") == [(1,), (3,)]


@pytest.mark.soak
@pytest.mark.spark
@pytest.mark.parametrize("partitioner", ["hash", "range", "uuid"])
def test_a_partitioner_places_rows_by_their_key(request, monkeypatch, partitioner):
    store, stage, placed = Store(request, "delta spark"), DeltaFiles.stage, []

    def spying(table, changes):
        placed.extend(changes[0].rows.selectExpr("key", "spark_partition_id()", "pmod(hash(key, time), 4)").collect())
        stage(table, changes)

    monkeypatch.setattr(DeltaFiles, "stage", spying)
    given = records(*((f"{n % 10:04x}", n, "a") for n in range(50)))
    step = store.step(UPSERT | {"fields.key": ["key", "time"]}, given, partitioner={"type": partitioner})
    conf = {"spark.sql.shuffle.partitions": 4, "spark.sql.adaptive.enabled": False}
    succeed(pipeline({"load": step}, application={"spark.conf": conf}), runtime="spark")
    assert store.rows("time") == sorted(((n,) for n in range(50)), key=repr)
    places = [place for _, place, _ in sorted(placed)]
    assert set(places) == {0, 1, 2, 3}
    if partitioner == "hash":
        assert places == [hashed for *_, hashed in sorted(placed)]
    else:
        assert places == sorted(places)
        # Only a range over the whole key cuts through the rows of one value of its first field.
        assert (len({row[:2] for row in placed}) == 10) == (partitioner == "uuid")


@pytest.mark.spark
@pytest.mark.parametrize(
    ("planner", "rows", "cause"),
    [
        (
            HISTORY,
            records((None, 5, "a"), (2, 5, "a")),
            "a row has key = null, time = '5', and a planner needs every key",
        ),
        (LATEST, records((1, None, "a"), (2, 5, "a")), "a row has key = '1', time = null"),
        (DELETE, records((None, 5, "a"), (1, 5, "a")), "a row has key = null"),
        (HISTORY, records((1, 5, "a"), (1, 5, "b")), "2 different rows have key = '1', time = '5'; keep one"),
        (UPSERT, records((1, 5, "a"), (1, 6, "a")), "2 different rows have key = '1'"),
        ("upsert", records((1, 5, "a")), "needs 'fields.key', because the output has no primary key"),
        (UPSERT, [{"key": 1, "valeu": "a"}], "the table has no column 'valeu'; did you mean 'value'?"),
        (UPSERT, [{"key": 1, "time": "5"}], "the column 'time' holds string, and the table's holds bigint; cast it"),
        (UPSERT, [{"key": 1, "time": 5.5}], "5.5 does not fit the table's column 'time' of type bigint"),
        (HISTORY, [{"key": 1, "time": 5, "value": "a", "End": 1}], "two columns named 'end'; the planner adds it"),
        (HISTORY | {"time.model.event.type": "timestamp"}, records((1, 5, "a")), "'time' holds bigint, which the time"),
        (HISTORY, records((7, 5, "a")), "several rows for one key and time, or one with no readable time: key = 7"),
        (LATEST, records((7, 5, "a")), "several rows for one key, or one with no readable time: key = 7"),
    ],
)
def test_bad_rows_fail_the_run_and_change_nothing(request, planner, rows, cause):
    store = Store(request, "delta native")
    stored = [{"key": key, "time": 1, "value": "old", "start": 1, "end": NEVER, "flag": "Y"} for key in (1, 7, 7)]
    store.apply("append", stored)
    error = store.attempt(planner, rows)["error"]
    assert error.startswith("step 'load': ")
    assert cause in error
    assert store.records() == stored


@pytest.mark.spark
def test_an_unreadable_time_is_shown(request):
    planner = HISTORY | {"time.model.event.type": "stringdate"}
    error = Store(request, "delta spark").attempt(planner, records((1, "31.01.2024", "a")))["error"]
    assert "time = '31.01.2024'" in error
    assert "'time.model.event' can read" in error


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (write(planner=HISTORY), "the history planner does not suit the filesystem output, which cannot update"),
        ({"planner": DELETE, "output": {"type": "hive", "table": "t"}}, "the hive output, which cannot delete"),
        (
            {"planner": UPSERT, "output": {"type": "jdbc", "url": "jdbc:h2:mem:x", "tablename": "t"}},
            "cannot upsert",
        ),
        (write(planner=HISTORY | {"time.model.event.type": "nanoswithseqnum"}), "must name 2 field"),
        (write(planner=HISTORY | {"fields.effective.from": ["TIME"]}), "the field 'time' has two roles"),
        (write(planner=HISTORY | {"time.model.event.type": "timstamp"}), "did you mean 'timestamp'"),
        ({"partitioner": {"type": "hash"}, "print.data.enabled": True}, "a partitioner needs a planner"),
    ],
)
def test_validation_refuses(step, cause):
    with pytest.raises(ConfigError, match=cause):
        loaded(pipeline({"a": ONE | step}))


@pytest.mark.spark_cases(0)
def test_a_key_of_every_native_type(delta):
    table = hostile_table().select(["s", "f", "l", "tiny", "b", "day", "ts", "m"]).drop_null()
    table = table.group_by(table.column_names).aggregate([])
    planner = HISTORY | {"fields.key": table.column_names}
    for time in (1, 2, 2):
        delta.apply(
            planner,
            table.append_column("time", pa.repeat(time, len(table))).append_column(
                "value", pa.repeat(time, len(table))
            ),
        )
    assert delta.rows("time", "flag") == [(1, "N")] * len(table) + [(2, "Y")] * len(table)
