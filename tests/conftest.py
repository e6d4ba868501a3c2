import os

import pytest
from hypothesis import HealthCheck, settings

from support import tools
from support.mailpit import Mailpit
from support.webhook_receiver import WebhookReceiver

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own working directory, and none can reach the developer's mail server or cluster."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("ENVELOPE_")]:
        monkeypatch.delenv(name)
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
    with Mailpit(tmp_path_factory.mktemp("mailpit")) as server:
        yield server


@pytest.fixture
def mailpit(mailpit_server):
    mailpit_server.clear()
    return mailpit_server


@pytest.fixture(scope="session")
def webhook_server():
    with WebhookReceiver() as server:
        yield server


@pytest.fixture
def webhook(webhook_server):
    webhook_server.received.clear()
    webhook_server.status = 200
    return webhook_server
