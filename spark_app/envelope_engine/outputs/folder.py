"""Publishing files into a folder, so that a crash or a retry never loses or repeats rows.

Work happens in `.<name>.envelope`, beside the folder and so on its filesystem:

    <key>.staging/   files being written, by the process that holds <key>.lock
    <key>.append/    files of a committed append that have yet to be moved in
    previous/        the old folder, between the two renames of an overwrite that cannot be an exchange
    publish.lock     held while the folder changes

`<key>` stands for the run and the step. It is part of every published file's name, which is how a retry knows.
"""

import ctypes
import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envelope_engine.errors import RunError
from envelope_engine.outputs.locks import locked

AT_FDCWD, RENAME_EXCHANGE = -100, 2


class Folder:
    def __init__(self, path: str) -> None:
        self.path = Path(path).resolve()
        self.work = self.path.parent / f".{self.path.name}.envelope"

    def repair(self) -> None:
        if self.work.is_dir():
            with self.changing():
                for staging in self.work.glob("*.staging"):
                    with suppress(BlockingIOError), locked(staging.with_suffix(".lock"), wait=False):
                        shutil.rmtree(staging, ignore_errors=True)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keeps other runs out, and first completes what a killed one had committed."""
        with locked(self.work / "publish.lock"):
            self._complete()
            yield
            self._complete()

    def _complete(self) -> None:
        previous = self.work / "previous"
        if previous.exists():
            if self.path.exists():
                shutil.rmtree(previous)
            else:
                previous.rename(self.path)
        for committed in self.work.glob("*.append"):
            for file in _files(committed):
                destination = self.path / file.relative_to(committed)
                destination.parent.mkdir(parents=True, exist_ok=True)
                file.replace(destination)
            _flush(self.path)
            shutil.rmtree(committed)

    def check_usable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise RunError(f"{self.path} is a file, and an output's path is a folder of files; choose another path")
        if self.path.is_mount():
            raise RunError(f"{self.path} is a mount point, which cannot be replaced safely; write to a folder in it")


class Transaction:
    """One step's files for one folder."""

    def __init__(self, folder: Folder, run_id: str, step: str) -> None:
        folder.check_usable()
        self.folder = folder
        self.key = hashlib.sha256(f"{run_id}\0{step}".encode()).hexdigest()[:20]
        self.staging = folder.work / f"{self.key}.staging"
        self._held = ExitStack()
        try:
            self._held.enter_context(locked(self.staging.with_suffix(".lock"), wait=False))
        except BlockingIOError:
            raise RunError(f"another process is writing {folder.path} under the same run id") from None
        self._held.callback(shutil.rmtree, self.staging, ignore_errors=True)
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir()
        self._count = 0

    def add(self, written: Path) -> None:
        """Take the data files from a folder in `staging` that a runtime has written, keeping their order."""
        for file in _files(written):
            if not file.name.startswith(("_", ".")):
                extension = file.name.partition(".")[2].split(".")
                kept = ".".join(part for part in extension if not part.startswith("c0"))
                destination = (
                    self.staging / file.parent.relative_to(written) / f"part-{self.key}-{self._count:05}.{kept}"
                )
                destination.parent.mkdir(parents=True, exist_ok=True)
                _flush(file)
                file.rename(destination)
                self._count += 1
        shutil.rmtree(written)

    def publish(self, overwrite: bool) -> None:
        path = self.folder.path
        (self.staging / "_SUCCESS").touch()
        _flush(self.staging)
        with self.folder.changing():
            if any(path.rglob(f"part-{self.key}-*")):
                return
            if not path.exists():
                self.staging.rename(path)
            elif not overwrite:
                self.staging.rename(self.staging.with_suffix(".append"))
            else:
                shutil.copymode(path, self.staging)
                if not _exchange(self.staging, path):
                    path.rename(self.folder.work / "previous")
                    self.staging.rename(path)
            _flush(path.parent)

    def close(self) -> None:
        self._held.close()


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _flush(path: Path) -> None:
    """Without it, a power cut could keep the rename and lose the data."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on macOS and NFS."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return False
    raise OSError(code, os.strerror(code), str(other))
