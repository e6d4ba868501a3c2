"""Microsoft's emulator of Azure Storage, on loopback. It has the Blob API, and no hierarchical namespace."""

import base64
import os

from support import tools
from support.object_server import ObjectServer
from support.processes import eventually, free_port, start

ACCOUNT, CONTAINER = "dummyaccount", "lake"
KEY = base64.b64encode(b"dummy-account-key".ljust(64, b"0")).decode()


def environment(endpoint, login=f"AccountKey={KEY}"):
    return {"AZURE_STORAGE_CONNECTION_STRING": f"AccountName={ACCOUNT};BlobEndpoint={endpoint}/{ACCOUNT};{login}"}


class Azurite(ObjectServer):
    # Hadoop knows the account only from such a host. No client contacts it, since each is given the endpoint.
    root = f"abfss://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net"

    def __init__(self, folder, certificate=None):
        """With a file that holds a certificate and its key, it also takes bearer tokens."""
        self.folder, self.certificate = folder, certificate

    def __enter__(self):
        from azure.storage.blob import ContainerClient

        port = free_port()
        command = [
            *(tools.program("node", "node"), tools.built("azurite") / "node_modules/.bin/azurite-blob"),
            *("--blobHost=127.0.0.1", f"--blobPort={port}", "--inMemoryPersistence", "--extentMemoryLimit=8192"),
            *("--disableTelemetry", "--skipApiVersionCheck", "--loose", "--silent"),
            *(["--oauth=basic", f"--cert={self.certificate}", f"--key={self.certificate}"] if self.certificate else []),
        ]
        accounts = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        self.process = start(command, self.folder / "log", cwd=self.folder, env=os.environ | accounts)
        self.endpoint = f"{'https' if self.certificate else 'http'}://127.0.0.1:{port}"
        login = {"account_name": ACCOUNT, "account_key": KEY}
        self.client = ContainerClient(f"{self.endpoint}/{ACCOUNT}", CONTAINER, login, retry_total=0)
        eventually(self.client.create_container)
        return self

    def environment(self, endpoint=None):
        return environment(endpoint or self.endpoint)

    def put(self, key, content):
        """A key that ends in a slash becomes a folder, as Hadoop marks one."""
        notes = {"hdi_isfolder": "true"} if key.endswith("/") else {}
        self.client.upload_blob(key.rstrip("/"), content, overwrite=True, metadata=notes)

    def get(self, key):
        return self.client.download_blob(key).readall()

    def objects(self, prefix):
        return {blob.name: bool(blob.metadata) for blob in self.client.list_blobs(prefix, include=["metadata"])}
