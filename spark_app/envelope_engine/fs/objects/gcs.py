"""Google Cloud Storage, through Google's client."""

import os
from typing import IO, Any

from envelope_engine.fs.location import FileStatus
from envelope_engine.fs.objects import bucket as limits
from envelope_engine.fs.objects.bucket import Answer, Bucket, Entry, ObjectStore, importing_extra, request, root_cause
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.spec.options.values import GCS

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
KEY_FILE = "auth.service.account.json.keyfile"
LISTED_FIELDS = "items(name,size,updated,generation),prefixes,nextPageToken"


class Gcs(ObjectStore):
    """Application Default Credentials: a key file, gcloud's login, or the pod's workload identity."""

    hadoop_prefix, hadoop_schemes = "fs.gs.", ("gs",)
    login_keys = ("fs.gs.auth.", "google.cloud.auth.")

    @property
    def endpoint(self) -> str | None:
        found = self.setting("storage.root.url", "STORAGE_EMULATOR_HOST")
        return found and (found if "://" in found else f"http://{found}").rstrip("/")

    @property
    def is_anonymous(self) -> bool:
        """An emulator is not sent the user's own login."""
        has_key = self.setting(KEY_FILE, "GOOGLE_APPLICATION_CREDENTIALS")
        return self.setting("auth.type") == "UNAUTHENTICATED" or bool(
            os.getenv("STORAGE_EMULATOR_HOST") and not has_key
        )

    def bucket(self, root: str, name: str) -> Bucket:
        return GcsBucket(root, name, self)

    def spark_defaults(self) -> dict[str, str | None]:
        login = "SERVICE_ACCOUNT_JSON_KEYFILE" if self.setting(KEY_FILE) else "APPLICATION_DEFAULT"
        emulator = {
            "fs.gs.storage.root.url": f"{self.endpoint}/",
            # Only Google's own endpoint has what these would ask for.
            "fs.gs.hierarchical.namespace.folders.enable": "false",
            "fs.gs.operation.move.enable": "false",
        }
        return {
            "fs.gs.impl": "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem",
            "fs.gs.auth.type": "UNAUTHENTICATED" if self.is_anonymous else login,
            "fs.gs.http.max.retry": str(limits.RETRIES + 2),
            **(emulator if self.endpoint else {}),
        }


class GcsBucket(Bucket):
    credentials_are_in = "GOOGLE_APPLICATION_CREDENTIALS, gcloud's login or the pod's identity"

    def __init__(self, root: str, name: str, store: Gcs) -> None:
        super().__init__(root, "Google Cloud Storage" + (f" at {store.endpoint}" if store.endpoint else ""))
        self._name, self._store = name, store
        with importing_extra("gcs", GCS):
            from google.cloud.storage.retry import DEFAULT_RETRY
        # Every request of ours may be repeated.
        self._patiently = {
            "retry": DEFAULT_RETRY.with_timeout(2**limits.RETRIES),
            "timeout": (limits.CONNECT_SECONDS, limits.READ_SECONDS),
        }

    def _connect(self) -> None:
        import google.auth
        from google.auth.credentials import AnonymousCredentials
        from google.auth.transport.requests import AuthorizedSession
        from google.cloud.storage import Client

        store = self._store
        if store.is_anonymous:
            self._login: Any = AnonymousCredentials()
        elif key_file := store.setting(KEY_FILE):
            self._login, _ = google.auth.load_credentials_from_file(key_file, SCOPES)
        else:
            self._login, _ = google.auth.default(SCOPES)
        session = self._pooled(AuthorizedSession(self._login))
        self._bucket = Client(None, self._login, session, client_options={"api_endpoint": store.endpoint}).bucket(
            self._name
        )

    def _answer_in(self, error: Exception) -> Answer | None:
        import requests
        from google.api_core.exceptions import GoogleAPICallError, RetryError
        from google.auth.exceptions import GoogleAuthError
        from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

        cause = error.cause if isinstance(error, RetryError) else error
        if isinstance(cause, GoogleAPICallError):
            return Answer(int(cause.code or 500), str(cause.message).rpartition("prettyPrint=false: ")[2])
        if isinstance(cause, InvalidResponse | DataCorruption):
            return Answer(cause.response.status_code, str(cause.args[0]))
        if isinstance(cause, GoogleAuthError):
            return Answer(401, str(cause.args[0]))
        return Answer(None, root_cause(cause)) if isinstance(cause, requests.RequestException) else None

    def _listing(self, prefix: str, is_deep: bool, limit: int | None) -> list[Entry]:
        blobs = self._bucket.list_blobs(
            limit, prefix=prefix, delimiter=None if is_deep else "/", fields=LISTED_FIELDS, **self._patiently
        )
        return [*map(_entry, blobs), *map(Entry.folder, blobs.prefixes)]

    @request
    def head(self, key: str, /) -> Entry:
        (blob := self._bucket.blob(key)).reload(**self._patiently)
        return _entry(blob)

    @request
    def read(self, key: str, /, span: range | None = None) -> tuple[bytes, str]:
        blob = self._bucket.blob(key)
        part = {"start": span.start, "end": span.stop - 1, "checksum": None} if span else {}
        content = blob.download_as_bytes(raw_download=True, single_shot_download=True, **part, **self._patiently)
        return content, str(blob.generation)

    @request
    def write(self, key: str, /, source: IO[bytes], size: int) -> None:
        self._bucket.blob(key).upload_from_file(source, size=size, **self._patiently)

    @request
    def write_if(self, key: str, /, content: bytes, tag: str | None) -> str:
        (blob := self._bucket.blob(key)).upload_from_string(
            content, if_generation_match=int(tag or 0), **self._patiently
        )
        return str(blob.generation)

    @request
    def copy_from(self, key: str, /, bucket: "GcsBucket", source: str) -> None:
        """A large object may take several requests, and appears with the last."""
        copy, original, token = self._bucket.blob(key), bucket._bucket.blob(source), None
        while token := copy.rewrite(original, token, **self._patiently)[0]:
            pass

    @request
    def delete(self, key: str, /) -> None:
        self._bucket.delete_blob(key, **self._patiently)

    def delete_all(self, prefix: str, /) -> None:
        in_parallel(self.delete_if_there, [entry.key for entry in self.listing(prefix)])

    @request
    def delta_options(self, key: str, /) -> dict[str, str]:
        """delta-rs knows fewer kinds of login than Google's client, so it is given that one's token."""
        from google.auth.transport.requests import Request

        options = {"google_base_url": self._store.endpoint, "allow_http": "true"} if self._store.endpoint else {}
        if self._store.is_anonymous:
            return options | {"google_skip_signature": "true"}
        if not self._login.valid:
            self._login.refresh(Request())
        return options | {"google_bearer_token": self._login.token}


def _entry(blob: Any) -> Entry:
    status = FileStatus(blob.size or 0, blob.updated.timestamp(), str(blob.generation))
    return Entry(blob.name, status, blob.name.endswith("/"))
