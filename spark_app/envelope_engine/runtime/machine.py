"""What this machine, or this container, has."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envelope_engine.spec.model.pods import POD_CORES, POD_MEBIBYTES

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_values(controller: str, version_2: str, version_1: str) -> Iterator[str]:
    """A limit's values in this process's cgroup and in all above it. A container sees its own group as the top."""
    with suppress(OSError):
        for _, controllers, group in (line.split(":", 2) for line in OWN_CGROUPS.read_text().splitlines()):
            if controllers and controller not in controllers.split(","):
                continue
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError):
                    yield (CGROUPS / controllers / folder / (version_1 if controllers else version_2)).read_text()


def memory_bytes() -> int:
    limits = _cgroup_values("memory", "memory.max", "memory.limit_in_bytes")
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    requested = int(os.environ.get(POD_MEBIBYTES) or 0) << 20
    return min([requested or physical, physical, *(int(limit) for limit in limits if limit.strip().isdigit())])


def requested_cores() -> int | None:
    return int(os.environ.get(POD_CORES) or 0) or None


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envelope")


def java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None)


def under_spark_submit() -> bool:
    """Under spark-submit the JVM already runs, with the settings that the SparkApplication gave it."""
    return "PYSPARK_GATEWAY_PORT" in os.environ
