import pytest

from support.stores import WRITE_PATHS, Store


@pytest.fixture(params=WRITE_PATHS)
def store(request):
    return Store(request, request.param)


@pytest.fixture(params=["delta native", "sqlite native", "mysql native"])
def native(request):
    return Store(request, request.param)


@pytest.fixture
def delta(request):
    return Store(request, "delta native")
