import json

import pytest

from support.control_plane import ControlPlane
from support.installation import Installation, Namespace
from support.spark_operator_stand_in import SparkOperatorStandIn

NAMESPACES = [f"team-{number}" for number in range(90)]


@pytest.fixture(scope="package")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="package")
def installation(plane, mailpit_server, webhook_server):
    installed = Installation(plane, mailpit_server.url, webhook_server.url, NAMESPACES)
    plane.install_application_crd()
    plane.start_controllers()
    installed.start_operator()
    yield installed
    installed.kill_operator()
    log = installed.log.read_text()
    records = [json.loads(line) for line in log.splitlines()]
    ours = [record for record in records if record["logger"].startswith("envelope")]
    assert [record for record in ours if record["level"] == "ERROR"] == []


@pytest.fixture(scope="package")
def kubeflow(plane, installation, java):
    with SparkOperatorStandIn(plane) as stand_in:
        yield stand_in


@pytest.fixture(scope="package")
def unused_namespaces():
    return iter(NAMESPACES)


@pytest.fixture
def team(plane, installation, kubeflow, unused_namespaces):
    namespace = Namespace(plane, next(unused_namespaces))
    yield namespace
    namespace.kubectl("delete", "envelope", "--all")
    if installation.process.poll() is not None:
        installation.start_operator()


@pytest.fixture
def instantly(team, kubeflow):
    """The namespace's SparkApplications succeed at once, with no driver."""
    kubeflow.instant[team.name] = {}
