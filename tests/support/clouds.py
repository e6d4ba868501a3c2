"""The three object stores, for the tests that all of them must pass."""

import tempfile
from pathlib import Path

import pytest
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import StaticTable

from envelope_engine.fs.storage import Storage
from envelope_engine.spec.options.values import any_path
from support import azurite, fake_gcs, seaweed
from support.stores import Store, delta_rows

SERVERS = {"s3": seaweed.Seaweed, "gcs": fake_gcs.FakeGcs, "azure": azurite.Azurite}


def environment(endpoint):
    """Every client has dummy credentials and this endpoint, so none looks for a cloud or its metadata service."""
    return seaweed.environment(endpoint) | fake_gcs.environment(endpoint) | azurite.environment(endpoint)


def only(*stores):
    """Of the fixture `cloud`."""
    slow = [pytest.mark.soak, pytest.mark.timeout(900)]
    return pytest.mark.parametrize(
        "cloud", [pytest.param(name, marks=slow if name == "gcs" else []) for name in stores], indirect=True
    )


def located(path, storage=None):
    return (storage or Storage()).locate(any_path(path))


def use(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


class TableInCloud(Store):
    """A Delta or an Iceberg table, which is read from a copy on this machine."""

    def __init__(self, request, name):
        super().__init__(request, name)
        self.cloud = request.getfixturevalue("cloud")
        self.path = self.cloud / "table"

    def records(self):
        with tempfile.TemporaryDirectory() as copy:
            table = self.cloud.download("table", copy)
            if self.kind != "iceberg":
                return [{name: v for name, v in row.items() if name != "part"} for row in delta_rows(table)]

            class InTheCopy(PyArrowFileIO):
                def new_input(_, location):
                    return super().new_input(table + location.rpartition("/table")[2])

            latest = max(Path(table).glob("metadata/v*.json"), key=lambda file: int(file.name[1:].split(".")[0]))
            found = StaticTable.from_metadata(str(latest))
            found.io = InTheCopy()
            return found.scan().to_arrow().to_pylist()
