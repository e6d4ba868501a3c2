"""A real S3 server on loopback: SeaweedFS."""

import json
import os

import botocore.session

from support import tools
from support.object_server import ObjectServer
from support.processes import eventually, free_port, start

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


class Seaweed(ObjectServer):
    root = f"s3://{BUCKET}"

    def __init__(self, folder, host="127.0.0.1"):
        self.folder, self.host = folder, host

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

    def environment(self, endpoint=None):
        return environment(endpoint or self.endpoint)

    def put(self, key, content):
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def objects(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {entry["Key"]: entry["Key"].endswith("/") for page in pages for entry in page.get("Contents", [])}
