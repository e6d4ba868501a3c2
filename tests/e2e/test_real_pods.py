"""The chart and both images on a real node, under the restricted Pod Security profile. Run by `make e2e`."""

import base64
import os
import re
import shutil
from contextlib import nullcontext

import pytest
import yaml

from envelope_engine.runtime.jvm import jars
from envelope_operator.render.pods import CONTAINER_SECURITY
from support import seaweed, tools, tutorial
from support.hdfs import Hdfs
from support.installation import SYSTEM, Namespace, day, on_a_volume, request
from support.invalid import ONE, PRINT
from support.kdc import REALM, Kdc
from support.kudu import Kudu
from support.mailpit import Mailpit
from support.mysql import MySql
from support.node import ENGINE_IMAGE, HOST, ClusterSubmitter, Node
from support.pipelines import ROOT, pipeline, rows, sql, target, write
from support.postgres import Postgres
from support.processes import eventually
from support.stores import HISTORY, delta_rows

pytestmark = [pytest.mark.e2e, pytest.mark.timeout(600)]
NAMESPACES = [f"team-{number}" for number in range(15)]
# The node has two cores for everything.
FRACTIONS = {f"spark.conf.spark.kubernetes.{role}.request.cores": "200m" for role in ("driver", "executor")}


@pytest.fixture(scope="module")
def mail(tmp_path_factory):
    with Mailpit(tmp_path_factory.mktemp("mail"), host=HOST) as server:
        yield server


@pytest.fixture(scope="module")
def node(tmp_path_factory, mail):
    node = Node(tmp_path_factory.mktemp("node"))
    node.install(mail.url.replace("smtp:", "smtp+insecure:"), [*NAMESPACES, "default"])
    # Set it if Kubeflow's own controller is running.
    with nullcontext() if os.environ.get("REAL_SPARK_OPERATOR") else ClusterSubmitter(node):
        yield node


@pytest.fixture(scope="module")
def unused_namespaces():
    return iter(NAMESPACES)


@pytest.fixture
def team(node, mail, unused_namespaces):
    mail.clear()
    namespace = Namespace(node, next(unused_namespaces), patience=120)
    yield namespace
    namespace.kubectl("delete", "envelope", "--all")


def test_helm_test_passes(node):
    assert "Succeeded" in node.call("helm", "test", "envelope-operator", "-n", SYSTEM)


@pytest.mark.parametrize("way", ["job", "lone driver", "executor"])
def test_the_example_runs_from_apply_to_mail(node, team, mail, tmp_path, way):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    node.provide_volume(team.name, tmp_path)
    orders, alerts = yaml.safe_load_all((ROOT / "examples/orders/pipeline.yaml").read_text())
    orders["spec"]["spark"] = on_a_volume("/data")
    orders["spec"] |= {
        "job": {"launcher": "job"},
        "executor": {"application": {"executor.instances": 1} | FRACTIONS},
    }.get(way, {})
    team.apply(orders, alerts)
    if way == "executor":
        eventually(lambda: team.kubectl("get", "pods", "-l", "spark-role=executor", "-o", "name"), 120)
    status = team.wait("Succeeded", "envp/orders")
    assert (status["run"]["runtime"], status["checksPassed"]) == ("spark" if way == "executor" else "native", "2/3")
    assert rows("out/revenue")[0] == ("north", 21, 2471.0)
    assert "1 of 3 checks failed" in eventually(mail.messages)[0]["Subject"]
    team.kubectl("delete", "envp", "orders")
    eventually(lambda: not team.names("pods"), 120)
    assert len(rows("out/revenue")) == 4


def test_an_executor_writes_to_postgres_and_s3_with_the_images_jars(team, tmp_path, monkeypatch):
    with Postgres(host=HOST) as server, server.database() as database, seaweed.Seaweed(tmp_path, HOST) as store:
        variables = seaweed.environment(store.endpoint) | {"DB_PASSWORD": server.password}
        team.kubectl(
            "create", "secret", "generic", "stores", *(f"--from-literal={k}={v}" for k, v in variables.items())
        )
        env = [{"name": name, "valueFrom": {"secretKeyRef": {"name": "stores", "key": name}}} for name in variables]
        versions = sql("SELECT id % 5 AS key, id AS time, string(id) AS value FROM range(20)") | {"planner": HISTORY}
        lake = store.new_prefix()
        steps = {
            "database": versions | {"output": database.options(tablename="t")},
            "copy": {"dependencies": ["database"], "input": database.options(tablename="t"), "planner.type": "append"}
            | {"output": {"type": "delta", "path": lake / "delta", "partition.by": ["flag"]}},
            "iceberg": versions | {"output": {"type": "iceberg", "path": lake / "iceberg"}},
        }
        team.apply(pipeline(steps, application={"executor.instances": 1} | FRACTIONS, spark={"env": env}))
        assert sorted(team.wait("Succeeded")["published"]) == sorted(steps)
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.endpoint)
        assert len(delta_rows(lake / "delta")) == database("SELECT count(*) FROM t")[0][0] == 20


def test_pods_reach_mysql_and_a_database_whose_driver_is_on_a_volume(node, team, tmp_path):
    (data := tmp_path / "data-volume").mkdir()
    shutil.copy(jars.named_by_user("com.h2database:h2:2.3.232"), data / "h2.jar")
    node.provide_volume(team.name, data)
    h2 = {"type": "jdbc", "url": "jdbc:h2:mem:", "driver": "/data/h2.jar", "query": "SELECT X FROM system_range(1, 3)"}
    with MySql(tmp_path, host=HOST) as server, server.database() as database:
        table = database.options(tablename="t", password=server.password)
        steps = {
            "a": {"input": h2, "planner": {"type": "upsert", "fields.key": ["X"]}, "output": table},
            "b": {"dependencies": ["a"], "input": table} | write(),
        }
        team.apply(pipeline(steps, application={"executor.instances": 1} | FRACTIONS, spark=on_a_volume("/data")))
        team.wait("Succeeded")
    assert sorted(rows(data / "out")) == [(1,), (2,), (3,)]


def test_pods_log_in_to_hdfs_and_kudu_with_a_keytab_that_shows_nowhere(node, team, tmp_path):
    with Kdc(tmp_path, HOST) as kdc, Hdfs(tmp_path, kdc, HOST) as hdfs, Kudu(tmp_path, kdc, HOST) as kudu:
        team.kubectl("create", "configmap", "hadoop", f"--from-file={hdfs.conf}")
        team.kubectl("create", "configmap", "krb5", f"--from-file={kdc.config}")
        team.kubectl("create", "secret", "generic", "etl", f"--from-file=etl.keytab={hdfs.keytab}")
        login = {
            "principal": f"etl@{REALM}",
            "keytabFrom": {"name": "etl", "key": "etl.keytab"},
            "krb5ConfigMap": "krb5",
        }
        spark, table = {"hadoopConfigMap": "hadoop", "kerberos": login}, kudu.table(["n"], {"n": "INT64"})
        ways = {"executor": {"executor.instances": 1} | FRACTIONS, "job": {}}
        for number, (way, application) in enumerate(ways.items()):
            one = sql(f"SELECT id + {number} AS n FROM range(1)")
            steps = {"files": one | write(planner="append"), "kudu": one | {"planner.type": "upsert", "output": table}}
            application |= {"paths.base": "hdfs:///user/etl"}
            launcher = "job" if way == "job" else "sparkapplication"
            team.apply(pipeline(steps, way, spark=spark, application=application, launcher=launcher))
            team.wait("Succeeded", f"envp/{way}")
        assert sorted(rows(hdfs.fetched("/user/etl/out"))) == kudu.rows(table, "n") == [(0,), (1,)]
        shown = team.kubectl("get", "envelope,sparkapplications,jobs,pods,configmaps,events", "-o", "yaml")
        shown += "".join(team.kubectl("logs", pod) for pod in team.kubectl("get", "pods", "-o", "name").split())
        assert base64.b64encode(hdfs.keytab.read_bytes()).decode()[-40:] not in shown
        assert team.names("secrets") == ["etl"]


def test_the_tutorial_runs_in_the_cluster(node, tmp_path):
    (disk := tmp_path / "disk").mkdir(mode=0o700)
    os.chown(disk, 185, 185)
    size = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": str(disk)}}
    volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "tutorial"}, "spec": size}
    node.kubectl("apply", "-f", "-", stdin=yaml.safe_dump(volume))
    path = f"{tools.installed('cluster') / 'bin'}{os.pathsep}{os.environ['PATH']}"
    titles = [*tutorial.ON_A_LAPTOP, tutorial.IN_A_CLUSTER[0]]
    said = tutorial.follow(titles, tmp_path, KUBECONFIG=str(node.kubeconfig), PATH=path)
    assert re.search(r"rides +Succeeded +3/3 +2/3 +native", said)
    assert "Failed checks" in (disk / "out/quality/rides-quality.html").read_text()


def test_what_keeps_a_driver_from_running_shows_in_the_status(team):
    def sized(memory):
        container = {
            "name": "spark-kubernetes-driver",
            "resources": {"limits": {"memory": memory}, "requests": {"cpu": "10m"}},
        }
        return {"driver": {"template": {"spec": {"containers": [container]}}}}

    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}
    volume = {
        "volumes": [{"name": "v", "configMap": {"name": "absent"}}],
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
    }
    privileged = {"driver": {"template": {"spec": {"hostNetwork": True}}}}
    cases = {
        "image": ({"image": "localhost/absent:1", "imagePullPolicy": "Never"}, "ImagePullFailed", "localhost/absent:1"),
        "cores": ({"driver": {"cores": 500}}, "Unschedulable", "Insufficient cpu"),
        "secret": ({"env": [secret]}, "MissingReference", 'secret "absent" not found'),
        "volume": (volume, "MissingReference", 'configmap "absent" not found'),
        "security": (privileged, "SubmissionFailed", "violates PodSecurity"),
        "memory": (sized("60Mi"), "OOMKilled", "more than its memory"),
    }
    team.apply(
        *(
            pipeline({"a": ONE | PRINT}, name, launcher="job", spark=sized("1Gi") | spark)
            for name, (spark, *_) in cases.items()
        )
    )
    for name, (_, reason, words) in cases.items():
        eventually(lambda name=name, reason=reason: team.status(f"envp/{name}")["run"]["reason"] == reason, 90)
        assert words in team.status(f"envp/{name}")["message"]

    team.apply(pipeline({"a": ONE | PRINT}, "image", launcher="job"))
    assert team.wait("Succeeded", "envp/image")["earlierRuns"][0]["phase"] == "Cancelled"


def test_a_spark_driver_that_cannot_start_or_is_too_slow(team):
    endless = {"a": sql("SELECT sum(id % 7) AS n FROM range(100000000000000)") | PRINT}
    team.apply(pipeline(endless, "slow", runTimeout="15s", application=FRACTIONS))
    team.apply(pipeline({"a": ONE | PRINT}, "refused", spark={"driver": {"template": {"spec": {"hostNetwork": True}}}}))
    assert "violates PodSecurity" in team.wait("Stalled", "envp/refused")["message"]
    assert team.wait("Stalled", "envp/slow")["run"]["reason"] == "RunTimeout"
    eventually(lambda: not team.names("pods"), 20)


def test_the_webhook_refuses_a_typo(team):
    with pytest.raises(AssertionError, match=r"steps.a.print.data.enabeld: unknown key"):
        team.apply(pipeline({"a": ONE | {"print.data.enabeld": True}}))


def test_a_backfill_runs_through_a_chain_and_a_run_is_cancelled(node, team, mail, tmp_path):
    node.provide_volume(team.name, tmp_path)
    small = {"name": "spark-kubernetes-driver", "resources": {"requests": {"cpu": "200m"}}}
    spark = on_a_volume("/data", driver={"template": {"spec": {"containers": [small]}}})
    for name, policy in {"a": {"schedule": "@daily"}, "b": {"after": ["a"]}}.items():
        steps = {"a": sql("SELECT '${logical_date}' AS day") | write(name, planner="append")}
        team.apply(pipeline(steps, name, launcher="job", spark=spark, **policy))
    team.apply(request("redo", "a", downstream=True, parallelism=2, **{"from": day(3), "to": day(1)}))
    assert team.wait("Succeeded", "envr/redo")["progress"] == "6/6"
    assert sorted(rows("a")) == sorted(rows("b")) == [(day(3),), (day(2),), (day(1),)]

    endless = {"a": sql("SELECT sum(id % 7) AS n FROM range(100000000000000)") | PRINT}
    watch = target(type="SYSTEM", checkList=[], mailingList=["team@example.com"])
    team.apply(watch, pipeline(endless, launcher="job", retries=2, spark=spark))
    eventually(
        lambda: "PipelineStarted" in [e["reason"] for e in team.events() if e["involvedObject"]["name"] == "test"]
    )
    team.kubectl("annotate", "envp", "test", "envelope.dev/cancel=all")
    eventually(lambda: team.status()["run"]["phase"] == "Cancelled", 90)
    eventually(lambda: team.status("dqt/watch")["pipelines"][0]["runsSeen"] == 1)
    assert (team.kubectl("get", "pods", "-l", "envelope.dev/pipeline=test", "-o", "name"), mail.messages()) == ("", [])


def test_a_driver_that_dies_beside_a_sidecar_fails_with_the_end_of_its_own_log(team):
    team.kubectl("create", "secret", "generic", "db", "--from-literal=token=hunter2-classified")
    script = "echo connecting to postgres://etl:$TOKEN@db; echo last words; exit 7"
    containers = [
        {"name": "spark-kubernetes-driver", "command": ["sh", "-c", script], "resources": {"requests": {"cpu": "10m"}}},
        {"name": "proxy", "image": ENGINE_IMAGE, "args": ["sleep", "600"], "securityContext": CONTAINER_SECURITY},
    ]
    env = [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db", "key": "token"}}}]
    spark = {"env": env, "driver": {"template": {"spec": {"containers": containers}}}}
    team.apply(pipeline({"a": ONE | PRINT}, launcher="job", spark=spark))
    failure = team.wait("Stalled")["failure"]
    assert (failure["logTail"], team.names("pods")) == ("connecting to postgres://etl:***@db\nlast words", [])


def test_the_other_replica_takes_over_when_the_leaders_pod_goes(node, team):
    leader = node.get(SYSTEM, "lease", "envelope-operator")["spec"]["holderIdentity"]
    node.kubectl("-n", SYSTEM, "delete", "pod", leader, "--wait=false")
    team.apply(pipeline({"a": ONE | PRINT}, launcher="job"))
    team.wait("Succeeded")
    assert node.get(SYSTEM, "lease", "envelope-operator")["spec"]["holderIdentity"] not in ("", leader)
