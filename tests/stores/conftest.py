import pytest

from envelope_engine.engine.publishing.publisher import Publisher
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


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs a function between the next run's staging and its first publish."""

    def arrange(function):
        original = Publisher.publish

        def publish(*arguments):
            monkeypatch.setattr(Publisher, "publish", original)
            function()
            original(*arguments)

        monkeypatch.setattr(Publisher, "publish", publish)

    return arrange
