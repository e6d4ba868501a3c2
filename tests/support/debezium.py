"""The real Debezium, as a connector of a real Kafka Connect worker."""

import json
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from envelope_engine.runtime import machine
from support import tools
from support.pipelines import ROOT
from support.processes import eventually, free_port, kill, start

EXAMPLE = ROOT / "examples" / "debezium"


@contextmanager
def capturing(kafka, database, **more):
    """With the example's settings. Started again, it sends once more all that it had not yet acknowledged."""
    login = conninfo_to_dict(database.info)
    connector = json.loads((EXAMPLE / "connector.json").read_text())
    connector["config"] |= {f"database.{key}": login[key] for key in ("port", "user", "password", "dbname")}
    connector["config"] |= {"database.hostname": login["host"], "poll.interval.ms": "20"} | more
    worker = {
        "bootstrap.servers": kafka.brokers,
        "listeners": f"http://127.0.0.1:{free_port()}",
        "offset.storage.file.filename": "connect.offsets",
        "offset.flush.interval.ms": 3000,
        "plugin.discovery": "service_load",
        **dict.fromkeys(("key.converter", "value.converter"), "org.apache.kafka.connect.json.JsonConverter"),
    }
    Path("connector.json").write_text(json.dumps(connector))
    Path("worker.properties").write_text("".join(f"{key}={value}\n" for key, value in worker.items()))
    java = [machine.java(), "-Xmx512m", "-cp", tools.class_path("debezium")]
    main = ["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties", "connector.json"]
    slots = "FROM pg_replication_slots WHERE database = current_database()"
    streaming = f"SELECT 1 FROM pg_stat_replication WHERE state = 'streaming' AND pid IN (SELECT active_pid {slots})"
    process = start([*java, *main], "connect.log")
    try:
        eventually(lambda: database(streaming), 120)
        yield
    finally:
        kill(process)
        eventually(lambda: not database(f"SELECT 1 {slots} AND active"))
