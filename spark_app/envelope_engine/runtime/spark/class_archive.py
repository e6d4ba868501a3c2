"""An archive of the classes that Spark's JVM loads, which later JVMs map instead of reading them from jars.

Each process lists its classes. Building takes as long as a dozen runs save, so it is done only once that many have
lacked their classes, by the last of them as it ends. A container that runs once never pays for it. The JVM checks an
archive against its class path, and starts without one that does not fit.
"""

import fcntl
import hashlib
import logging
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

log = logging.getLogger("envelope")
SWITCH = "ENVELOPE_CLASS_ARCHIVE"
ARCHIVE, ARCHIVED = "classes.jsa", "classes.list"
# The classes of the runs that lacked many, and one byte for each such run.
WANTED, MISSES = "wanted.list", "misses"
NEW_CLASSES_OF_A_MISS, MISSES_WORTH_A_BUILD = 2000, 12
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

    def update(self, class_path: str, may_build: bool) -> None:
        """Once the JVM has ended. A failure only means that later runs start more slowly."""
        with suppress(OSError, subprocess.CalledProcessError):
            for left in self.folder.glob("*.loaded"):  # By killed runs.
                if left != self.loaded and time.time() - left.stat().st_mtime > DAY_SECONDS:
                    left.unlink()
            archived, loaded = _classes(self.folder / ARCHIVED), _classes(self.loaded)
            self.loaded.unlink()
            if len(loaded.keys() - archived) < NEW_CLASSES_OF_A_MISS:
                return
            wanted = archived | _classes(self.folder / WANTED) | loaded
            (self.folder / WANTED).write_text("".join(f"{name}\n" for name in wanted))
            with (self.folder / MISSES).open("ab") as misses:
                misses.write(b".")
                is_due = misses.tell() >= MISSES_WORTH_A_BUILD or os.environ.get(SWITCH) == "on"
            if may_build and is_due:
                self._build(class_path)

    def _build(self, class_path: str) -> None:
        folder, partial = self.folder, self.folder / "partial"
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            log.info("The run has ended. Archiving Spark's classes, so that later runs start sooner; Ctrl-C skips it")
            # First, so that a JVM that cannot make an archive is not asked to after every run.
            (folder / MISSES).unlink()
            (folder / WANTED).replace(folder / ARCHIVED)
            files = [f"-XX:SharedClassListFile={folder / ARCHIVED}", f"-XX:SharedArchiveFile={partial}"]
            subprocess.run([self.java, "-Xshare:dump", *files, "-cp", class_path], capture_output=True, check=True)
            with partial.open("rb") as made:
                os.fsync(made.fileno())
            partial.replace(folder / ARCHIVE)
        for old in sorted(folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-ARCHIVES_KEPT]:
            shutil.rmtree(old, ignore_errors=True)


def _classes(path: Path) -> dict[str, None]:
    """In order. Java 21 numbers them, differently in each run, and also lists those of other class loaders."""
    lines = path.read_text(errors="replace").split("\n")[:-1] if path.exists() else []
    return dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)
