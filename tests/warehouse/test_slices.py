"""`overwrite` with `where`."""

import math
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest

from support.pipelines import fail, pipeline, rows, sql, succeed, write
from support.stores import Store


def sales(*given):
    return pa.Table.from_pylist(
        [{"day": day and date(2026, 3, day), "n": n} for day, n in given],
        pa.schema({"day": pa.date32(), "n": pa.int64()}),
    )


def within(condition):
    return {"type": "overwrite", "where": condition}


def test_only_the_slice_is_replaced(store):
    store.apply("append", sales((1, 1), (2, 2), (2, 3), (3, 4), (None, 5)))
    store.apply(within("day = '2026-03-02'"), sales((2, 6)))
    assert store.rows("n") == [(1,), (4,), (5,), (6,)]


def test_a_row_outside_it_is_an_error_and_so_is_an_empty_input(native):
    native.apply(within("day <= '2026-03-02'"), sales((1, 1), (2, 2)))
    for given, shown in [(sales((2, 3), (3, 4)), "2026-03-03"), (sales((None, 4)), "null")]:
        assert (
            f"outside the slice day = '2026-03-02': day = {shown}"
            in native.attempt(within("day = '2026-03-02'"), given)["error"]
        )
    assert native.attempt(within("day = '2026-03-02'"), sales())["status"] == "Blocked"
    native.apply(within("day = '2026-03-09'"), sales())
    assert native.rows("n") == [(1,), (2,)]


@pytest.mark.parametrize("name", ["delta native", "sqlite native", "postgres native", "mysql native"])
@pytest.mark.parametrize(
    ("condition", "left"),
    [
        ("at >= '2026-03-02' AND at < date_add(DATE '2026-03-02', 1)", [1, 4]),
        ("at BETWEEN '2026-03-02 01:00:00+01:00' AND '2026-03-02 12:00:00' OR name IS NULL", [1, 3]),
        ("NOT (n IN (1, 3)) AND 'a' > name", [1, 3, 4]),
    ],
)
def test_a_database_picks_the_rows_that_spark_would(request, name, condition, left):
    store = Store(request, name)
    times = [(1, 23), (2, 0), (2, 23), (3, 0)]
    stored = [
        {"n": n, "at": datetime(2026, 3, day, hour, tzinfo=UTC), "name": own}
        for n, ((day, hour), own) in enumerate(zip(times, ["b", "Z", "B", None], strict=True), 1)
    ]
    store.apply("append", stored)
    if store.kind == "sqlite":
        store.execute("UPDATE t SET at = '2026-03-01T19:00:00-05:00' WHERE n = 2")
    store.apply(within(condition), [stored[1] | {"n": 9}])
    assert store.rows("n") == [(n,) for n in [*left, 9]]


@pytest.mark.parametrize(
    ("condition", "cause"),
    [("year(day) = 2026", "may judge YEAR(day) = 2026 otherwise"), ("n < 9.5", "9.5 is no bigint")],
)
def test_what_a_database_might_judge_otherwise_is_refused(request, condition, cause):
    assert cause in Store(request, "sqlite native").attempt(within(condition), sales((1, 1)))["error"]


def test_a_float_marks_no_slice(delta):
    def row(x, n):
        return {"x": x, "part": {"x": x, "n": n}}

    delta.apply("append", [row(1.0, 1), row(math.nan, 2)])
    for name in ("x", "part.X"):
        assert f"planner.where: '{name}' is a double" in delta.attempt(within(f"{name} > 2"), [row(3.0, 2)])["error"]
    delta.apply(within("part.n = 2"), [row(3.0, 2)])
    assert delta.rows("x") == [(1.0,), (3.0,)]


def test_a_parameter_stays_text(delta):
    delta.apply("append", [{"name": "a"}, {"name": "x' OR 'a' = 'a"}])
    step = delta.step(within("name = '${name}'"), [{"name": "x' OR 'a' = 'a"}])
    succeed(pipeline({"load": step}), parameters=["name=x' OR 'a' = 'a"])
    assert len(delta.rows()) == 2


def test_rows_that_others_refer_to_stay(request):
    store = Store(request, "postgres native")
    store.execute("""CREATE TABLE t (n bigint PRIMARY KEY, day date); CREATE TABLE child (n bigint REFERENCES t);
        INSERT INTO t VALUES (1, '2026-03-01'), (2, '2026-03-02'), (3, '2026-03-02'); INSERT INTO child VALUES (2)""")
    store.apply(within("day = '2026-03-02'"), sales((2, 2), (2, 4)))
    assert "outside the slice" in store.attempt(within("day = '2026-03-02'"), sales((2, 2), (2, 1)))["error"]
    assert store.rows("n") == [(1,), (2,), (4,)]


@pytest.mark.spark
def test_a_folder_is_replaced_by_partitions():
    def writing(values, planner):
        step = sql(f"SELECT * FROM VALUES {values} t(n, day, shop)") | write(
            planner=planner, **{"partition.by": ["day", "shop"]}
        )
        return pipeline({"a": step})

    succeed(writing("(1, 9, 'a'), (2, 10, 'a:b'), (3, 11, NULL), (4, 11, 'c')", "append"))
    succeed(writing("(5, 10, 'd')", within("day >= 10 AND (shop IS NULL OR shop <> 'c')")))
    assert (sorted(row[0] for row in rows()), len(list(Path("out").glob("*/*")))) == ([1, 4, 5], 3)
    assert "'n' is not in partition.by" in fail(writing("(5, 10, 'd')", within("n = 5")))
