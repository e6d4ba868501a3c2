import pytest

from support.s3_proxy import S3Proxy
from support.stores import WRITE_PATHS, Store


@pytest.fixture(params=[*WRITE_PATHS, "postgres native"])
def store(request):
    return Store(request, request.param)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return Store(request, f"{request.param} native")


@pytest.fixture
def proxy(s3, monkeypatch):
    with S3Proxy(s3.endpoint) as between:
        monkeypatch.setenv("AWS_ENDPOINT_URL", between.endpoint)
        yield between
