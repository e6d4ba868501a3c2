"""What the operator accepts and renders, without a cluster."""

import json
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml
from kubeflow_spark_api.models import SparkV1beta2SparkApplication

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.report import now
from envelope_engine.runtime import machine
from envelope_engine.runtime.spark import launching
from envelope_engine.spec.formats.yaml_writer import as_block_yaml
from envelope_engine.spec.model.manifests import read_manifest
from envelope_operator.admission.rules import admit
from envelope_operator.crds import definitions
from envelope_operator.model.resources import run_name
from envelope_operator.model.settings import RunDefaults, Settings
from envelope_operator.pipeline.launching import Launching
from envelope_operator.pipeline.run_decisions import RunView
from envelope_operator.render.pods import DRIVER
from support.installation import CHART, on_a_volume
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, manifest, pipeline, read, save, target, write
from support.processes import envelope


def admitted(document, *targets):
    return admit(read_manifest(document), [read_manifest(each) for each in targets], Settings())


def rendered(*documents):
    done = envelope("render", save(*documents), program="envelope-operator")
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


@pytest.mark.parametrize("folder", [ROOT / "crds", CHART / "definitions"])
def test_the_committed_crds_follow_the_models(folder):
    committed = {path.stem: yaml.safe_load(path.read_text()) for path in folder.iterdir()}
    assert committed == {crd["spec"]["names"]["plural"]: crd for crd in definitions()}, "run `make generate`"


@pytest.mark.parametrize(
    ("step", "tail"),
    [
        (write("s3://lake/out"), "the pod's log"),
        (PRINT, "PIPELINE_STARTED"),
        ({"planner": {"type": "append"}, "output": {"type": "log"}}, "PIPELINE_STARTED"),
        ({"planner": {"type": "append"}, "output": {"type": "team.outputs.Queue"}}, "PIPELINE_STARTED"),
    ],
)
def test_printed_rows_stay_out_of_a_failures_status(step, tail):
    found = admitted(pipeline({"a": ONE | step}))
    launcher = Launching(Mock(**{"api.log_tail.return_value": "the pod's log"}), Settings())
    pod = {"metadata": {"name": "driver"}, "status": {"containerStatuses": [{"name": DRIVER}]}}
    report = Mock(events=[Mock(time=now(), type="PIPELINE_STARTED", message="")])
    assert launcher.log_tail("team", Mock(spec_hash=found.spec_hash), RunView(None, report, [pod]), found).endswith(
        tail
    )


def test_a_driver_works_alone_unless_executors_are_asked_for():
    spark = on_a_volume("/data", env=[{"name": "PW", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}}])
    *_, alone = rendered(pipeline({"a": ONE | write()}, spark=spark))
    *_, shared = rendered(
        pipeline({"a": ONE | write()}, spark=spark, application={"executor": {"instances": 3, "memory": "4G"}})
    )
    for application in (alone, shared):
        # The models drop what they do not know, so equality also shows that no field is misspelt.
        assert SparkV1beta2SparkApplication.from_dict(application).to_dict()["spec"] == application["spec"]
        assert application["spec"]["restartPolicy"] == {"type": "Never"}
    assert (alone["spec"]["driver"]["kubernetesMaster"], alone["spec"]["executor"]) == ("local[1]", {})
    executor = shared["spec"]["executor"]
    assert (executor["instances"], executor["memory"], "kubernetesMaster" in shared["spec"]["driver"]) == (
        3,
        "4G",
        False,
    )
    assert executor["template"]["spec"]["containers"] == [
        {
            "name": "spark-kubernetes-executor",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            "workingDir": "/data",
            "env": spark["env"],
            "volumeMounts": spark["volumeMounts"],
        }
    ]


def test_the_operator_never_resolves_from_its_own_environment(monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", "classified")
    steps = {"a": read("${SMTP_PASSWORD}.csv", header="${SMTP_PASSWORD}") | PRINT}
    objects = rendered(pipeline(steps, application={"spark.conf.spark.driver.x": "${SMTP_PASSWORD}"}))
    assert "classified" not in str(objects)
    assert yaml.safe_load(objects[0]["data"]["pipeline.yaml"])["spec"]["steps"] == steps


def volume(source, **mount):
    return {"volumes": [{"name": "v", **source}], "volumeMounts": [{"name": "v", "mountPath": "/data", **mount}]}


@pytest.mark.parametrize(
    ("path", "spark", "message"),
    [
        ("out", {}, "/opt/envelope/work/out would vanish"),
        ("/data/../out", on_a_volume("/data"), "/out would vanish"),
        ("/data2/out", on_a_volume("/data"), "would vanish"),
        ("/data/out", volume({"emptyDir": {}}), "would vanish"),
        ("/data/out", volume({"nfs": {}}, readOnly=True), "read-only"),
        ("/data/out", volume({"hostPath": {}}) | {"executor": {"instances": 1}}, "one node's disk"),
        ("${DIR}/out", {"env": [{"name": "DIR", "value": "/tmp"}]}, "/tmp/out would vanish"),
    ],
)
def test_outputs_must_outlive_the_pod(path, spark, message):
    with pytest.raises(ConfigError, match=message):
        admitted(pipeline({"a": ONE | write(path)}, spark=spark))


def test_a_wrong_target_does_not_hold_its_pipeline_up():
    targets = [
        target("good", type="CHECKS", config={"path": "dq"}),
        target("vanishing", type="CHECKS", config={"path": "/tmp/dq"}),
        target("broken", type="CHEKS"),
    ]
    assert [t.name for t in admitted(pipeline({"a": ONE | PRINT}, spark=on_a_volume("/data")), *targets).targets] == [
        "good"
    ]


def test_only_the_specification_counts_for_a_new_run():
    hashes = [
        admitted(pipeline({"a": ONE | PRINT})).spec_hash,
        admitted(
            pipeline({"a": PRINT | ONE}, labels={"x": "y"}, schedule="@daily", retries=1),
            target(type="CHECKS", config={"path": "/x"}),
        ).spec_hash,
        admitted(pipeline({"b": ONE | PRINT})).spec_hash,
    ]
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize("name", ["a", "1st.try", "x" * 31 + "." + "y" * 200])
def test_run_names_suit_spark_and_differ_for_a_recreated_pipeline(name):
    first, second = (run_name({"metadata": {"name": name, "uid": uid}}, 12345) for uid in ("1", "2"))
    assert first != second
    assert re.fullmatch(r"[a-z]([a-z0-9]|-(?!-)){0,48}[0-9]", first)


@pytest.mark.parametrize(
    "spec",
    [
        {"config": 'include "secret.conf"'},
        {"config": "steps = ${from_the_image} { a.print.data.enabled = true }"},
        {"steps": {"a": {"deriver.type": "boom.Deriver"} | PRINT}},
        {"steps": {"a": {"deriver.type": "mask"} | PRINT}, "spark": {"image": "ours:1"}},
    ],
)
def test_includes_and_plugins_are_left_to_the_driver(spec, monkeypatch):
    Path("secret.conf").write_text("{ not even valid")
    Path("boom.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(".")
    assert yaml.safe_load(admitted(manifest("EnvelopePipeline", "test", spec)).frozen)["spec"] == spec


def test_the_frozen_specification_is_what_pyyaml_would_write():
    texts = [
        "",
        " ",
        "yes",
        "null",
        "~",
        "1",
        "1e3",
        "0o7",
        "2026-03-01",
        "a: b",
        "#",
        "é😀",
        "a\nb\n",
        "\x85",
        "<<",
        "=",
    ]
    values = [*texts, None, True, 0, -7, 2**70, 0.5, 1e-07, 1e22, [], {}]
    tree = {"all": values, "nested": [[values], {text: {"x": text} for text in texts}], "k" * 2000: 1}
    tree = json.loads(json.dumps(tree))
    expected = yaml.dump(tree, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=2**20)
    assert as_block_yaml(tree) == expected


def test_a_carried_file_is_validated_and_sizes_the_pods():
    config = "application.executor.instances = ${n}\n"
    config += "steps.a { deriver { type = sql, query.literal = x }, print.data.enabled = on }"
    *_, application = rendered(manifest("EnvelopePipeline", "test", {"config": config, "parameters": {"n": 4}}))
    assert application["spec"]["executor"]["instances"] == 4
    with pytest.raises(ConfigError, match="cannot size pods by the environment"):
        admitted(manifest("EnvelopePipeline", "test", {"config": config}))


def test_only_the_driver_gets_the_keytab_and_every_pod_the_hadoop_configuration():
    login = {"principal": "etl@EXAMPLE.COM", "keytabFrom": {"name": "etl", "key": "k"}, "krb5ConfigMap": "realms"}
    spark, application = {"hadoopConfigMap": "hadoop", "kerberos": login}, {"executor.instances": 1}
    *_, made = rendered(
        pipeline({"a": ONE | write()}, spark=spark, application=application | {"paths.base": "hdfs:///a"})
    )
    spec = made["spec"]
    assert SparkV1beta2SparkApplication.from_dict(made).to_dict()["spec"] == spec
    driver, executor = (spec[role]["template"]["spec"] for role in ("driver", "executor"))
    assert [volume["configMap"]["name"] for volume in executor["volumes"]] == ["hadoop", "realms"]
    assert driver["volumes"][-1]["secret"] == {"secretName": "etl", "items": [{"key": "k", "path": "keytab"}]}
    folder = driver["containers"][0]["volumeMounts"][-1]["mountPath"]
    assert spec["sparkConf"] == {
        "spark.kerberos.principal": "etl@EXAMPLE.COM",
        "spark.kerberos.keytab": f"local://{folder}/keytab",
    }


@pytest.mark.parametrize("name", ["kerberos.krb5.path", "driver.podTemplateFile", "file.upload.path"])
def test_an_author_cannot_point_the_spark_operator_at_its_own_files(name):
    key = f"spark.conf.spark.kubernetes.{name}"
    with pytest.raises(ConfigError, match=f"application.{key}: only the operator sets this"):
        admitted(pipeline({"a": ONE | PRINT}, application={key: "/etc/hostname"}))


def test_only_what_a_pod_does_counts_as_new_work():
    def sized(**container):
        return {"driver": {"template": {"spec": {"containers": [{"name": "spark-kubernetes-driver", **container}]}}}}

    shapes = [
        {},
        {"launcher": "job", "application": {"driver.memory": "2g"}},
        {"spark": {"driver": {"cores": 2, "template": {"metadata": {"labels": {"team": "a"}}}}, "labels": {"q": "x"}}},
        {"spark": sized(resources={"limits": {"memory": "1Gi"}})},
    ]
    work = [{"spark": {"image": "other:1"}}, {"spark": sized(env=[{"name": "DAY", "value": "1"}])}]
    hashes = [admitted(pipeline({"a": ONE | PRINT}, **spec)).work_hash for spec in shapes + work]
    assert (len(set(hashes[:4])), len(set(hashes))) == (1, 3)


def test_a_request_may_set_no_parameter_that_decides_pods_code_or_connections():
    source = {"type": "jdbc", "url": "jdbc:postgresql://${host}/db", "query": "SELECT '${region}' AS n"}
    names = {"host": "db.example.com", "region": "north", "tag": "1", "heap": "2g", "api_key": "abcdefgh"}
    spec = {"parameters": names, "spark": {"image": "ours:${tag}"}, "application": {"driver.memory": "${heap}"}}
    found = admitted(pipeline({"a": {"input": source} | PRINT}, **spec)).parameters
    config = """steps.a { print.data.enabled = on
        input { type = jdbc, url = "jdbc:postgresql://"${host}"/db", query = "SELECT '"${region}"' AS n" } }"""
    carried = {"config": config, "parameters": {name: names[name] for name in ("host", "region")}}
    assert [name for name, is_open in found.items() if is_open] == ["region"]
    assert admitted(manifest("EnvelopePipeline", "test", carried)).parameters == {"host": False, "region": True}


def test_the_charts_defaults_yield_to_the_pipeline_and_threads_follow_the_request():
    defaults = {
        "imagePullSecrets": ["mirror"],
        "labels": {"kueue.x-k8s.io/queue-name": "batch", "tier": "low"},
        "template": {"spec": {"nodeSelector": {"pool": "data", "disk": "ssd"}}},
        "driver": {"cores": 3, "memory": "3g"},
        "accountAnnotations": {"eks.amazonaws.com/role-arn": "etl"},
    }
    own = {
        "labels": {"tier": "high"},
        "driver": {"memory": "2g", "template": {"spec": {"nodeSelector": {"pool": "x"}}}},
    }
    file = save(pipeline({"a": ONE | PRINT}, launcher="job", spark=own))
    done = envelope("render", file, "--run-defaults", json.dumps(defaults), program="envelope-operator")
    made = {each["kind"]: each for each in yaml.safe_load_all(done.stdout)}
    pod = made["Job"]["spec"]["template"]["spec"]
    assert made["Job"]["metadata"]["labels"].items() >= {"kueue.x-k8s.io/queue-name": "batch", "tier": "high"}.items()
    assert (pod["nodeSelector"], pod["imagePullSecrets"]) == ({"pool": "x", "disk": "ssd"}, [{"name": "mirror"}])
    assert pod["containers"][0]["resources"]["requests"] == {"cpu": "3", "memory": "3072Mi"}
    assert [each["value"] for each in pod["containers"][0]["env"]] == ["3", "3072"]
    assert made["ServiceAccount"]["metadata"]["annotations"]["eks.amazonaws.com/role-arn"] == "etl"
    with pytest.raises(ConfigError, match=r"runs\.driver\.core: unknown key"):
        RunDefaults.from_json('{"driver": {"core": 1}}')


def test_the_chart_turns_lineage_on_for_a_pipeline_that_may_choose_its_own_namespace():
    defaults = {"openLineage": {"url": "http://lineage.example.com", "secretName": "lineage"}}
    for own, namespace in [([], "default"), ([{"name": "OPENLINEAGE_NAMESPACE", "value": "mine"}], "mine")]:
        file = save(pipeline({"a": ONE | PRINT}, launcher="job", spark={"env": own}))
        done = envelope("render", file, "--run-defaults", json.dumps(defaults), program="envelope-operator")
        [job] = (each for each in yaml.safe_load_all(done.stdout) if each["kind"] == "Job")
        given = job["spec"]["template"]["spec"]["containers"][0]["env"]
        assert sorted((each["name"], each.get("value")) for each in given if "LINEAGE" in each["name"]) == [
            ("ENVELOPE_OPENLINEAGE", "on"),
            ("OPENLINEAGE_API_KEY", None),
            ("OPENLINEAGE_NAMESPACE", namespace),
            ("OPENLINEAGE_URL", "http://lineage.example.com"),
        ]


def test_a_driver_uses_what_its_pod_has_requested(monkeypatch):
    container = {"name": "spark-kubernetes-driver", "resources": {"requests": {"cpu": "500m", "memory": "1.5Gi"}}}
    spark = {"driver": {"template": {"spec": {"containers": [container]}}}}
    *_, job = rendered(pipeline({"a": ONE | PRINT}, launcher="job", spark=spark))
    for variable in job["spec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    assert (machine.requested_cores(), machine.memory_bytes()) == (1, 1536 << 20)
    assert launching._local_defaults()["spark.master"] == "local[1]"


def test_a_plain_path_in_spark_jars_is_one_of_the_drivers_pod():
    application = {"spark.conf.spark.jars": "/drivers/a.jar, /drivers/b.jar,s3a://lake/c.jar"}
    *_, made = rendered(pipeline({"a": ONE | PRINT}, application=application))
    assert made["spec"]["sparkConf"]["spark.jars"] == "local:///drivers/a.jar,local:///drivers/b.jar,s3a://lake/c.jar"
