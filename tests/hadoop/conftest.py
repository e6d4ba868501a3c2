import pytest

from support.kdc import Kdc


@pytest.fixture(scope="session")
def kdc(java, tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as server:
        yield server
