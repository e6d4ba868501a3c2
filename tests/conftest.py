import itertools
import os
import socket
import zlib

import pytest
from hypothesis import HealthCheck, settings

from support import clouds, seaweed, tools
from support.kafka import Kafka
from support.mailpit import Mailpit
from support.mysql import MySql
from support.postgres import Postgres
from support.stores import SPARK_WRITE_PATHS
from support.webhook_receiver import WebhookReceiver

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all tests of a group, so that the cluster, and each file's own servers, start once."""
    for item in items:
        shares_servers = item.path.parent.name in ("cluster", "hadoop")
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name if shares_servers else item.path.stem))
        if _is_another_tests_store(item):
            item.add_marker(pytest.mark.soak)
    for _, cases in itertools.groupby(items, lambda item: item.function):
        for item in _spark_cases_left_to_soak(list(cases)):
            item.add_marker(pytest.mark.soak)


def pytest_make_parametrize_id(val, argname):
    """Workers must name a case alike, and packed bytes may hold the time at which they were made."""
    return argname if isinstance(val, bytes) else None


def _spark_cases_left_to_soak(cases):
    """Of a test marked `spark_cases(n)`, `make test` takes every native case and n on Spark, evenly spread."""
    on_spark = [each for each in cases if each.get_closest_marker("spark") and not each.get_closest_marker("soak")]
    if not (on_spark and (limit := cases[0].get_closest_marker("spark_cases"))):
        return []
    kept = {(2 * number + 1) * len(on_spark) // (2 * limit.args[0]) for number in range(limit.args[0])}
    return [each for position, each in enumerate(on_spark) if position not in kept]


def _is_another_tests_store(item):
    """A test of every `store` takes the native ones and one on Spark, by its name. `make soak` takes the other two."""
    store = getattr(item, "callspec", None) and item.callspec.params.get("store")
    chosen = SPARK_WRITE_PATHS[zlib.crc32(item.originalname.encode()) % len(SPARK_WRITE_PATHS)]
    return store in SPARK_WRITE_PATHS and store != chosen


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch, refusing_port):
    """Each test has its own working directory, and none can reach the developer's mail server, cloud or cluster."""
    monkeypatch.chdir(tmp_path)
    own = ("ENVELOPE_", "AWS_", "AZURE_", "GOOGLE_", "PG", "OPENLINEAGE")
    for name in [name for name in os.environ if name.startswith(own)]:
        monkeypatch.delenv(name)
    for name, value in clouds.environment(f"http://127.0.0.1:{refusing_port}").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ENVELOPE_CLASS_ARCHIVE", "off")
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if request.node.get_closest_marker("spark"):
        request.getfixturevalue("java")


@pytest.fixture(scope="session")
def refusing_port():
    """Held by the tests, and never listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """An empty database, with its password in DB_PASSWORD."""
    monkeypatch.setenv("DB_PASSWORD", postgres_server.password)
    with postgres_server.database() as database:
        yield database


@pytest.fixture(scope="session")
def mysql_server(tmp_path_factory):
    with MySql(tmp_path_factory.mktemp("mysql")) as server:
        yield server


@pytest.fixture
def mysql(mysql_server, monkeypatch):
    """An empty database, with its password in DB_PASSWORD."""
    monkeypatch.setenv("DB_PASSWORD", mysql_server.password)
    with mysql_server.database() as database:
        yield database


@pytest.fixture(scope="session")
def kafka(java, tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with seaweed.Seaweed(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, isolated, monkeypatch):
    """An empty prefix in a bucket."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    return s3_server.new_prefix()


@pytest.fixture(scope="session")
def azure_server(tmp_path_factory):
    with clouds.SERVERS["azure"](tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture(scope="session")
def gcs_server(tmp_path_factory):
    with clouds.SERVERS["gcs"](tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(params=["s3", "azure", pytest.param("gcs", marks=[pytest.mark.soak, pytest.mark.timeout(900)])])
def cloud(request, isolated, monkeypatch):
    """An empty prefix in each object store. The first use of Google's compiles its emulator."""
    server = request.getfixturevalue(f"{request.param}_server")
    clouds.use(monkeypatch, server.environment())
    return server.new_prefix()


@pytest.fixture(scope="session")
def java():
    tools.ensure_java()
    tools.fetch_jars()
    tools.hasten_java()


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
    webhook_server.reset()
    return webhook_server
