"""A streaming pipeline under the operator."""

import pytest

from support.installation import condition, on_a_volume
from support.pipelines import check, metric, rows, sql, target, write
from support.processes import eventually
from support.soak import short_and_long
from support.streams import NUMBERS, endless

pytestmark = pytest.mark.cluster


@pytest.mark.timeout(400)
@short_and_long("is_whole", False, True)
def test_a_stream_is_ready_restarts_and_hands_over_to_its_successor(team, kubeflow, kafka, mailpit, tmp_path, is_whole):
    topic = kafka.topic(b"1")
    quality = {"metrics": [metric("most", "MAX_NUMBER", "a", "n")], "checks": [check("low", "LESS_THAN", "most", 3)]}

    def apply(factor, **more):
        steps = {
            "a": kafka.input(topic, NUMBERS),
            "b": sql(f"SELECT n * {factor} AS n FROM a", "a") | write(planner="append"),
        }
        team.apply(endless(steps, quality=quality, retryBackoff="1s", spark=on_a_volume(tmp_path), **more))

    def takes(value, expected):
        kafka.send(topic, [value])
        eventually(lambda: sorted(row[0] for row in rows()) == expected, 90)

    team.apply(target(type="SYSTEM", checkList=["low"], mailingList=["team@example.com"]))
    apply(10)
    assert team.wait("Ready")["phase"] == "Running"
    stream = eventually(lambda: (found := team.status()["stream"]).get("lag") == 0 and found)
    assert (stream["batch"], stream["rows"], "rowsPerSecond" in stream) == (0, 1, True)

    kubeflow.kill_driver(team.status()["run"]["name"])
    takes(b"2", [10, 20])
    assert (team.status()["run"]["attempt"], eventually(mailpit.messages)[0]["Subject"][-14:]) == (2, "the run failed")
    if not is_whole:  # Each further step starts a JVM.
        return

    apply(100, launcher="job")
    eventually(lambda: team.status()["run"]["sequence"] == 2)
    [first] = team.status()["earlierRuns"]
    assert (first["phase"], kubeflow.drivers[f"{first['name']}-r2"].poll()) == ("Cancelled", 0)
    takes(b"3", [10, 20, 300])
    eventually(lambda: "1 of 1 checks failed" in mailpit.messages()[1]["Subject"])

    apply(100, launcher="job", suspend=True)
    status = eventually(lambda: (found := team.status())["phase"] == "Suspended" and found)
    assert (condition(status, "Ready")["status"], len(mailpit.messages())) == ("True", 2)
    apply(100, launcher="job")
    takes(b"1", [10, 20, 100, 300])


def test_a_stream_needs_a_durable_checkpoint(team):
    source = {"type": "kafka", "brokers": "kafka.example.com:9092", "topics": ["t"]}
    team.apply(endless({"a": {"input": source, "print.data.enabled": True}}))
    assert team.wait("Stalled")["message"].startswith("application.checkpoint.path: /opt/envelope/work/.envelope/check")
