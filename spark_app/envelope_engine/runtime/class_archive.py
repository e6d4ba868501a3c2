"""An archive of the classes that Spark's JVM loads, which later JVMs map instead of reading them from jars.

Each run lists its classes. One that loaded many unarchived ones rebuilds the archive after it has ended, at low
priority. The JVM checks an archive against its class path, and starts without one that does not fit.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

SWITCH = "ENVELOPE_CLASS_ARCHIVE"
ARCHIVE, ARCHIVED = "classes.jsa", "classes.list"
NEW_CLASSES_WORTH_A_BUILD = 2000
ARCHIVES_KEPT = 2
DAY_SECONDS = 86_400


class ClassArchive:
    def __init__(self, cache: Path, java: str, jars: Sequence[Path]) -> None:
        self.java = java
        stamps = [(str(path), path.exists() and path.stat().st_mtime_ns) for path in (Path(java).resolve(), *jars)]
        self.folder = cache / hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
        self.loaded = self.folder / f"{uuid4().hex}.loaded"

    def options(self) -> list[str]:
        if os.environ.get(SWITCH) == "off":
            return []
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.loaded.touch()
        except OSError:
            return []
        archive = self.folder / ARCHIVE
        return [f"-XX:DumpLoadedClassList={self.loaded}", *[f"-XX:SharedArchiveFile={archive}"] * archive.exists()]

    def update(self, class_path: str) -> None:
        """Once the JVM has done its work."""
        with suppress(OSError):
            for left in self.folder.glob("*.loaded"):  # By killed runs.
                if left != self.loaded and time.time() - left.stat().st_mtime > DAY_SECONDS:
                    left.unlink()
            if len(_classes(self.loaded).keys() - _classes(self.folder / ARCHIVED)) < NEW_CLASSES_WORTH_A_BUILD:
                self.loaded.unlink()
                return
            command = [sys.executable, "-I", __file__, str(self.loaded), self.java, class_path]
            nowhere = subprocess.DEVNULL
            subprocess.Popen(command, cwd="/", stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def _classes(path: Path) -> dict[str, None]:
    """In order. Java 21 numbers them, differently in each run, and also lists those of other class loaders."""
    lines = path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []
    return dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)


def build(loaded: Path, java: str, class_path: str) -> None:
    folder = loaded.parent
    classes = _classes(folder / ARCHIVED) | _classes(loaded)
    loaded.unlink()
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Written first, so that a JVM that cannot make an archive is not asked to after every run.
        (folder / ARCHIVED).write_text("".join(f"{name}\n" for name in classes))
        files = [f"-XX:SharedClassListFile={folder / ARCHIVED}", f"-XX:SharedArchiveFile={folder / 'partial'}"]
        subprocess.run([java, "-Xshare:dump", *files, "-cp", class_path], check=True)
        with (folder / "partial").open("rb") as made:
            os.fsync(made.fileno())
        (folder / "partial").replace(folder / ARCHIVE)
    for old in sorted(folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-ARCHIVES_KEPT]:
        shutil.rmtree(old, ignore_errors=True)


if __name__ == "__main__":
    os.nice(19)
    build(Path(sys.argv[1]), *sys.argv[2:])
