"""A real NameNode and DataNode that require Kerberos. Tests look into them with Hadoop's own shell."""

import os
import subprocess
from pathlib import Path

from envelope_engine.runtime import machine
from envelope_engine.runtime.jvm import jars
from support import tools
from support.kdc import REALM
from support.processes import eventually, free_port, kill, start

SERVERS = "org.apache.hadoop.hdfs.server"


def write_site(file, settings):
    listed = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    file.write_text(f"<configuration>{''.join(listed)}</configuration>")


class Hdfs:
    def __init__(self, folder, kdc, host="127.0.0.1"):
        self.folder, self.kdc, self.host = folder, kdc, host
        self.url, self.conf = f"hdfs://{host}:{free_port()}", folder / "conf"
        self.environment = kdc.environment | {"HADOOP_CONF_DIR": str(self.conf)}
        self.keytab = kdc.keytab("etl")
        self.login = {
            "spark.conf.spark.kerberos.principal": f"etl@{REALM}",
            "spark.conf.spark.kerberos.keytab": str(self.keytab),
        }

    def __enter__(self):
        self.conf.mkdir()
        # A DataNode registers from the address that its principal names.
        principal = f"hdfs/{self.host}"
        self.own_keytab = self.kdc.keytab(principal)
        core = {"fs.defaultFS": self.url, "hadoop.security.authentication": "kerberos"}
        write_site(self.conf / "core-site.xml", core | {"hadoop.security.token.service.use_ip": "true"})
        addresses = ("namenode.http-address", "datanode.address", "datanode.http.address", "datanode.ipc.address")
        settings = {f"dfs.{name}": f"{self.host}:{free_port()}" for name in addresses} | {
            **{f"dfs.{role}.kerberos.principal": f"{principal}@{REALM}" for role in ("namenode", "datanode")},
            **{f"dfs.{role}.keytab.file": self.own_keytab for role in ("namenode", "datanode")},
            "dfs.namenode.name.dir": self.folder / "names",
            "dfs.datanode.data.dir": self.folder / "blocks",
            "dfs.datanode.hostname": self.host,
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.replication": 1,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            # Otherwise a DataNode needs root's ports or HTTPS.
            "ignore.secure.ports.for.testing": "true",
        }
        write_site(self.conf / "hdfs-site.xml", settings)
        subprocess.run([*self._java(), f"{SERVERS}.namenode.NameNode", "-format"], check=True, capture_output=True)
        self.processes = [
            start([*self._java(), f"{SERVERS}.{main}"], self.folder / f"{main}.log")
            for main in ("namenode.NameNode", "datanode.DataNode")
        ]
        try:
            self.kdc.call("kinit", "-c", self.folder / "tickets", "-kt", self.own_keytab, principal)
            eventually(lambda: self.fs("-put", "-f", self.conf / "core-site.xml", "/ready") == "", 45)
            self.fs("-mkdir", "-p", "/user/etl")
            self.fs("-chown", "etl", "/user/etl")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill(process)

    def _java(self):
        logging = [*jars.SPARK_JARS.glob("log4j-*"), *jars.SPARK_JARS.glob("slf4j-api-*")]
        path = os.pathsep.join(map(str, [self.conf, *logging, tools.class_path("hdfs")]))
        quick = [
            "-Xmx512m",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
        ]
        return [machine.java(), *quick, f"-Djava.security.krb5.conf={self.kdc.config}", "-cp", path]

    def fs(self, *arguments):
        """Hadoop's own shell, as the superuser."""
        command = [*self._java(), "org.apache.hadoop.fs.FsShell", *map(str, arguments)]
        tickets = {"KRB5CCNAME": str(self.folder / "tickets")}
        done = subprocess.run(command, env=os.environ | tickets, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def fetched(self, path, name="fetched"):
        self.fs("-get", path, name)
        return Path(name)
