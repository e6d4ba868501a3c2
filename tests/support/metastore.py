"""A real Hive metastore: Hive's Thrift server from PySpark's own jars, on Derby."""

import socket

from envelope_engine.runtime import machine
from envelope_engine.runtime.jvm import jars
from support.processes import eventually, free_port, kill, start


class Metastore:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.warehouse = folder / "warehouse"
        self.application = {
            "spark.conf": {
                "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{self.port}",
                "spark.sql.warehouse.dir": str(self.warehouse),
            }
        }

    def __enter__(self):
        settings = {
            "hive.metastore.warehouse.dir": self.warehouse,
            "log4j.configurationFile": self.folder / "log4j2.properties",
            "hive.metastore.schema.verification": "false",
            "datanucleus.schema.autoCreateAll": "true",
        }
        (self.folder / "log4j2.properties").write_text("rootLogger.level = warn\n")
        command = [
            *(machine.java(), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{jars.SPARK_JARS}/*"),
            *(f"-D{key}={value}" for key, value in settings.items()),
            *("org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", self.port),
        ]
        self.process = start(command, self.folder / "log", cwd=self.folder)
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None, 45)
        return self

    def __exit__(self, *_):
        kill(self.process)
