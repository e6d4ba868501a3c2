"""Connector jars that PySpark lacks. They come from Maven Central or a mirror, as each `jars.toml` pins them."""

import hashlib
import os
import re
import tomllib
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pyspark

from envelope_engine.core.errors import RunError
from envelope_engine.fs.local import LocalLocation
from envelope_engine.runtime import machine

# Under spark-submit, pyspark is imported from a zip file.
SPARK_JARS = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent, "jars")
MIRROR = "ENVELOPE_MAVEN_MIRROR"


@dataclass(frozen=True)
class Jar:
    group: str
    artifact: str
    version: str
    # None for a jar that the user names.
    sha256: str | None
    classifier: str = ""

    @property
    def file_name(self) -> str:
        return f"{self.artifact}-{'-'.join(filter(None, [self.version, self.classifier]))}.jar"


@cache
def pinned() -> dict[str, list[Jar]]:
    """By connector. Each part of the engine that needs jars has a `jars.toml` in its folder."""
    engine = Path(__file__).parents[2]
    files = sorted([*engine.glob("*/jars.toml"), *engine.glob("*/*/jars.toml")])
    return {
        name: [_pin(coordinates, sha256) for coordinates, sha256 in pins.items()]
        for file in files
        for name, pins in tomllib.loads(file.read_text()).items()
    }


def _pin(coordinates: str, sha256: str) -> Jar:
    group, artifact, version, *classifier = coordinates.split(":")
    return Jar(group, artifact, version, sha256, *classifier)


def cache_folder() -> Path:
    return machine.cache_folder() / "jars"


def provide(connectors: Iterable[str]) -> list[Path]:
    """The jars that Spark must be given for these connectors: none in the engine's image."""
    return fetch(_outside_spark(connectors), cache_folder())


def named_by_user(name: str) -> Path:
    """A path, or Maven's coordinates."""
    if found := re.fullmatch(r"(\w[\w.-]*):(\w[\w.-]*):(\w[\w.+-]*)", name):
        [path] = fetch([Jar(found[1], found[2], found[3], None)], cache_folder() / "named" / found[1])
    else:
        path = Path(name).expanduser().absolute()
    if not zipfile.is_zipfile(path):
        raise RunError(f"there is no jar at {path}")
    return path


def cached() -> list[Path]:
    return [path for jar in _outside_spark(pinned()) if (path := cache_folder() / jar.file_name).exists()]


def install_all() -> None:
    """For the engine's image, so that a run in a cluster downloads nothing."""
    fetch(_outside_spark(pinned()), SPARK_JARS)


def _outside_spark(connectors: Iterable[str]) -> list[Jar]:
    return [jar for name in connectors for jar in pinned().get(name, ()) if not (SPARK_JARS / jar.file_name).exists()]


def fetch(wanted: Sequence[Jar], folder: Path) -> list[Path]:
    """The jars' paths in `folder`, where the first use downloads them."""
    for jar in wanted:
        if not (path := folder / jar.file_name).exists():
            content = _download(jar, folder)
            if jar.sha256 and hashlib.sha256(content).hexdigest() != jar.sha256:
                raise RunError(f"the download of {jar.file_name} does not have the expected checksum")
            LocalLocation(path).write_whole(content)
    return [folder / jar.file_name for jar in wanted]


def _download(jar: Jar, folder: Path) -> bytes:
    import requests  # Slow to import, and seldom needed.

    mirror = os.environ.get(MIRROR)
    parts = [(mirror or _maven_central()).rstrip("/"), *jar.group.split("."), jar.artifact, jar.version, jar.file_name]
    try:
        answer = requests.get("/".join(parts), timeout=60)
        answer.raise_for_status()
    except requests.RequestException as error:
        source = f"the mirror in {MIRROR}: {error}" if mirror else f"Maven Central: {error}; set {MIRROR} to a mirror"
        raise RunError(f"{jar.file_name} could not be downloaded from {source}; or put it in {folder}") from None
    return answer.content


def _maven_central() -> str:
    """The address that Spark's own copy of Ivy has, and so the one that `spark-submit --packages` uses."""
    with zipfile.ZipFile(next(SPARK_JARS.glob("ivy-*.jar"))) as ivy:
        resolver = ivy.read("org/apache/ivy/plugins/resolver/IBiblioResolver.class")
    return str(re.findall(rb"https://[\w.-]+/maven2/", resolver)[0].decode())
