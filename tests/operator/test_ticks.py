"""Logical time: catching up, gaps, `after`, requests and troubles. The clock starts at noon on 28 March."""

import pytest

from envelope_engine.core.errors import ConfigError
from support.timeline import World


def days(*numbers, name="a", at="00:00"):
    return [(name, f"{3 + (number < 20):02}-{number:02}T{at}") for number in numbers]


def of(name, ran):
    return [each for each in ran if each[0] == name]


@pytest.fixture
def world():
    return World()


@pytest.mark.parametrize(
    ("policy", "ran", "gaps"),
    [
        ({}, days(29, 30, 31), []),
        ({"concurrencyPolicy": "Replace"}, days(29, 30, 31), []),
        ({"uses_logical_time": False}, days(31), [("03-29T00:00", "03-30T00:00", "Skipped")]),
        ({"uses_logical_time": False, "catchUp": True}, days(29, 30, 31), []),
        ({"catchUp": False}, days(31), [("03-29T00:00", "03-30T00:00", "Missed")]),
        ({"startingDeadlineSeconds": 40 * 3600}, days(30, 31), [("03-29T00:00", "03-29T00:00", "Missed")]),
    ],
)
def test_an_outage_over_three_ticks(world, policy, ran, gaps):
    a = world.add("a", schedule="@daily", **policy)
    assert (world.settle(days=3), a.gaps, a.status.news) == (ran, gaps, 2)


@pytest.mark.parametrize(("uses_logical_time", "ran"), [(False, [31]), (True, [29, 30, 31])])
def test_what_follows_a_pipeline_that_skips_ticks_skips_them_too_unless_it_uses_their_time(
    world, uses_logical_time, ran
):
    world.add("a", schedule="@daily", uses_logical_time=False)
    world.add("b", after=["a"], uses_logical_time=uses_logical_time)
    world.look()
    assert world.settle(days=3) == days(31) + days(*ran, name="b")


def test_a_long_backlog_runs_in_order_and_leaves_a_short_record(world):
    a, b = world.add("a", schedule="@hourly"), world.add("b", after=["a"])
    ran = world.settle(days=6)
    assert [time for _, time in of("b", ran)] == [time for _, time in of("a", ran)] == sorted({t for _, t in ran})
    assert (len(ran), len(a.status.ticks.succeeded), len(b.status.ticks.succeeded)) == (288, 1, 1)


@pytest.mark.parametrize("own", [{}, {"schedule": "0 6 * * *"}])
def test_a_failed_upstream_holds_that_tick_alone_until_it_is_mended(world, own):
    world.add("a", schedule="@daily")
    world.add("b", schedule="0 2 * * *")
    c, at = world.add("c", after=["a", "b"], **own), "06:00" if own else "02:00"
    ran = [each for _ in range(3) for each in world.settle(lambda *run: [run] == days(29), days=1)]
    assert (of("c", ran), c.status.ticks.held) == (days(30, 31, name="c", at=at), [f"2026-03-29T{at}:00Z"])
    world.ask("a", date="2026-03-29")
    assert world.settle() == days(29) + days(29, name="c", at=at)


def test_a_day_waits_for_all_its_hours_and_an_hour_for_its_day(world):
    world.add("hours", schedule="@hourly")
    world.add("a", schedule="@daily", after=["hours"])
    world.add("later", schedule="30 * * * *", after=["a"])
    ran = world.settle(lambda *run: run == ("hours", "03-29T01:00"), days=3)
    assert (of("a", ran), {time[:5] for _, time in of("later", ran)}) == (days(29, 31), {"03-29", "03-31"})


@pytest.mark.parametrize(("upstream", "own", "first"), [("30 2", "0 0", "03-29T00:00"), ("0 23", "0 1", "03-29T01:00")])
def test_two_daily_pipelines_pair_as_they_are_meant(world, upstream, own, first):
    world.add("a", schedule=f"{upstream} * * *")
    world.add("b", schedule=f"{own} * * *", after=["a"])
    ran = [each for _ in range(16) for each in world.settle(hours=1)]
    assert ([name for name, _ in ran], ran[1][1]) == (["a", "b"], first)


def test_an_upstream_that_succeeds_twice_while_its_downstream_is_busy_starts_it_twice(world):
    a, b = world.add("a"), world.add("b", after=["a"])
    for token in "012":
        a.resource["metadata"]["annotations"]["envelope.dev/run-now"] = token
        world.look(minutes=1)
        a.end()
    assert world.settle() == [("b", f"03-28T12:0{minute}") for minute in (1, 2, 3)]
    assert len({run.publish_id for run in b.status.runs}) == 3


def test_an_upstream_with_no_schedule_serves_the_tick_of_its_date(world):
    a, b = world.add("a"), world.add("b", schedule="0 6 * * *", after=["a"])
    world.settle()
    assert world.settle(days=2) == []
    a.resource["metadata"]["annotations"]["envelope.dev/run-now"] = "1"
    assert (of("b", world.settle()), b.status.ticks.open) == ([("b", "03-30T06:00")], ["2026-03-29T06:00:00Z"])


def test_run_now_makes_up_for_the_same_dates_failure_and_an_edit_for_a_followers(world):
    a, b = world.add("a", schedule="@daily"), world.add("b", after=["a"])
    world.settle(lambda *_: True, days=1)
    a.resource["metadata"]["annotations"]["envelope.dev/run-now"] = "1"
    assert world.settle(lambda name, _: name == "b") == [("a", "03-29T12:00"), *days(29, name="b")]
    b.hash = "mended"
    assert (world.settle(), a.gaps, b.gaps) == (days(29, name="b"), [], [])
    b.hash = "edited"
    assert world.settle() == []


@pytest.mark.parametrize(("old", "new", "at"), [(15, 9, "09:00"), (9, 15, "09:00")])
def test_moving_a_daily_run_neither_loses_nor_doubles_its_date(world, old, new, at):
    a = world.add("a", schedule=f"0 {old} * * *")
    world.settle(days=2)
    a.edit(schedule=f"0 {new} * * *")
    world.settle()
    world.settle(hours=11)
    assert [run.logical_time[5:16] for run in a.status.runs if "03-30" in run.logical_time] == [f"03-30T{at}"]


def test_a_tick_keeps_its_publish_id_in_a_new_resource_and_a_deliberate_run_gets_another(world):
    world.add("a", schedule="@daily")
    b = world.add("b", after=["a"])
    world.settle(days=1)
    first = b.status.run
    b.create()
    world.settle()
    assert (b.status.run.publish_id, b.status.run.name != first.name) == (first.publish_id, True)
    world.ask("b", date="2026-03-29")
    assert (world.settle(), b.status.run.publish_id != first.publish_id) == (days(29, name="b"), True)


def test_a_token_on_a_new_scheduled_pipeline_starts_nothing(world):
    world.add("a", schedule="@daily").create(**{"envelope.dev/run-now": "old"})
    assert world.settle() == []


def test_a_backfill_lets_a_tick_go_first_and_skips_only_what_lies_below_a_failure(world):
    a, _ = world.add("a", schedule="@daily"), world.add("b", after=["a"])
    world.look()
    asked = world.ask("a", downstream=True, **{"from": "2026-03-21", "to": "2026-03-23"})
    world.look()
    ran = world.settle(lambda *run: [run] == days(22), days=1)
    assert (of("a", ran), sorted(of("b", ran))) == (days(21, 29, 22, 23), days(21, 23, 29, name="b"))
    phases = ["Succeeded", "Failed", "Succeeded", "Succeeded", "Skipped", "Succeeded"]
    assert ([date.phase for date in asked.dates], asked.phase, asked.progress, a.gaps) == (phases, "Failed", "4/6", [])


def test_a_held_tick_that_a_backfill_releases_runs_once(world):
    world.add("a", schedule="@daily")
    world.add("b", after=["a"])
    world.settle(lambda *_: True, days=1)
    asked = world.ask("a", date="2026-03-29", downstream=True)
    assert (world.settle(), asked.phase) == (days(29) + days(29, name="b"), "Succeeded")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"date": "2026-03-03"}, "no tick then; the nearest are 2026-03-02T00:00:00\\+00:00 and 2026-03-09"),
        ({"date": "2026-03-30"}, "has yet to come"),
        ({"from": "1900-01-01", "to": "2026-01-01"}, "more than 2,500 runs"),
        ({"date": "2026-03-02", "parameters": {"xx": 1}}, "no such name; did you mean 'x'"),
        ({"date": "2026-03-02", "parameters": {"x": "a' OR 1"}}, "may hold up to 200 letters"),
        ({"date": "2026-03-02", "accept": ["c"]}, "there is no check 'c'"),
        ({"from": "2026-03-02"}, "both 'from' and 'to'"),
    ],
)
def test_a_request_is_refused(world, spec, cause):
    world.add("a", schedule="0 0 * * MON").look()
    with pytest.raises(ConfigError, match=cause):
        world.ask("a", **spec)


def test_a_hung_run_is_overdue_once_and_a_cancelled_one_is_not(world):
    a = world.add("a", schedule="@daily", overdueAfter="2h", retries=3)
    assert [(world.look(hours=hours), a.troubles)[1] for hours in (12, 1, 1, 1)] == [[], [], ["Overdue"], ["Overdue"]]
    assert {each["type"]: each["status"] for each in a.conclude()["conditions"]}["Ready"] == "False"
    a.resource["metadata"]["annotations"]["envelope.dev/cancel"] = a.status.run.name
    world.look()
    assert (a.see(None).phase, world.settle(), a.troubles, a.status.news) == ("Cancelled", [], [], 2)


def test_ticks_that_wait_for_ever_become_gaps_and_hold_up_no_later_one(world):
    world.add("a", schedule="@daily")
    b = world.add("b", schedule="@hourly", after=["a"])
    ran = world.settle(lambda name, time: name == "a" and time < "04-03", days=6)
    assert (len(of("b", ran)), b.gaps[0][0], b.gaps[0][2]) == (13, "03-28T13:00", "NoInput")
