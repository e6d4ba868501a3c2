"""Envelope's own files: the three formats, the layers, and carrying one in a manifest."""

import json
from pathlib import Path

import pytest

from envelope_engine.core.errors import ConfigError
from support.invalid import ONE, PRINT
from support.pipelines import fail, loaded, manifest, pipeline, read, rows, succeed, write
from support.processes import envelope

HOCON = """
application { name = Daily load, driver.memory = 512m, security.check-interval = 10s, hive.enabled = false }
steps {
  a { deriver { type = sql, query.literal = "SELECT 1 AS n" } }
  b {
    dependencies = [a]
    deriver { type = sql, query.literal = "SELECT n + "${more}" AS n FROM a" }
    planner.type = overwrite
    output { type = filesystem, format = parquet, path = out }
  }
}
"""
PROPERTIES = """
steps.a.deriver.type = sql
steps.a.deriver.query.literal = SELECT 1 AS n
steps.b.dependencies.0 = a
steps.b.deriver.type = com.cloudera.labs.envelope.derive.SQLDeriver
steps.b.deriver.query.literal = SELECT n + 2 AS n FROM a
steps.b.planner.type = overwrite
steps.b.output.type = filesystem
steps.b.output.format = parquet
steps.b.output.path = out
"""


def saved(text, name="Daily load.conf"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_file_runs_with_envelopes_trailing_parameters():
    done = envelope("run", saved(HOCON), 'more=2,spare="a,b"')
    assert (done.returncode, rows()) == (0, [(3,)])
    assert "daily-load: Succeeded" in done.stdout
    assert "parameter 'spare' is not used" in done.stderr


def test_json_and_properties():
    succeed(saved(PROPERTIES, "p.properties"))
    assert rows() == [(3,)]
    succeed(saved(json.dumps({"steps": {"a": ONE | write()}}, indent="\t"), "p.json"))
    assert rows() == [(1,)]


def test_a_spark_property_may_be_the_start_of_another():
    text = (
        PROPERTIES
        + "application.spark.conf.spark.speculation=true\napplication.spark.conf.spark.speculation.interval=1s"
    )
    conf = loaded(saved(text, "p.properties")).spec.application.spark_conf
    assert conf == {"spark.speculation": "true", "spark.speculation.interval": "1s"}


def query_and_notes(text, **options):
    found = loaded(saved(text), **options)
    return found.spec.steps["b"].deriver.literal.split()[3], found.notes()


def test_the_layers_and_what_is_said_of_a_shadowed_parameter():
    assert query_and_notes(HOCON, more="1") == ("1", [])
    by_file = "parameter 'more' is shadowed by the key of that name in the file"
    assert query_and_notes(HOCON + "more = 10", more="1") == ("10", [by_file])
    by_environment = "parameter 'more' is shadowed by the environment variable of that name"
    assert query_and_notes(HOCON + "more = 2", more="1", environment={"more": "3"}) == ("3", [by_environment])
    assert query_and_notes(HOCON + "more = ${more}0", more="1") == ("10", [])


def test_a_parameter_can_set_a_key_and_the_environment_cannot():
    found = loaded(saved(HOCON), more="1", environment={"steps": "x"}, **{"application.pipeline.threads": "3"})
    assert (found.spec.application.threads, found.spec.application.driver_memory, found.notes()) == (3, "512m", [])


def test_includes_start_beside_the_file_and_a_missing_one_is_reported():
    Path("conf").mkdir()
    Path("conf/env.conf").write_text("more = 5")
    found = loaded(saved('include "env.conf"\ninclude "gone.conf"' + HOCON, "conf/main.conf"))
    assert "n + 5" in found.spec.steps["b"].deriver.literal
    assert found.notes() == ["line 2: the included file conf/gone.conf does not exist, and is skipped"]


def test_a_manifest_carries_a_file_and_adds_to_it():
    own = {"parameters": {"more": 4}, "application": {"pipeline": {"threads": 2}}}
    inline = manifest("EnvelopePipeline", "test", {"config": HOCON} | own)
    application = loaded(inline).spec.application
    assert (application.name, application.threads) == ("Daily load", 2)
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "files"},
        "data": {"p.properties": PROPERTIES},
    }
    succeed(manifest("EnvelopePipeline", "test", {"configFrom": {"name": "files", "key": "p.properties"}}), config_map)
    assert rows() == [(3,)]
    wrong = manifest("EnvelopePipeline", "test", {"configFrom": {"name": "files", "key": "q.properties"}})
    assert "did you mean 'p.properties'?" in fail(wrong, config_map, code=2)


def test_a_files_events_hold_no_secret(monkeypatch):
    monkeypatch.setenv("more", "123456789")
    report = succeed(saved(HOCON + "db.password = swordfish"))
    assert not any(secret in json.dumps(report) for secret in ("123456789", "swordfish"))
    assert "SELECT n + ${more} AS n" in json.dumps(report)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("aplication.name = x", "aplication: unknown key; did you mean 'application'?"),
        ("c { deriver.type = sql }", "c: unknown key; it looks like a step"),
        ("steps.a.dependency = [b]", "steps.a.dependency: unknown key; did you mean 'dependencies'?"),
        ("steps.a { configuration.validation.enabled = false, cach = true }", "steps.a.cach: unknown key"),
        ("application.driver.memory = lots", "expected a size such as 512m"),
        ("application.security.check-interval = soon", "expected a duration"),
        ("steps.a.deriver.type = morphline", "Morphlines are not supported; use the delimited"),
        ("steps.a.deriver.type = com.example.MyDeriver", "looks like a Java class"),
        ("steps.d { type = task, class = impala_ddl }", "the impala_ddl task is not supported; run the statement"),
        ("steps.c.input { type = filesystem, format = input-format }", "Hadoop input formats are not supported; use"),
        ("steps.b.output = null\nsteps.b.output.type = log", "the overwrite planner does not suit the log output"),
        ("steps.c { type = task, class = exception, mesage = x }", "steps.c.mesage: unknown key; did you mean"),
    ],
)
def test_mistakes_and_missing_features_are_explained(extra, message):
    with pytest.raises(ConfigError, match=r"^Daily load\.conf:\d+: ") as raised:
        loaded(saved(HOCON + extra), more="1")
    assert message in str(raised.value)


def test_steps_and_a_file_exclude_each_other():
    assert "set only one of" in fail(pipeline({"a": read("a.csv") | PRINT}, config=HOCON), code=2)
