import pytest

from envelope_engine.transforms.planners import records
from support.stores import WRITE_PATHS, Store


@pytest.fixture(params=WRITE_PATHS)
def store(request):
    return Store(request, request.param)


@pytest.fixture
def delta(request, runtime):
    return Store(request, f"delta {runtime}")


@pytest.fixture
def set_clock(monkeypatch):
    return lambda millis: monkeypatch.setattr(records, "now_millis", lambda: millis)
