"""The `openlineage` handler, against a stand-in for a lineage server.

With OPENLINEAGE_SPEC naming the `spec` folder of OpenLineage's repository, every event is also held to its schemas.
"""

import json
import os
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from envelope_engine.spec.options.inputs import InputOptions
from support.invalid import ONE
from support.pipelines import fail, pipeline, read, run, sql, succeed, write
from support.stores import HISTORY

SPEC = os.environ.get("OPENLINEAGE_SPEC")


@pytest.fixture
def lineage(webhook):
    yield {"event-handlers": [{"type": "openlineage", "url": webhook.url, "namespace": "shop"}]}
    schemas = [json.loads(file.read_text()) for file in Path(SPEC).glob("facets/*.json")] if SPEC else []
    for event in webhook.received if SPEC else ():
        schemas.append(json.loads(Path(SPEC, "OpenLineage.json").read_text()))
        known = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in schemas)
        for part in described_parts(event):
            schema = {"$ref": part.get("schemaURL") or part["_schemaURL"]}
            Draft202012Validator(schema, registry=known, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(
                part
            )


def described_parts(tree):
    if isinstance(tree, dict) and tree.keys() & {"schemaURL", "_schemaURL"}:
        yield tree
    for each in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from described_parts(each)


def columns(dataset):
    return [f"{field['name']} {field['type']}" for field in dataset["facets"]["schema"]["fields"]]


def test_a_run_reports_what_it_read_wrote_and_checked(lineage, webhook, postgres, runtime):
    Path("in.csv").write_text("key,time\n1,5\n2,5\n")
    steps = {
        "a": read("in.csv", **{"infer-schema": True}) | {"checks": [{"rows": {"min": 1}}]},
        "b": {"sql": "SELECT *, 'x' AS value FROM a", "checks": [{"unique": ["value"], "blocking": False}]}
        | {"planner": HISTORY, "output": postgres.options(tablename="Shop")},
        "c": sql("SELECT named_struct('n', key) AS s FROM a WHERE key = 1", "a") | write(),
    }
    succeed(pipeline(steps, application=lineage), runtime=runtime, day="2026-03-01")
    start, end = webhook.received
    assert [start["eventType"], end["eventType"], start["run"]["runId"]] == ["START", "COMPLETE", end["run"]["runId"]]
    assert (end["job"]["namespace"], end["job"]["name"]) == ("shop", "test")
    assert end["run"]["facets"]["nominalTime"]["nominalStartTime"].startswith("2026-03-01")
    [source], (table, folder) = end["inputs"], sorted(end["outputs"], key=lambda each: each["namespace"], reverse=True)
    assert (source["namespace"], source["name"]) == ("file", str(Path("in.csv").absolute()))
    assert (columns(source), source["inputFacets"]["inputStatistics"]["rowCount"]) == (["key int", "time int"], 2)
    server, _, database = postgres.url.removeprefix("jdbc:postgresql://").partition("/")
    assert (table["namespace"], table["name"]) == (f"postgres://{server}", f"{database}.public.shop")
    assert "flag string" in columns(table)
    assert [each["outputFacets"]["outputStatistics"]["rowCount"] for each in (table, folder)] == [2, 1]
    assert folder["facets"]["schema"]["fields"][0]["fields"][0]["name"] == "n"
    assert folder["facets"]["lifecycleStateChange"]["lifecycleStateChange"] == "OVERWRITE"
    assert [each["success"] for each in source["inputFacets"]["dataQualityAssertions"]["assertions"]] == [True]
    assert [each["success"] for each in table["facets"]["dataQualityAssertions"]["assertions"]] == [False]
    tests = end["run"]["facets"]["test"]["tests"]
    assert sorted((each["status"], each["severity"]) for each in tests) == [("fail", "warn"), ("pass", "error")]


def test_a_blocked_run_fails_with_no_output(lineage, webhook):
    report = run(pipeline({"a": ONE | write() | {"checks": [{"rows": {"min": 2}}]}}, application=lineage))
    end = webhook.received[-1]
    assert (end["eventType"], end["outputs"]) == ("FAIL", [])
    assert end["run"]["facets"]["errorMessage"]["message"] == report["error"]


def test_no_event_holds_a_secret(lineage, webhook, postgres, postgres_server, monkeypatch):
    monkeypatch.setenv("LINEAGE_TOKEN", "t0ken-for-lineage")
    lineage["event-handlers"][0]["api-key"] = "${LINEAGE_TOKEN}"
    postgres("CREATE TABLE t AS SELECT 1 AS n")
    source = {"type": "jdbc", "url": f"{postgres.url}?user=loader&password=${{DB_PASSWORD}}"}
    source["query"] = "WITH own AS (SELECT * FROM T) SELECT * FROM own"
    failing = sql("SELECT '${DB_PASSWORD}' AS n FROM a", "a") | {"checks": [{"every_row": "n <> '${DB_PASSWORD}'"}]}
    fail(pipeline({"a": {"input": source}, "b": failing}, application=lineage), code=3, runtime="native")
    sent = json.dumps(webhook.received)
    assert [each["name"].partition(".")[2] for each in webhook.received[-1]["inputs"]] == ["public.t"]
    assert (postgres_server.password in sent, "t0ken" in sent) == (False, False)
    assert webhook.logins == {"Bearer t0ken-for-lineage"}


def test_the_environment_turns_it_on_and_its_key_goes_to_no_other_server(lineage, webhook, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_URL", webhook.url)
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "platform")
    succeed(pipeline({"a": ONE | write()}))
    assert webhook.received == []
    monkeypatch.setenv("ENVELOPE_OPENLINEAGE", "on")
    succeed(pipeline({"a": ONE | write()}, application=lineage))
    assert (len(webhook.received), webhook.logins) == (2, {None})
    succeed(pipeline({"a": ONE | write()}))
    assert (len(webhook.received), webhook.logins) == (4, {None, "Bearer platform"})


def test_a_refusal_or_a_missing_client_only_warns(lineage, webhook, monkeypatch):
    webhook.status = 401
    [warning] = succeed(pipeline({"a": ONE | write()}, application=lineage))["warnings"]
    assert warning.startswith("the event handler 'openlineage' failed: 401")
    monkeypatch.delitem(sys.modules, "envelope_engine.engine.events.openlineage_handler")
    monkeypatch.setitem(sys.modules, "openlineage.client", None)
    assert "pip install '.[openlineage]'" in succeed(pipeline({"a": ONE | write()}, application=lineage))["warnings"][0]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ({"type": "delta", "path": "s3a://lake/orders/"}, [("s3://lake", "orders")]),
        ({"type": "delta", "path": "hdfs://name.example.com:8020/t"}, [("hdfs://name.example.com:8020", "/t")]),
        ({"type": "kafka", "brokers": "a:9092, b:9092", "topics": ["t"]}, [("kafka://a:9092", "t")]),
        ({"type": "iceberg", "table": "lake.shop.t"}, [("iceberg", "lake.shop.t")]),
        ({"type": "hive", "query": "SELECT * FROM a JOIN b.c"}, [("hive", "default.a"), ("hive", "b.c")]),
        (
            {
                "type": "jdbc",
                "url": "jdbc:mariadb://db.example.com/shop?password=x",
                "query": "SELECT * FROM `a b`, o.t",
            },
            [("mysql://db.example.com:3306", "shop.a b"), ("mysql://db.example.com:3306", "o.t")],
        ),
        (
            {"type": "jdbc", "url": "jdbc:oracle:thin:me/pw@//db.example.com:1521/orcl", "tablename": "hr.staff"},
            [("oracle://db.example.com:1521", "orcl.hr.staff")],
        ),
    ],
)
def test_datasets_have_their_usual_names(source, names):
    assert InputOptions.read(source).datasets() == names
