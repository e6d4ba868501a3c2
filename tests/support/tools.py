"""Installs the real servers that the tests need, from conda-forge, into `.tools`. `make test` runs it first."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools"
ARTIFACTS = {
    "kafka": ["org.apache.kafka:kafka_2.13:4.1.2"],
    "hdfs": ["org.apache.hadoop:hadoop-client-minicluster:3.4.2"],
    "hbase": ["org.apache.hbase:hbase-shaded-testing-util:2.6.3-hadoop3"],
    "debezium": ["io.debezium:debezium-connector-postgres:3.7.1.Final", "org.apache.kafka:connect-runtime:4.3.1"],
    "kudu": ["org.apache.kudu:kudu-binary:1.18.1:linux-x86_64"],
}
PACKAGES = {
    "cluster": ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm=4", "etcd"],
    "mail": ["mailpit=1"],
    "mysql": ["mysql-server=9"],
    "postgres": ["postgresql=18"],
    "prometheus": ["prometheus"],
    "s3": ["seaweedfs=4"],
    "browser": ["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus", "xorg-libxtst"],
    "kerberos": ["krb5"],
    "go": ["go-nocgo=1.26"],
    "java": ["openjdk=17"],
    "node": ["nodejs=22"],
}
BUILT = {
    "azurite": ["node", "npm", "install", "--prefix=.", "--ignore-scripts", "--no-audit", "azurite@3.37.0"],
    # It takes minutes to compile, so only `make soak` has it.
    "fake-gcs-server": ["go", "go", "install", "github.com/fsouza/fake-gcs-server@v1.56.1"],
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


def built(name):
    """The folder of a server that only npm or Go's modules have."""
    group, *command = BUILT[name]
    folder = TOOLS / command[-1].rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            path = f"{installed(group) / 'bin'}{os.pathsep}{os.environ['PATH']}"
            variables = {"PATH": path, "GOROOT": "", "GOBIN": str(folder.resolve()), "CGO_ENABLED": "0"}
            done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr[-3000:]
            (folder / "ready").touch()
    return folder


def go_program(name):
    """Built from the module of that name beside this file. Go's cache makes a second build take no time."""
    folder = TOOLS / "go-programs"
    settings = {"CGO_ENABLED": "0", "GOCACHE": str(folder / "cache"), "GOPATH": str(folder), "GOTOOLCHAIN": "local"}
    command = [
        program("go", "go"),
        "build",
        "-buildvcs=false",
        "-modcacherw",
        "-gcflags=all=-N -l",
        "-o",
        folder / name,
    ]
    subprocess.run(command, cwd=Path(__file__).with_name(name), env=os.environ | settings, check=True)
    return folder / name


def ensure_java():
    from envelope_engine.runtime.machine import java

    version = java() and subprocess.run([java(), "-version"], capture_output=True, text=True).stderr
    if not re.search(r'version "(17|21)\b', version or ""):
        os.environ["JAVA_HOME"] = str(installed("java") / "lib" / "jvm")


def hasten_java():
    """Tests have few rows, so optimising code and verifying classes only cost time."""
    os.environ["JAVA_TOOL_OPTIONS"] = (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m "
        "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
    )


def class_path(group):
    """A server with its dependencies, from Maven Central."""
    from envelope_engine.runtime import machine
    from envelope_engine.runtime.jvm import jars

    folder = TOOLS / f"{group}-{ARTIFACTS[group][0].split(':')[2]}"
    if not (folder / "ready").exists():
        folder.mkdir(parents=True, exist_ok=True)
        wanted = "".join(_dependency(*each.split(":")) for each in ARTIFACTS[group])
        (folder / "ivy.xml").write_text(
            '<ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven"><info organisation="a" module="b"/>'
            f"<dependencies>{wanted}</dependencies></ivy-module>"
        )
        ivy = [machine.java(), "-cp", next(jars.SPARK_JARS.glob("ivy-*.jar")), "org.apache.ivy.Main", "-ivy", "ivy.xml"]
        retrieving = ["-cache", "ivy", "-types", "jar", "bundle", "-retrieve", "[artifact]-[revision].jar"]
        done = subprocess.run([*ivy, *retrieving], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:]
        shutil.rmtree(folder / "ivy")
        (folder / "ready").touch()
    return f"{folder}/*"


def _dependency(group, name, version, classifier=None):
    own = f'<artifact name="{name}" type="jar" m:classifier="{classifier}"/>' if classifier else ""
    return f'<dependency org="{group}" name="{name}" rev="{version}" conf="default->default">{own}</dependency>'


def fetch_jars():
    """The tests share one JVM, which takes its class path when it starts."""
    from envelope_engine.runtime.jvm import jars

    jars.provide(jars.pinned())


if __name__ == "__main__":
    for group in PACKAGES.keys() - {"java", "go"}:
        installed(group)
    built("azurite")
    ensure_java()
    fetch_jars()
    go_program("srfake")
    for group in ARTIFACTS.keys() - {"hbase", "debezium"} | set(sys.argv[1:]):
        class_path(group)
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
