"""Azure Blob Storage and Data Lake Storage Gen2, through Microsoft's client. Both have the Blob API."""

import os
import re
import time
from dataclasses import dataclass
from itertools import groupby, islice
from typing import IO, Any
from urllib.parse import urlsplit

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import FileStatus
from envelope_engine.fs.objects import bucket as limits
from envelope_engine.fs.objects.bucket import Answer, Bucket, Entry, ObjectStore, importing_extra, request, root_cause
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.spec.options.values import AZURE

SCOPE = "https://storage.azure.com/.default"
CONNECTION_STRING = "AZURE_STORAGE_CONNECTION_STRING"
HADOOP_AZURE = "org.apache.hadoop.fs.azurebfs"
KEY, SAS = "account.key", "sas.fixed.token"
COPY_POLL_SECONDS, BLOCKS_AT_ONCE = 0.2, 4


@dataclass(frozen=True, repr=False)
class Identity:
    """In Entra ID: a service principal with a secret, a workload identity, or else a managed one."""

    authority: str
    tenant: str | None
    client: str | None
    secret: str | None
    token_file: str | None

    def for_hadoop(self) -> dict[str, Any]:
        provider = "ClientCreds" if self.secret else "WorkloadIdentity" if self.token_file else "Msi"
        return {
            "account.auth.type": "OAuth",
            "account.oauth.provider.type": f"{HADOOP_AZURE}.oauth2.{provider}TokenProvider",
            "account.oauth2.client.id": self.client,
            "account.oauth2.client.secret": self.secret,
            "account.oauth2.client.endpoint": self.secret and f"{self.authority}/{self.tenant}/oauth2/v2.0/token",
            "account.oauth2.msi.tenant": self.tenant,
            "account.oauth2.msi.authority": self.authority,
            "account.oauth2.token.file": self.token_file,
        }

    def credential(self) -> Any:
        from azure import identity

        who = {"tenant_id": self.tenant, "client_id": self.client, "authority": self.authority}
        if self.secret:
            return identity.ClientSecretCredential(**who, client_secret=self.secret, disable_instance_discovery=True)
        if self.token_file:
            return identity.WorkloadIdentityCredential(**who, token_file_path=self.token_file)
        return identity.DefaultAzureCredential(managed_identity_client_id=self.client)


class Azure(ObjectStore):
    """An account's key, a shared access signature, or else an identity in Entra ID."""

    hadoop_prefix, hadoop_schemes = "fs.azure.", ("abfss", "abfs")
    login_keys = ("fs.azure.account.auth", "fs.azure.account.key", "fs.azure.account.oauth", "fs.azure.sas.fixed")
    gives_spark_secrets = True

    @property
    def connection(self) -> dict[str, str]:
        parts = (part.partition("=") for part in os.getenv(CONNECTION_STRING, "").split(";"))
        return {name.strip().lower(): value.strip() for name, _, value in parts if name.strip()}

    @property
    def emulator(self) -> str | None:
        """Azure's own endpoints have no port, and follow from a path."""
        endpoint = self.connection.get("blobendpoint", "")
        return endpoint.rstrip("/") if ":" in urlsplit(endpoint).netloc else None

    def secret(self, host: str = "") -> dict[str, str]:
        """At most one, under Hadoop's name for its kind."""
        connection = self.connection
        found = [
            *((kind, self.hadoop.get(kind + ending)) for ending in (f".{host}", "") for kind in (KEY, SAS)),
            (KEY, connection.get("accountkey") or os.getenv("AZURE_STORAGE_ACCOUNT_KEY")),
            (SAS, connection.get("sharedaccesssignature") or os.getenv("AZURE_STORAGE_SAS_TOKEN")),
        ]
        return next(({kind: secret.lstrip("?")} for kind, secret in found if secret), {})

    def identity(self, host: str = "") -> Identity:
        """From Hadoop's keys, or from the variables that Azure's SDKs read and that AKS sets."""

        def setting(key: str, *variables: str) -> str | None:
            return self.setting(f"account.oauth2.{key}.{host}") or self.setting(f"account.oauth2.{key}", *variables)

        authority = setting("msi.authority", "AZURE_AUTHORITY_HOST") or "login.microsoftonline.com"
        tenant = setting("msi.tenant", "AZURE_TENANT_ID")
        if found := re.match(r"(https://[^/]+)/([^/]+)/oauth2/", setting("client.endpoint") or ""):
            authority, tenant = found.groups()
        return Identity(
            f"https://{authority.removeprefix('https://').rstrip('/')}",
            tenant,
            setting("client.id", "AZURE_CLIENT_ID"),
            setting("client.secret", "AZURE_CLIENT_SECRET"),
            setting("token.file", "AZURE_FEDERATED_TOKEN_FILE"),
        )

    def bucket(self, root: str, name: str) -> Bucket:
        return Container(root, name, self)

    def spark_defaults(self) -> dict[str, str | None]:
        kinds = {KEY: "SharedKey", SAS: "SAS"}
        secret = self.secret()
        settings = {**secret, "account.auth.type": kinds[min(secret)]} if secret else self.identity().for_hadoop()
        settings |= {
            f"account.auth.type{key.removeprefix(kind)}": name
            for key in self.hadoop
            for kind, name in kinds.items()
            if key.startswith(f"{kind}.")
        }
        # Hadoop would try for a quarter of an hour, and look for OpenSSL in a jar that Spark lacks.
        settings |= {"io.retry.max.retries": str(limits.RETRIES + 2), "ssl.channel.mode": "Default_JSSE"}
        others = {"spark.sql.redaction.options.regex": r"(?i)url|account\.key"}
        if emulator := self.emulator:
            settings |= {
                "abfs.endpoint": urlsplit(emulator).netloc,
                "fns.account.service.type": "BLOB",
                "account.hns.enabled": "false",
            }
        if emulator and emulator.startswith("http:"):
            settings["always.use.https"] = "false"
            others |= {
                "fs.abfss.impl": f"{HADOOP_AZURE}.AzureBlobFileSystem",
                "spark.sql.streaming.checkpointFileManagerClass": "org.apache.spark.sql.execution.streaming."
                "checkpointing.FileSystemBasedCheckpointFileManager",
            }
        return {**{self.hadoop_prefix + key: value for key, value in settings.items()}, **others}


class Container(Bucket):
    credentials_are_in = "the AZURE_ variables, Hadoop's fs.azure keys or the pod's identity"

    def __init__(self, root: str, name: str, store: Azure) -> None:
        self._name, _, host = name.partition("@")
        self._account, self._secret = host.partition(".")[0], store.secret(host)
        self._identity = store.identity(host)
        self._endpoint = store.emulator or f"https://{host.replace('.dfs.', '.blob.')}"
        super().__init__(root, f"Azure Storage at {self._endpoint}")
        if (other := store.connection.get("accountname", self._account)) != self._account:
            raise RunError(f"{root} is in the account {self._account}, and {CONNECTION_STRING} is for {other}")
        with importing_extra("azure", AZURE):
            import azure.identity
            import azure.storage.blob  # noqa: F401

    def _connect(self) -> None:
        import requests
        from azure.storage.blob import ContainerClient, ExponentialRetry

        if KEY in self._secret:
            self._login: Any = {"account_name": self._account, "account_key": self._secret[KEY]}
        else:
            self._login = self._secret.get(SAS) or self._logged_in()
        self._client = ContainerClient(
            self._endpoint,
            self._name,
            self._login,
            session=self._pooled(requests.Session()),
            connection_timeout=limits.CONNECT_SECONDS,
            read_timeout=limits.READ_SECONDS,
            # The usual policy waits for more than a minute.
            retry_policy=ExponentialRetry(0, 2, max(0, limits.RETRIES - 1), random_jitter_range=1),
        )

    def _logged_in(self) -> Any:
        """The client would retry a login that is refused."""
        try:
            (credential := self._identity.credential()).get_token(SCOPE)
        except (ValueError, OSError) as error:
            raise self._failure("", Answer(401, str(error))) from None
        return credential

    def _answer_in(self, error: Exception) -> Answer | None:
        from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError

        if not isinstance(error, AzureError):
            return None
        words, code = str(error.message).partition("\n")[0], getattr(error, "error_code", None)
        if isinstance(error, HttpResponseError) and code:
            return Answer(error.status_code, words, code == "ContainerNotFound")
        if isinstance(error, ClientAuthenticationError) or "Signing" in type(error).__name__:
            return Answer(401, words)
        status = getattr(error, "status_code", None)
        return Answer(status, words if status else root_cause(error))

    def _listing(self, prefix: str, is_deep: bool, limit: int | None) -> list[Entry]:
        lister = self._client.list_blobs if is_deep else self._client.walk_blobs
        blobs = lister(prefix or None, include=["metadata"], results_per_page=limit)
        return [_entry(blob) if hasattr(blob, "etag") else Entry.folder(blob.name) for blob in islice(blobs, limit)]

    @property
    def delta_root(self) -> str:
        """delta-rs knows the hosts of only one of Azure's clouds."""
        return f"az://{self._name}/"

    def folder_marker(self, key: str) -> str:
        return key

    @request
    def head(self, key: str, /) -> Entry:
        return _entry(self._client.get_blob_client(key).get_blob_properties())

    @request
    def read(self, key: str, /, span: range | None = None) -> tuple[bytes, str]:
        download = self._client.download_blob(key, *((span.start, len(span)) if span else ()), decompress=False)
        return download.readall(), _tag(download.properties.etag)

    @request
    def write(self, key: str, /, source: IO[bytes], size: int) -> None:
        self._client.upload_blob(key, source, length=size, overwrite=True, max_concurrency=BLOCKS_AT_ONCE)

    @request
    def write_if(self, key: str, /, content: bytes, tag: str | None) -> str:
        from azure.core import MatchConditions

        condition = {"overwrite": True, "etag": f'"{tag}"', "match_condition": MatchConditions.IfNotModified}
        return _tag(self._client.get_blob_client(key).upload_blob(content, **(condition if tag else {}))["etag"])

    @request
    def copy_from(self, key: str, /, bucket: "Container", source: str) -> None:
        """Within an account, a copy is seldom still pending when Azure answers."""
        copy = self._client.get_blob_client(key)
        state = copy.start_copy_from_url(bucket._client.get_blob_client(source).url)["copy_status"]
        while state == "pending":
            time.sleep(COPY_POLL_SECONDS)
            state = copy.get_blob_properties().copy.status
        if state != "success":
            raise self._failure(key, Answer(500, f"its copy ended as {state}"))

    @request
    def delete(self, key: str, /) -> None:
        self._client.delete_blob(key)

    def delete_all(self, prefix: str, /) -> None:
        """With a hierarchical namespace, only an empty folder can be deleted."""
        keys = sorted((entry.key for entry in self.listing(prefix)), key=_depth, reverse=True)
        for _, level in groupby(keys, _depth):
            in_parallel(self.delete_if_there, list(level))

    @request
    def delta_options(self, key: str, /) -> dict[str, str]:
        names = {KEY: "azure_storage_account_key", SAS: "azure_storage_sas_key"}
        login = {names[kind]: secret for kind, secret in self._secret.items()}
        return (login or {"azure_storage_token": self._login.get_token(SCOPE).token}) | {
            "azure_storage_endpoint": self._endpoint,
            "azure_storage_account_name": self._account,
            "allow_http": "true",
        }


def _depth(key: str) -> int:
    return key.count("/")


def _tag(etag: str) -> str:
    """A listing gives it with no quotes."""
    return etag.strip('"')


def _entry(blob: Any) -> Entry:
    notes = {name.lower(): value.lower() for name, value in (blob.metadata or {}).items()}
    is_folder = notes.get("hdi_isfolder") == "true" or blob.name.endswith("/")
    return Entry(blob.name, FileStatus(blob.size, blob.last_modified.timestamp(), _tag(blob.etag)), is_folder)
