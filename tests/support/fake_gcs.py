"""fake-gcs-server, an emulator of Google Cloud Storage, on loopback. A stand-in before it adds what it lacks."""

import json
import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from support import tools
from support.object_server import ObjectServer
from support.processes import eventually, free_port, start
from support.s3_proxy import S3Proxy

BUCKET = "lake"


def environment(endpoint):
    """Should a client look for the metadata service, it would find this endpoint."""
    return {
        "STORAGE_EMULATOR_HOST": endpoint,
        "NO_GCE_CHECK": "true",
        **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), urlsplit(endpoint).netloc),
        # The emulator deletes one object at a time.
        "GOOGLE_DISABLE_BULK_DELETE": "true",
    }


class XmlApi(S3Proxy):
    """delta-rs uses the XML API, of which the emulator lacks uploads and the start of a listing."""

    def answer(self, method, path, headers, body):
        address = urlsplit(path)
        if method == "PUT" and address.path.startswith(f"/{BUCKET}/"):
            name = quote(unquote(address.path.removeprefix(f"/{BUCKET}/")), "")
            generation = headers.get("x-goog-if-generation-match")
            query = f"uploadType=media&name={name}" + (f"&ifGenerationMatch={generation}" if generation else "")
            status, _, content = super().answer("POST", f"/upload/storage/v1/b/{BUCKET}/o?{query}", {}, body)
            made = json.loads(content)
            return status, [("ETag", made.get("etag", "")), ("x-goog-generation", made.get("generation", ""))], b""
        status, answered, content = super().answer(method, path, headers, body)
        for after in parse_qs(address.query).get("start-after", ()):
            entry = rb"<Contents><Key>(.*?)</Key>.*?</Contents>"
            content = re.sub(entry, lambda found, after=after: found[0] * (found[1].decode() > after), content)
            answered = [(name, value) for name, value in answered if name != "Content-Length"]
        return status, answered, content


class FakeGcs(ObjectServer):
    root = f"gs://{BUCKET}"

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        port = free_port()
        command = [
            *(tools.built("fake-gcs-server") / "fake-gcs-server", "-backend=memory", "-scheme=http"),
            *("-host=127.0.0.1", f"-port={port}", "-public-host=127.0.0.1", "-log-level=error"),
        ]
        self.process = start(command, self.folder / "log")
        self.own_endpoint = f"http://127.0.0.1:{port}"
        self.front = XmlApi(self.own_endpoint).__enter__()
        self.endpoint = self.front.endpoint
        client = Client("dummy", AnonymousCredentials(), client_options={"api_endpoint": self.own_endpoint})
        eventually(lambda: client.create_bucket(BUCKET, retry=None))
        self.client = client.bucket(BUCKET)
        return self

    def __exit__(self, *_):
        self.front.__exit__()
        super().__exit__()

    def environment(self, endpoint=None):
        return environment(endpoint or self.endpoint)

    def put(self, key, content):
        self.client.blob(key).upload_from_string(content)

    def get(self, key):
        return self.client.blob(key).download_as_bytes()

    def objects(self, prefix):
        return {blob.name: blob.name.endswith("/") for blob in self.client.list_blobs(prefix=prefix)}
