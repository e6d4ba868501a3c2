"""`envelope convert`: the manifests give the file's results, and hold no password."""

import os
from pathlib import Path

import pytest
import yaml

from support.pipelines import ROOT, command, loaded, rows, succeed
from support.processes import envelope


def converted(text, name="Old File.conf"):
    Path(name).write_text(text)
    done = command("convert", name)
    assert done.exit_code == 0, done.stderr
    Path("new.yaml").write_text(done.stdout)
    return done


@pytest.mark.parametrize("path", [ROOT / "examples/fix/fix.conf", ROOT / "examples/traffic/traffic.conf"], ids=str)
def test_the_examples_mean_the_same(path):
    done = converted(path.read_text())
    wanted = dict.fromkeys(("brokers", "database", "DB_USER", "DB_PASSWORD"), "jdbc:postgresql://db/a")
    before, after = (loaded(name, environment=wanted).spec for name in ("Old File.conf", "new.yaml"))
    was, now = (repr((spec.steps, spec.application)).replace("\\n", "").replace(" ", "") for spec in (before, after))
    assert was == now, done.stdout


@pytest.mark.spark
def test_variables_includes_loops_and_odd_text_give_the_same_rows():
    Path("common.conf").write_text("writing { planner.type = append, output { type = filesystem, format = parquet } }")
    done = converted(
        r'''
        include "common.conf"
        word = no
        word = ${?WORD}
        code = 010
        n = 5
        steps {
          each { type = loop, mode = serial, source = list, list = [y, 1.10], parameter = k }
          a = ${writing} {
            dependencies = [each]
            deriver { type = sql, parameter.n = ${n}, parameter.w = ${word}" ${text}"
                      query.literal = """SELECT '${k}' AS k, ${n} AS n, '${w}' AS w,
                                                '"""${code}"' AS code, '"${outside}"' AS o" }
            output.path = ${folder}
          }
        }'''.replace("1.10", "1e3")
    )
    assert yaml.safe_load(done.stdout)["spec"]["parameters"] == {"word": "no", "code": "010"}
    assert '["y", "1e3"]' in done.stdout
    assert "${?WORD} is taken as unset" in done.stderr
    assert "pass -p outside=VALUE" in done.stderr
    for file, folder in (("Old File.conf", "old"), ("new.yaml", "new")):
        succeed(file, parameters=["outside=é", f"folder={folder}"])
    assert sorted(rows("old")) == sorted(rows("new")) == [(k, 5, "no ${text}", "010", "é") for k in ("1e3", "y")]


def test_passwords_move_to_a_secret():
    done = converted(
        """
        pw = hunter-one
        db { password = hunter-two }
        application.spark.conf.spark.hadoop.fs.s3a.secret.key = hunter-three
        steps {
          a.input { type = jdbc, url = "jdbc:postgresql://db/a?password=hunter-four&ssl=true", tablename = t }
          b.input { type = jdbc, url = "jdbc:postgresql://db/a", tablename = t, password = ${pw} }
          c.input { type = jdbc, url = "jdbc:postgresql://db/a?password="${db.password}, tablename = t }
          d.input { type = jdbc, url = "jdbc:postgresql://db/a", tablename = t, password = ${DB_PASS} }
          e.input { type = kafka, brokers = "k:9092", topics = [t]
                    parameter.sasl.jaas.config = "x.Login required username=\\"u\\" password=\\"hunter-five\\";" }
          f.input { type = kafka, brokers = "k:9092", topics = [t]
                    parameter.sasl.jaas.config = "x.Login required username=\\""${who}"\\" password=\\"hunter-six\\";" }
          a.print.data.enabled = true
        }"""
    )
    assert "hunter" not in done.output
    env = yaml.safe_load(done.stdout)["spec"]["spark"]["env"]
    assert {each["valueFrom"]["secretKeyRef"]["name"] for each in env} == {"old-file-secrets"}
    values = {
        "PW": "hunter-one",
        "DB_PASSWORD": "hunter-two",
        "DB_PASS": "outside",
        "APPLICATION_SPARK_CONF_SPARK_HADOOP_FS_S3A_SECRET_KEY": "hunter-three",
        "A_INPUT_URL_PASSWORD": "hunter-four",
        "E_INPUT_PARAMETER_SASL_JAAS_CONFIG_PASSWORD": "hunter-five",
        "F_INPUT_PARAMETER_SASL_JAAS_CONFIG_PASSWORD": "hunter-six",
    }
    assert {each["name"] for each in env} == values.keys()
    before, after = (loaded(name, environment=values, who="u").spec for name in ("Old File.conf", "new.yaml"))
    assert (before.steps, before.application) == (after.steps, after.application), done.stdout


def test_a_dataquality_file_keeps_its_dates_checks_and_targets():
    converted(
        """
        Sources: [{ id = S, type = HDFS, path = "s-{{yyyyMMdd}}.csv", fileType = csv, header = true, keyFields = [id] }]
        Metrics: [{ id: 1, name: NULL_VALUES, config: { file: S, columns: [amount] } }]
        Checks: [{ id: 2, type: snapshot, subtype: EQUAL_TO, config: { metrics: [1], params: {threshold: 0} } }]
        Targets: [{ type: SYSTEM, checkList: [2], config: { path: ${out}, savemode: overwrite } }
                  { type: COLUMN_METRICS, config: { path: ${out}, savemode: overwrite } }]"""
    )
    Path("s-20260304.csv").write_text("id,amount\n1,\n2,5\n")
    for file, folder in (("Old File.conf", "old"), ("new.yaml", "new")):
        assert succeed(file, parameters=[f"out={folder}"], day="2026-03-04")["metrics"] == {"1": 1}
    old, new = ({path.name: path.read_text() for path in Path(folder).iterdir()} for folder in ("old", "new"))
    assert old == new
    assert old.keys() == {"SYSTEM.csv", "COLUMNAR-METRICS.csv"}


def test_an_invalid_file_is_not_converted():
    Path("a.conf").write_text("steps.a {\n input.type = filesytem }")
    done = command("convert", "a.conf")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("error: a.conf:2: steps.a.input: unknown input type")


def test_manifests_are_utf8_in_any_locale():
    Path("a.conf").write_text("steps.é { input { type = hive, table = t }, print.data.enabled = true }")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert list(yaml.safe_load(envelope("convert", "a.conf", env=plain).stdout)["spec"]["steps"]) == ["é"]
