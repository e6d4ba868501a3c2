"""Connector jars that PySpark does not ship. They come from Maven Central or a mirror, as `jars.toml` pins them."""

import hashlib
import os
import re
import subprocess
import tempfile
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyspark

from envelope_engine.errors import RunError
from envelope_engine.runtime import machine

# Under spark-submit, pyspark is imported from a zip file.
SPARK_JARS = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent, "jars")
MIRROR = "ENVELOPE_MAVEN_MIRROR"


@dataclass(frozen=True)
class Jar:
    group: str
    artifact: str
    version: str
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"


CONNECTORS = {
    name: [Jar(*coordinates.split(":"), sha256=sha256) for coordinates, sha256 in pins.items()]  # type: ignore[misc]
    for name, pins in tomllib.loads(Path(__file__).with_name("jars.toml").read_text()).items()
}


def cache_folder() -> Path:
    return machine.cache_folder() / "jars"


def provide(connectors: Iterable[str]) -> list[Path]:
    """The jars that Spark must be given for these connectors: none in the engine's image."""
    return fetch(_outside_spark(connectors), cache_folder())


def cached() -> list[Path]:
    return [path for jar in _outside_spark(CONNECTORS) if (path := cache_folder() / jar.file_name).exists()]


def install_all() -> None:
    """For the engine's image, so that a run in a cluster downloads nothing."""
    fetch(_outside_spark(CONNECTORS), SPARK_JARS)


def _outside_spark(connectors: Iterable[str]) -> list[Jar]:
    return [jar for name in connectors for jar in CONNECTORS[name] if not (SPARK_JARS / jar.file_name).exists()]


def fetch(wanted: Sequence[Jar], folder: Path) -> list[Path]:
    """The jars' paths in `folder`, where the first use downloads them."""
    if missing := [jar for jar in wanted if not (folder / jar.file_name).exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            mirror = os.environ.get(MIRROR)
            problem = _from_mirror(mirror, missing, Path(scratch)) if mirror else _from_central(missing, Path(scratch))
            for jar in missing:
                downloaded = Path(scratch, jar.file_name)
                if not downloaded.exists():
                    raise RunError(f"{jar.file_name} could not be downloaded from {problem}; or put it in {folder}")
                if hashlib.sha256(downloaded.read_bytes()).hexdigest() != jar.sha256:
                    raise RunError(f"the download of {jar.file_name} does not have the expected checksum")
                downloaded.replace(folder / jar.file_name)
    return [folder / jar.file_name for jar in wanted]


def _from_mirror(mirror: str, jars: Sequence[Jar], folder: Path) -> str:
    """Gives what went wrong, should a jar be missing afterwards."""
    import requests  # Slow to import, and seldom needed.

    for jar in jars:
        url = "/".join([mirror.rstrip("/"), *jar.group.split("."), jar.artifact, jar.version, jar.file_name])
        try:
            answer = requests.get(url, timeout=60)
            answer.raise_for_status()
        except requests.RequestException as error:
            return f"the mirror in {MIRROR}: {error}"
        (folder / jar.file_name).write_bytes(answer.content)
    return ""


def _from_central(jars: Sequence[Jar], folder: Path) -> str:
    """Through Spark's own copy of Ivy, which knows where that is."""
    dependencies = "".join(f'<dependency org="{j.group}" name="{j.artifact}" rev="{j.version}"/>' for j in jars)
    (folder / "ivy.xml").write_text(
        '<ivy-module version="2.0"><info organisation="envelope" module="connectors"/>'
        f"<dependencies>{dependencies}</dependencies></ivy-module>"
    )
    (folder / "settings.xml").write_text(
        '<ivysettings><settings defaultResolver="maven"/><resolvers>'
        '<ibiblio name="maven" m2compatible="true" usepoms="false" checksums=""/></resolvers></ivysettings>'
    )
    command = [
        *(machine.java() or "java", "-cp", str(next(SPARK_JARS.glob("ivy-*.jar"))), "org.apache.ivy.Main"),
        *("-ivy", "ivy.xml", "-settings", "settings.xml", "-cache", "ivy", "-retrieve", "[artifact]-[revision].[ext]"),
    ]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    reason = re.search(r"(Server access error|Host |SERVER ERROR|CLIENT ERROR).*", said.stdout + said.stderr)
    return f"Maven Central ({reason[0].strip() if reason else 'it was not found'}); set {MIRROR} to a mirror's URL"
