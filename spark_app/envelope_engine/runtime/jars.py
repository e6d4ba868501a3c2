"""Connector jars that PySpark does not ship. They come from Maven Central, at pinned versions and checksums."""

import hashlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyspark

from envelope_engine.errors import RunError
from envelope_engine.runtime import machine

SPARK_JARS = Path(pyspark.__file__).parent / "jars"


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
    "avro": Jar(
        "org.apache.spark",
        "spark-avro_2.13",
        "4.1.4",
        "696c36bed6eee622e411b6889d7a849f12332761685c3d2947ec7bd4f756cf8f",
    ),
    "protobuf": Jar(
        "org.apache.spark",
        "spark-protobuf_2.13",
        "4.1.4",
        "925c626148db67042dcdb6f1c11521126594100f287aa23a0648d119053be160",
    ),
}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envelope", "jars")


def fetch(jar: Jar, folder: Path) -> Path:
    """The jar's path in `folder`. The first time, Spark's own copy of Ivy downloads it."""
    path = folder / jar.file_name
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        downloaded = Path(scratch, jar.file_name)
        command = [
            *(machine.java() or "java", "-cp", next(SPARK_JARS.glob("ivy-*.jar")), "org.apache.ivy.Main"),
            *("-dependency", jar.group, jar.artifact, jar.version, "-notransitive", "-confs", "master"),
            *("-cache", Path(scratch, "ivy"), "-retrieve", Path(scratch, "[artifact]-[revision].[ext]")),
        ]
        subprocess.run([str(part) for part in command], capture_output=True, check=False)
        if not downloaded.exists():
            raise RunError(f"{jar.file_name} could not be downloaded from Maven Central; put it in {folder} by hand")
        if hashlib.sha256(downloaded.read_bytes()).hexdigest() != jar.sha256:
            raise RunError(f"the download of {jar.file_name} does not have the expected checksum")
        downloaded.replace(path)
    return path


def install_all() -> None:
    """For the engine's image, so that a run in a cluster downloads nothing."""
    for jar in CONNECTORS.values():
        fetch(jar, SPARK_JARS)
