"""Twenty pipelines through failures, outages, edits, restores and clock changes, judged by a model of their own."""

import random
from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from envelope_operator.model.status import timestamp
from support.soak import short_and_long
from support.timeline import World

STEP = timedelta(minutes=30)
ZONES = ["UTC", "Europe/Rome", "America/New_York"]


class Simulation:
    def __init__(self, start, seed):
        self.world, self.chance, self.start = World(start), random.Random(seed), start
        # By pipeline: its zone, and its hour of the day or None for every hour.
        self.clocks, self.ends, self.down_until = {}, {}, start
        # What the stores hold, as their receipts would keep it, and each pipeline's ticks in the model.
        self.published, self.ticks = defaultdict(set), {}
        self.happened = Counter()
        for number in range(20):
            self.add(f"p{number:02}", is_hourly=number % 4 == 0)

    def add(self, name, is_hourly):
        chance, earlier = self.chance, list(self.clocks)
        after = chance.sample(earlier, min(len(earlier), chance.choice([0, 1, 1, 2])))
        policy = {
            "retries": chance.choice([0, 1]),
            "concurrencyPolicy": chance.choice(["Forbid"] * 3 + ["Allow", "Replace"]),
        }
        if len(after) == 1 and chance.random() < 0.6:
            self.clocks[name] = self.clocks[after[0]]
        else:
            zone = self.clocks[after[0]][0] if after else chance.choice(ZONES)
            # Never before a daily upstream's hour, which has a rule and a test of its own.
            hour = None if is_hourly else max([chance.randrange(4, 9), *(self.clocks[up][1] or 0 for up in after)])
            after = [up for up in after if self.clocks[up][0] == zone or self.clocks[up][1] is None]
            self.clocks[name] = zone, hour
            policy |= {"schedule": f"0 {'*' if hour is None else hour} * * *", "timeZone": zone}
            policy |= chance.choice([{}, {}, {"catchUp": False}, {"startingDeadlineSeconds": 30_000}])
        self.world.add(name, after=after, **policy)

    def model_ticks(self, end):
        hours = [
            self.start + timedelta(hours=n) for n in range(-48, int((end - self.start).total_seconds() // 3600) + 1)
        ]
        for name, (zone, hour) in self.clocks.items():
            self.ticks[name] = [timestamp(at) for at in hours if hour in (None, at.astimezone(ZoneInfo(zone)).hour)]

    def inputs_of(self, name, tick):
        own = self.ticks[name]
        previous = own[bisect_right(own, tick) - 2]
        for up in self.world.pipelines[name].policy.after:
            theirs = self.ticks[up]
            last = bisect_right(theirs, tick)
            covered = theirs[min(bisect_right(theirs, previous), last - 1) : last]
            # Hours before the upstream existed are no input, unless there is no other.
            yield from ((up, each) for each in covered if each > timestamp(self.start) or each == covered[-1])

    def step(self, is_calm=False):
        world = self.world
        world.now += STEP
        if world.now < self.down_until:
            return
        for each in world.pipelines.values():
            for run in each.status.active:
                self.follow(each, run, is_calm)
        if not is_calm:
            self.disturb()
        world.look()
        for each in world.pipelines.values():
            each.prune()
            for run in each.status.active:
                if run.phase == "Pending" and run.attempt_name not in self.ends:
                    assert all(self.published[key] for key in self.inputs_of(each.name, run.tick)), (each.name, run)
                    minutes = 0 if is_calm else self.chance.choices([0, 45, 200], [96, 3, 1])[0]
                    self.ends[run.attempt_name] = world.now + timedelta(minutes=minutes)

    def follow(self, each, run, is_calm):
        if run.phase in ("Stopping", "Retrying"):
            each.see(None, run=run)
        elif run.phase == "Pending" and self.ends[run.attempt_name] <= self.world.now:
            fate = "succeeds" if is_calm else self.chance.choices(["succeeds", "fails", "dies late"], [990, 7, 3])[0]
            self.happened[fate] += 1
            if fate != "fails":
                self.published[each.name, run.tick].add(run.publish_id)
            each.end(int(fate != "succeeds"), run)

    def disturb(self):
        world, chance = self.world, self.chance
        each = chance.choice(list(world.pipelines.values()))
        what = chance.choices(
            ["nothing", "outage", "edit", "typo", "suspend", "restore", "mend"], [200, 1, 4, 1, 1, 3, 30]
        )[0]
        self.happened[what] += 1
        if what == "outage":
            self.down_until = world.now + timedelta(hours=chance.choice([1, 5, 30]))
        elif what == "edit":
            each.hash = str(chance.random())
        elif what == "typo":
            each.problem = "a typo"
        elif what == "suspend":
            each.edit(suspend=True)
        elif what == "restore" and not world.requests:
            for pipeline in world.pipelines.values():
                pipeline.restore()
        elif what == "mend":
            self.put_right()
            self.mend(each)

    def put_right(self):
        for each in self.world.pipelines.values():
            each.problem = None
            if each.policy.suspend:
                each.edit(suspend=False)

    def mend(self, each):
        gaps = [gap for gap in each.status.ticks.gaps if gap.reason == "Failed"] if each.status.ticks else []
        if gaps and not each.asked() and len(self.world.requests) < 3:
            self.happened["request"] += 1
            self.world.ask(each.name, date=gaps[-1].last)


@pytest.mark.timeout(2400)
@short_and_long(("first_month", "days"), (3, 32), (1, 365))
def test_every_tick_succeeds_once_or_is_reported_and_none_runs_before_its_inputs(first_month, days):
    simulation = Simulation(start := datetime(2026, first_month, 1, tzinfo=UTC), seed=days)
    simulation.model_ticks(start + timedelta(days + 10))
    for _ in range(days * 48):
        simulation.step()
    simulation.put_right()
    for _ in range(5 * 48):
        simulation.step(is_calm=True)

    outcomes, end = Counter(), timestamp(start + timedelta(days))
    for name, each in simulation.world.pipelines.items():
        ticks = each.status.ticks
        assert max(len(ticks.gaps), len(ticks.open), len(ticks.succeeded)) <= 100
        for tick in (tick for tick in simulation.ticks[name] if timestamp(start) < tick <= end):
            gap = next((gap for gap in ticks.gaps if gap.first <= tick <= gap.last), None)
            publishes = len(simulation.published[name, tick])
            outcome = "gap" if gap else "held" if tick in ticks.held else "succeeded"
            assert publishes == 1 if outcome == "succeeded" else publishes <= 1, (name, tick)
            assert (outcome == "succeeded") == any(span.first <= tick <= span.last for span in ticks.succeeded) or (
                tick < ticks.succeeded[0].first  # The record has dropped it.
            ), (name, tick)
            outcomes[outcome] += 1
    assert all(simulation.happened[what] for what in ("fails", "dies late", "outage", "restore", "request", "typo"))
    assert outcomes["succeeded"] > 2 * (outcomes["gap"] + outcomes["held"]) > 0, outcomes
