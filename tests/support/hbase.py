"""A real ZooKeeper, and a real standalone HBase on it, on loopback."""

import os
import socket

from envelope_engine.runtime import machine
from envelope_engine.runtime.jvm import jars
from support import tools
from support.hdfs import write_site
from support.processes import eventually, free_port, kill, start


class ZooKeeper:
    """From the jars that Spark ships."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.servers = f"127.0.0.1:{self.port}"

    def __enter__(self):
        file = self.folder / "zoo.cfg"
        file.write_text(
            f"dataDir={self.folder}\nclientPortAddress=127.0.0.1\nclientPort={self.port}\nadmin.enableServer=false\n"
        )
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self.process = start(
            [machine.java(), "-Xmx256m", "-cp", f"{jars.SPARK_JARS}/*", main, file], self.folder / "log"
        )
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)
        return self

    def __exit__(self, *_):
        kill(self.process)


class HBase:
    def __init__(self, folder, zookeeper):
        self.folder, self.quorum = folder, zookeeper.servers

    def __enter__(self):
        settings = {"hbase.rootdir": self.folder.as_uri() + "/root", "hbase.tmp.dir": self.folder}
        settings |= {"hbase.zookeeper.quorum": self.quorum, "hbase.unsafe.stream.capability.enforce": "false"}
        settings |= {"hbase.cluster.distributed": "true", "hbase.wal.provider": "filesystem"}
        for role in ("master", "regionserver"):
            settings |= {f"hbase.{role}.port": free_port(), f"hbase.{role}.info.port": -1}
            settings[f"hbase.{role}.ipc.address"] = "127.0.0.1"
        settings |= dict.fromkeys(("hbase.master.hostname", "hbase.unsafe.regionserver.hostname"), "localhost")
        write_site(self.folder / "hbase-site.xml", settings)
        opened = [
            f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in ("java.nio", "sun.nio.ch", "java.lang", "java.util")
        ]
        path = f"{self.folder}{os.pathsep}{tools.class_path('hbase')}"
        java = [machine.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", *opened, "-cp", path]
        self.processes = [
            start([*java, f"org.apache.hadoop.hbase.{main}", "start"], self.folder / f"{main}.log")
            for main in ("master.HMaster", "regionserver.HRegionServer")
        ]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            kill(process)
