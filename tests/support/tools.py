"""Installs the real servers that the tests need, from conda-forge, into `.tools`. `make test` runs it first."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
KAFKA = "4.1.2"
PACKAGES = {
    "cluster": ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm=4", "etcd"],
    "mail": ["mailpit=1"],
    "postgres": ["postgresql=18"],
    "prometheus": ["prometheus"],
    "s3": ["seaweedfs=4"],
    "browser": ["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus", "xorg-libxtst"],
    "java": ["openjdk=17"],
}


def installed(group, folder=TOOLS):
    prefix = folder / group
    stamp = prefix / "packages.txt"
    if not stamp.exists() or stamp.read_text().split() != PACKAGES[group]:
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(_install(PACKAGES[group], prefix))
        stamp.write_text("\n".join(PACKAGES[group]))
    return prefix


async def _install(specs, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def program(group, name):
    return str(installed(group) / "bin" / name)


def ensure_java():
    from envelope_engine.runtime.machine import java

    version = java() and subprocess.run([java(), "-version"], capture_output=True, text=True).stderr
    if not re.search(r'version "(17|21)\b', version or ""):
        os.environ["JAVA_HOME"] = str(installed("java") / "lib" / "jvm")


def kafka_class_path():
    """Apache Kafka's broker with its dependencies, from Maven Central."""
    from envelope_engine.runtime import jars, machine

    folder = TOOLS / f"kafka-{KAFKA}"
    if not (folder / "ready").exists():
        ivy = [
            machine.java(),
            "-cp",
            next(jars.SPARK_JARS.glob("ivy-*.jar")),
            "org.apache.ivy.Main",
            "-cache",
            folder / "ivy",
        ]
        wanted = [
            "-dependency",
            "org.apache.kafka",
            "kafka_2.13",
            KAFKA,
            "-confs",
            "default",
            "-types",
            "jar",
            "bundle",
        ]
        subprocess.run(
            [*ivy, *wanted, "-retrieve", folder / "[artifact]-[revision].jar"], check=True, capture_output=True
        )
        shutil.rmtree(folder / "ivy")
        (folder / "ready").touch()
    return f"{folder}/*"


def fetch_jars():
    """The tests share one JVM, which takes its class path when it starts."""
    from envelope_engine.runtime import jars

    jars.provide(jars.CONNECTORS)


if __name__ == "__main__":
    for group in PACKAGES.keys() - {"java"}:
        installed(group)
    ensure_java()
    fetch_jars()
    kafka_class_path()
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
