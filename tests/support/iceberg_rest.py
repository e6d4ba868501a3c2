"""A real Iceberg REST catalog on loopback: SeaweedFS's, with its tables in that server's S3."""

import json
import os

import botocore.session

from support import tools
from support.processes import eventually, free_port, kill, start
from support.seaweed import KEY, SECRET

# The catalog serves the table bucket of this name.
BUCKET = "warehouse"


class IcebergRest:
    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        # The catalog's clients are anonymous.
        own = {"name": "own", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        identities = [own, {"name": "anonymous", "actions": ["Admin"]}]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.port{grpc}": free_port() for part in parts for grpc in ("", ".grpc")}
        ports["s3.port.iceberg"] = free_port()
        command = [
            *(tools.program("s3", "weed"), "server", "-s3", f"-dir={self.folder}", f"-s3.config={self.folder}/s3.json"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.raftHashicorp", "-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=100MiB"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        without_keys = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.process = start(command, self.folder / "log", cwd=self.folder, env=without_keys)
        self.endpoint, self.uri = (f"http://127.0.0.1:{ports[name]}" for name in ("s3.port", "s3.port.iceberg"))
        client = botocore.session.Session().create_client(
            "s3tables", "us-east-1", endpoint_url=self.endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET
        )
        eventually(lambda: client.create_table_bucket(name=BUCKET))
        return self

    def __exit__(self, *_):
        kill(self.process)
