"""A real S3 server on loopback: SeaweedFS."""

import itertools
import json
import os

import botocore.session

from support import tools
from support.processes import eventually, free_port, kill, start

KEY, SECRET, BUCKET = "dummy-access-key", "dummy-secret-key", "lake"


def environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class Prefix:
    def __init__(self, server, name):
        self.client, self.endpoint, self.name = server.client, server.endpoint, name

    def __truediv__(self, path):
        return f"s3://{BUCKET}/{self.name}/{path}"

    def put(self, path, content):
        self.client.put_object(Bucket=BUCKET, Key=f"{self.name}/{path}", Body=content)

    def get(self, path):
        return self.client.get_object(Bucket=BUCKET, Key=f"{self.name}/{path}")["Body"].read()

    def files(self, under=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{self.name}/{under}")
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return sorted(key.removeprefix(f"{self.name}/") for key in keys if not key.endswith("/"))


class Seaweed:
    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.host, self.numbers = folder, host, itertools.count()

    def __enter__(self):
        rights = {KEY: [f"{action}:{BUCKET}" for action in ("Read", "Write", "List")], "admin": ["Admin"]}
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in rights.items()
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = {
            f"{part}.port{grpc}": free_port() for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")
        }
        command = [
            *(tools.program("s3", "weed"), "server", "-s3", f"-dir={self.folder}", f"-s3.config={self.folder}/s3.json"),
            *(f"-ip={self.host}", f"-ip.bind={self.host}", "-master.telemetry=false", "-s3.port.iceberg=0"),
            *("-master.raftHashicorp", "-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=100MiB"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        # It would make the user in AWS_ACCESS_KEY_ID an administrator.
        without_keys = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.process = start(command, self.folder / "log", cwd=self.folder, env=without_keys)
        self.endpoint = f"http://{self.host}:{ports['s3.port']}"
        self.client = botocore.session.Session().create_client(
            "s3", "us-east-1", endpoint_url=self.endpoint, aws_access_key_id="admin", aws_secret_access_key=SECRET
        )
        eventually(lambda: self.client.create_bucket(Bucket=BUCKET))
        eventually(lambda: self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 4096))
        return self

    def __exit__(self, *_):
        kill(self.process)

    def new_prefix(self):
        return Prefix(self, f"test{next(self.numbers)}")
