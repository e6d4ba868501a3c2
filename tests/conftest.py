import os

import pytest
from hypothesis import HealthCheck, settings

from support import tools

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own working directory, and none can reach the developer's mail server or cluster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ENVELOPE_SMTP_URL", raising=False)
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if request.node.get_closest_marker("spark"):
        request.getfixturevalue("java")


@pytest.fixture(scope="session")
def java():
    tools.ensure_java()


@pytest.fixture(params=["native", pytest.param("spark", marks=pytest.mark.spark)])
def runtime(request):
    return request.param


@pytest.fixture(scope="session")
def mailpit_server(tmp_path_factory):
    from support.mailpit import Mailpit

    with Mailpit(tmp_path_factory.mktemp("mailpit")) as server:
        yield server


@pytest.fixture
def mailpit(mailpit_server):
    mailpit_server.clear()
    return mailpit_server
