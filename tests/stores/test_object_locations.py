"""What `Location` promises, in S3, Azure Storage and Google Cloud Storage, each against a server on loopback."""

import os
import time
from pathlib import Path

import pytest

from envelope_engine.fs import leases
from envelope_engine.fs.objects import bucket, reading, s3
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.fs.storage import Storage
from support.clouds import located, use
from support.processes import eventually
from support.s3_proxy import S3Proxy

NAMES = ["a b+c%20é#?.txt", "day=1/x.txt", "day=1/y/z.txt", "empty"]


@pytest.fixture
def proxy(cloud, monkeypatch):
    with S3Proxy(cloud.endpoint) as between:
        use(monkeypatch, cloud.server.environment(between.endpoint))
        yield between


def test_files_and_folders(cloud):
    for name in ["day=1/", "vacant/", *NAMES]:  # The first two are as Hadoop marks a folder.
        cloud.put(f"in/{name}", b"" if name.endswith(("/", "empty")) else name.encode())
    cloud.put("input", b"beside")
    folder = located(cloud / "in")
    assert folder.entries() == {NAMES[0]: False, "day=1": True, "empty": False, "vacant": True}
    assert {path.within(folder): size for path, size in folder.sizes_under().items()} == {
        name: len(name.encode()) * (name != "empty") for name in NAMES
    }
    kinds = [(path.exists(), path.is_dir(), path.is_file()) for path in map(folder.__truediv__, folder.entries())]
    assert kinds == [(True, False, True), (True, True, False)] * 2
    assert [(folder / name).exists() for name in ("day", "day=1/y")] == [False, True]
    below = [folder / name for name in ("day=1", "day=1/y", "vacant")]
    assert [folder.lister()(each) for each in [folder, *below]] == [each.entries() for each in [folder, *below]]
    assert folder.glob(f"{folder}/day=*/*") == [f"{folder}/day=1/x.txt", f"{folder}/day=1/y"]
    assert folder.statuses([NAMES[0], "empty"])[NAMES[0]].tag == (folder / NAMES[0]).status().tag
    for name in (NAMES[0], "empty"):
        with (folder / name).open_bytes() as file:
            assert file.read() == (folder / name).read_bytes() == cloud.get(f"in/{name}")
    for asking in ("read_bytes", "open_bytes", "status", "entries"):
        with pytest.raises(FileNotFoundError):
            getattr(folder / "missing", asking)()


def test_moving_and_removing(cloud):
    folder = located(cloud / "in")
    cloud.put("in/day=1/", b"")
    cloud.put("input", b"beside")
    for name in NAMES:
        (folder / name).write_whole(name.encode())
    tag = (folder / "empty").status().tag
    (folder / NAMES[0]).move_to(folder / "empty")
    assert (cloud.get("in/empty"), (folder / "empty").status().tag != tag) == (NAMES[0].encode(), True)
    with pytest.raises(FileNotFoundError):
        (folder / NAMES[0]).move_to(folder / "empty")
    for name in ("missing", "day=1/x.txt"):
        (folder / name).remove()
    for name in ("empty", "day=1"):
        (folder / name).remove_if_empty()
    assert cloud.files() == ["in/day=1/y/z.txt", "in/empty", "input"]
    folder.remove_tree()
    assert (cloud.files(), folder.exists()) == (["input"], False)


@pytest.mark.soak
def test_a_large_file_and_a_long_listing(cloud):
    Path("large").write_bytes(content := os.urandom(s3.ONE_REQUEST_BYTES + 12345))
    located(cloud / "staged").upload(Path("large"))
    located(cloud / "staged").move_to(located(cloud / "large"))
    with located(cloud / "large").open_bytes() as file:
        assert b"".join(iter(lambda: file.read(3 << 20), b"")) == content
    in_parallel(lambda number: cloud.put(f"many/{number}", b"x"), range(1100))
    assert len(located(cloud / "many").entries()) == len(located(cloud / "many").sizes_under()) == 1100
    located(cloud / "many").remove_tree()
    assert cloud.files() == ["large"]


def test_a_file_is_never_read_from_two_versions(cloud):
    cloud.put("file", b"a" * 2 * reading.SMALL_OBJECT_BYTES)
    with located(cloud / "file").open_bytes() as file:
        cloud.put("file", b"b" * 2 * reading.SMALL_OBJECT_BYTES)
        with pytest.raises(OSError, match="changed while it was read"):
            file.read()


def test_a_download_that_breaks_off_is_repeated(cloud, proxy):
    cloud.put("file", b"a" * 1000)
    (path := located(cloud / "file")).exists()
    whole = proxy.answer

    def cut_short(*request):
        proxy.answer, (status, headers, content) = whole, whole(*request)
        return status, [*headers, ("Connection", "close")], content[:10]

    proxy.answer = cut_short
    assert (path.read_bytes(), proxy.answer) == (b"a" * 1000, whole)


def test_a_batch_fetches_a_small_file_once_unless_it_changes_it(cloud, proxy):
    storage = Storage()
    (path := located(cloud / "file", storage)).write_whole(b"old")
    proxy.requests.clear()
    with storage.objects.reader.remembering():
        assert ([path.open_bytes().read() for _ in range(3)], len(proxy.requests)) == ([b"old"] * 3, 1)
        path.write_whole(b"new")
        assert path.open_bytes().read() == b"new"
    cloud.put("file", b"later")
    assert path.open_bytes().read() == b"later"


def test_a_lock_has_one_holder_and_a_stalled_one_finds_out(cloud, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.1)
    path, inside, most = located(cloud / "lock"), [], []

    def work():
        with path.locked():
            inside.append(1)
            time.sleep(0.05)
            most.append(len(inside))
            inside.pop()

    in_parallel(lambda _: work(), range(8))
    assert (most, cloud.files()) == ([1] * 8, [])
    with path.locked() as confirm:
        with pytest.raises(BlockingIOError), path.locked(wait=False):
            pass
        cloud.put("lock", b"another holder")
        with pytest.raises(OSError, match="another run took it"):
            confirm()
    assert cloud.get("lock") == b"another holder"
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0.5)
    with path.locked(wait=False) as confirm:
        confirm()
    assert cloud.files() == []


def test_a_lock_outlives_a_renewal_whose_answer_is_lost(cloud, proxy, monkeypatch):
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    writes = []

    def lose_the_second(method, _, forward):
        writes.extend([method] * (method in ("PUT", "POST")))
        return (forward() or (503, "SlowDown")) if method in ("PUT", "POST") and len(writes) == 2 else None

    proxy.meddle = lose_the_second
    with located(cloud / "lock").locked() as confirm:
        eventually(lambda: len(writes) > 5, 20)
        confirm()
    assert cloud.files() == []


def test_a_server_that_never_answers_is_waited_for_once(cloud, proxy, monkeypatch):
    monkeypatch.setattr(bucket, "FIRST_ANSWER_SECONDS", 1)
    proxy.meddle = lambda *_: time.sleep(3)
    path = located(cloud / "file")
    for _ in range(3):
        with pytest.raises(OSError, match=r"at http://127\.0\.0\.1.* cannot be reached: no answer within 1 seconds"):
            path.exists()
    # On a slow machine, making the client alone outlasts the wait.
    assert eventually(lambda: sum("prefix=" in path for _, path, _ in proxy.requests)) == 1
