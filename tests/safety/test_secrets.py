"""No part of a secret is in anything that a run writes, sends or leaves."""

import json
import logging
import os
import re
import stat
import string
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.sql import SparkSession
from typer.testing import CliRunner

from envelope_engine import api
from envelope_engine.cli.main import app
from envelope_engine.cli.output import redacting_output
from envelope_engine.connectors.jdbc.sql_table import SqlTable
from envelope_engine.engine.publishing.publisher import Publisher
from envelope_engine.spec.formats.redaction import Redactor
from support import seaweed
from support.invalid import ONE
from support.parity import spark_session
from support.pipelines import command, pipeline, save, sql, succeed, write
from support.processes import BIN, eventually
from support.stores import Store, records

WORDS = st.text("QXZJqxzj0123456789", min_size=5, max_size=8).map(lambda text: f"Zq{text}")
MARKS = st.text(string.punctuation.replace("$", "") + " ", min_size=1, max_size=2)
PASSWORDS = st.one_of(
    st.tuples(st.sampled_from(["", "*", "!", "&", "@"]), WORDS, MARKS, WORDS, MARKS, WORDS).map("".join),
    st.integers(10**7, 10**12).map(str),
)
MANIFEST = """\
apiVersion: envelope.dev/v1alpha1
kind: EnvelopePipeline
metadata: {{name: test}}
spec:
  spark.env: [{{name: FROM_SECRET, valueFrom: {{secretKeyRef: {{name: s, key: k}}}}}}]
  quality.loadChecks: [{{id: c, type: MIN_COLUMN_NUM, source: a, option: 1}}]
  steps:
    a:
      deriver: {{type: sql, query.literal: SELECT 1 AS n}}
      planner: {{type: append}}
      output: {output}
---
apiVersion: envelope.dev/v1alpha1
kind: DQTarget
metadata: {{name: watch}}
spec: {{pipelineRef: {{name: test}}, type: SYSTEM, checkList: [c], webhook: {{name: team, format: json}}}}
"""


def places(password, server):
    """Each is an output's keys, a Secret's value and a parameter's."""
    url, quoted = f"jdbc:postgresql://{server}/db", json.dumps(password)
    login, query = f"jdbc:postgresql://me:{password}@{server}/db", f"{url}?user=me&password={password}"
    return [
        (f"url: '{url}', password: {password}", "", ""),
        (f"url: '{url}', password: {quoted}, tablename: [wrong]", "", ""),
        (f"url: '{url}', password: {quoted}", "", ""),
        (f"url: '{url}', password: '${{value}}'", "", password),
        (f"url: '{url}?password=${{value}}'", "", password),
        (f"url: 'jdbc:postgresql://me:${{value}}@{server}/db'", "", password),
        *((f"url: {json.dumps(each)}", "", "") for each in (login, query)),
        *(("url: '${FROM_SECRET}'", each, "") for each in (login, query, password)),
        ("url: '${value}'", "", query),
    ]


def pieces(password):
    return re.findall(r"Zq\w+?(?=[\W_]|$)|^\d+$", password)


@settings(max_examples=5, phases=[Phase.generate])
@given(password=PASSWORDS)
def test_no_piece_of_a_password_is_written_or_sent(password, refusing_port, webhook, monkeypatch, caplog):
    monkeypatch.setenv("ENVELOPE_WEBHOOK_TEAM", webhook.url)
    caplog.set_level(logging.DEBUG, "envelope")
    outcomes = set()
    for keys, secret, value in places(password, f"127.0.0.1:{refusing_port}"):
        tablename = "" if "tablename" in keys else "tablename: t, "
        Path("pipeline.yaml").write_text(MANIFEST.format(output=f"{{type: jdbc, {tablename}{keys}}}"))
        monkeypatch.setenv("FROM_SECRET", secret)
        Path(".envelope/alerts/test/watch.json").unlink(missing_ok=True)
        arguments = ["--debug", "--runtime", "native", "--report", "report.json", "--html", "page.html"]
        result = CliRunner().invoke(app, ["run", *arguments, *(["-p", f"value={value}"] if value else [])])
        outcomes.add(result.exit_code)
        seen = [result.output, caplog.text, Path("report.json").read_text(), Path("page.html").read_text()]
        everything = "".join([*seen, str(webhook.received)]).lower()
        assert [piece for piece in pieces(password) if piece.lower() in everything] == [], keys
        caplog.clear()
    assert (outcomes, bool(webhook.received)) == ({1, 2}, True)


@settings(max_examples=12, phases=[Phase.generate])
@given(password=PASSWORDS)
def test_nor_is_one_that_breaks_an_envelope_file(password):
    for written in (password, json.dumps(password)):
        Path("old.conf").write_text(f"steps.a.input {{\n type = jdbc\n url = x\n password = {written}\n}}\n")
        result = command("validate", "old.conf")
        assert (result.exit_code, [piece for piece in pieces(password) if piece in result.output]) == (2, [])


@pytest.mark.spark
def test_sparks_processes_and_its_debug_log_hold_no_secret(refusing_port):
    conf = {
        "spark.hadoop.fs.s3a.secret.key": "${S3_SECRET}",
        "spark.driver.extraJavaOptions": "-Dstore.password=${S3_SECRET} '-Dgreeting=two words'",
    }
    steps = {
        "a": sql("SELECT reflect('java.lang.System', 'getProperty', 'greeting') AS g") | {"print.data.enabled": True},
        "b": {
            "dependencies": ["a"],
            "input": {"type": "jdbc", "url": "jdbc:none://me:${S3_SECRET}@x", "tablename": "t"},
        },
    }
    environment = os.environ | {"S3_SECRET": "Zq1234-Zq5678", "ENVELOPE_DEBUG": "1"}
    arguments = [BIN / "envelope", "run", save(pipeline(steps, application={"spark.conf": conf}))]
    with Path("log").open("w") as log:
        process = psutil.Popen(arguments, env=environment, stdout=log, stderr=log)
    command_lines = set()
    while process.poll() is None:
        with suppress(psutil.Error):
            command_lines |= {" ".join(child.cmdline()) for child in process.children(recursive=True)}
        time.sleep(0.05)
    logged = Path("log").read_text()
    assert any("SparkSubmit" in line for line in command_lines)
    assert all(part in logged for part in ("two words", "Traceback", "Spark: INFO"))
    assert "Zq" not in logged + "".join(command_lines)


@pytest.mark.spark
def test_a_notebooks_session_keeps_no_keys_and_keeps_its_jobs(s3, monkeypatch):
    keys = {"access.key": "admin", "secret.key": seaweed.SECRET}
    application = {"spark.conf": {f"spark.hadoop.fs.s3a.{key}": value for key, value in keys.items()}}
    file = save(pipeline({"a": ONE | write(s3 / "out", planner="append")}, application=application))
    api.run(file)
    spark = SparkSession.builder.getOrCreate()
    api.run(file, spark=spark)
    context, key = spark.sparkContext, "fs.s3a.access.key"
    kept = [context._jsc.hadoopConfiguration().get(key), context.getConf().get(f"spark.hadoop.{key}")]
    kept += [spark.conf.get(name, None) for name in (key, f"spark.hadoop.{key}")]
    assert (len(s3.files("out/part")), "admin" in kept) == (2, False)
    with ThreadPoolExecutor() as pool:
        own = pool.submit(
            spark.sql("SELECT reflect('java.lang.Thread', 'sleep', 3000L) FROM range(0, 1, 1, 1)").collect
        )
        eventually(spark.sparkContext.statusTracker().getActiveJobsIds)
        session = spark_session()
        session.cancel()
        session.close()
        assert len(own.result()) == 1


def test_staged_rows_are_as_private_as_their_folder_which_keeps_its_group(runtime, monkeypatch):
    Path("out").mkdir(0o750)
    group = 1234 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown("out", -1, group)
    seen, original = [], Publisher.publish

    def publish(*arguments):
        seen.extend(path.stat() for path in Path().glob(".out.envelope/*.staging"))
        original(*arguments)

    monkeypatch.setattr(Publisher, "publish", publish)
    succeed(pipeline({"a": ONE | write()}), runtime=runtime)
    assert [(stat.S_IMODE(each.st_mode), each.st_gid) for each in (*seen, Path("out").stat())] == [(0o750, group)] * 2


def test_postgresqls_staging_tables_are_granted_to_nobody(request, monkeypatch):
    store, seen, original = Store(request, "postgres native"), [], SqlTable.publish
    store.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC")
    readable = "SELECT has_table_privilege('public', oid, 'SELECT') FROM pg_class WHERE relname ~ '^envelope_stage'"
    monkeypatch.setattr(SqlTable, "publish", lambda self: seen.extend(store.query(readable)) or original(self))
    store.apply("append", records((1, 1, "a")))
    assert seen == [(False,)]


def test_a_driver_hides_secrets_in_whatever_python_prints(capfd):
    redact = Redactor()
    with redacting_output(redact):
        redact.hide("hunter2-classified", "${TOKEN}")
        print("the token is", "hunter2-classified")
        print("hunter2-classified", file=sys.stderr)
    assert tuple(capfd.readouterr()) == ("the token is ${TOKEN}\n", "${TOKEN}\n")
