"""Amazon's S3 or a store like it, through boto3."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from envelope_engine.core.errors import RunError
from envelope_engine.fs.location import FileStatus
from envelope_engine.fs.objects import bucket as limits
from envelope_engine.fs.objects.bucket import Answer, Bucket, Entry, ObjectStore, request, root_cause

ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")
ENCRYPTIONS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
CREDENTIAL_PROVIDERS = (
    "org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider,org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider,"
    "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
)
# A larger object is uploaded or copied in parts.
ONE_REQUEST_BYTES = 64 << 20


class S3(ObjectStore):
    """What is unset, each client finds as the AWS SDKs do: in the environment, a profile or the pod's identity."""

    hadoop_prefix, hadoop_schemes = "fs.s3a.", ("s3a", "s3")

    @cached_property
    def _profile(self) -> Mapping[str, Any]:
        import botocore.session  # Slow to import, and most runs do not need it.
        from botocore.exceptions import BotoCoreError

        with suppress(BotoCoreError):  # The first request names a profile that is missing.
            return dict(botocore.session.Session().get_scoped_config())
        return {}

    @property
    def endpoint(self) -> str | None:
        found = self.setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL") or self._profile.get("endpoint_url")
        if found and "://" not in found:
            return f"{'http' if self.setting('connection.ssl.enabled') == 'false' else 'https'}://{found}"
        return found

    @property
    def region(self) -> str | None:
        found = self.setting("endpoint.region", "AWS_REGION", "AWS_DEFAULT_REGION") or self._profile.get("region")
        return found or (self.endpoint and "us-east-1")

    def encryption_of(self, bucket: str) -> dict[str, str]:
        """As parameters of a request that writes. A bucket's own keys come first."""

        def setting(*keys: str) -> str:
            starts = (f"bucket.{bucket}.", "")
            return next(filter(None, (self.hadoop.get(start + key) for start in starts for key in keys)), "")

        method = setting("encryption.algorithm", "server-side-encryption-algorithm").upper()
        if method and method not in ENCRYPTIONS:
            raise RunError(f"fs.s3a.encryption.algorithm: {method} is not supported; use {', '.join(ENCRYPTIONS)}")
        key = setting("encryption.key", "server-side-encryption.key") if "KMS" in method else ""
        return {name: value for name, value in zip(ENCRYPTION, (ENCRYPTIONS.get(method), key), strict=True) if value}

    def bucket(self, root: str, name: str) -> Bucket:
        return S3Bucket(root, name, self)

    def spark_defaults(self) -> dict[str, str | None]:
        return {
            "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
            "fs.s3a.aws.credentials.provider": CREDENTIAL_PROVIDERS,
            "fs.s3a.endpoint": self.endpoint,
            "fs.s3a.endpoint.region": self.region,
            "fs.s3a.path.style.access": self.endpoint and "true",
            # It spares the requests that look before each write.
            "fs.s3a.performance.flags": "create",
        }


class S3Bucket(Bucket):
    credentials_are_in = "the AWS_ variables, the profile or Hadoop's fs.s3a keys"

    def __init__(self, root: str, name: str, store: S3) -> None:
        super().__init__(root, f"S3 at {store.endpoint}" if store.endpoint else "S3")
        self._name, self._store, self._region = name, store, store.region
        self.encryption = store.encryption_of(name)

    def _connect(self) -> None:
        import boto3
        from botocore.config import Config

        store = self._store
        self._session = boto3.Session(*map(store.setting, ("access.key", "secret.key", "session.token")), store.region)
        config = Config(
            connect_timeout=limits.CONNECT_SECONDS,
            read_timeout=limits.READ_SECONDS,
            max_pool_connections=limits.CONNECTIONS,
            retries={"mode": "standard", "max_attempts": limits.RETRIES},
        )
        self._client = self._session.client("s3", endpoint_url=store.endpoint, config=config)
        self._client.meta.events.register("before-parse.s3", self._note_answer)

    def _note_answer(self, response_dict: Mapping[str, Any], **_: Any) -> None:
        """The SDK follows a bucket to its region, which other clients must be told."""
        self._note_date(response_dict["headers"])
        self._region = response_dict["headers"].get("x-amz-bucket-region") or self._region

    def _answer_in(self, error: Exception) -> Answer | None:
        from botocore import exceptions

        if isinstance(error, exceptions.ClientError):
            code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
            is_about_login = error.operation_name.startswith(("AssumeRole", "GetRoleCredentials"))
            words = f"{code} ({error.response['Error'].get('Message') or status})"
            return Answer(401 if is_about_login else status, words, code == "NoSuchBucket")
        if isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | exceptions.IncompleteReadError):
            return Answer(None, root_cause(error))
        if isinstance(error, exceptions.ParamValidationError):
            return Answer(400, str(error))
        return Answer(401, str(error)) if isinstance(error, exceptions.BotoCoreError) else None

    def _listing(self, prefix: str, is_deep: bool, limit: int | None) -> list[Entry]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._name,
            Prefix=prefix,
            PaginationConfig={"MaxItems": limit, "PageSize": limit},
            **({} if is_deep else {"Delimiter": "/"}),
        )
        found = []
        for page in pages:
            found += [_entry(each["Key"], each["Size"], each) for each in page.get("Contents") or ()]
            found += [Entry.folder(each["Prefix"]) for each in page.get("CommonPrefixes") or ()]
        if limit and not found and self._store.endpoint:
            # SeaweedFS counts emptied folders against the limit, and then reports the listing as complete.
            return self._listing(prefix, is_deep, None)[:limit]
        return found

    @request
    def head(self, key: str, /) -> Entry:
        found = self._client.head_object(Bucket=self._name, Key=key)
        return _entry(key, found["ContentLength"], found)

    @request
    def read(self, key: str, /, span: range | None = None) -> tuple[bytes, str]:
        from botocore.exceptions import HTTPClientError, IncompleteReadError

        part = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        for retries_left in reversed(range(limits.RETRIES + 1)):
            found = self._client.get_object(Bucket=self._name, Key=key, **part)
            # The SDK does not retry once a body has begun.
            with suppress(*(IncompleteReadError, HTTPClientError) * bool(retries_left)):
                content = found["Body"].read()
                break
        return content, found["ETag"]

    @request
    def write(self, key: str, /, source: IO[bytes], size: int) -> None:
        if size > ONE_REQUEST_BYTES:
            self._client.upload_fileobj(source, self._name, key, dict(self.encryption))
        else:
            self._client.put_object(Bucket=self._name, Key=key, Body=source, **self.encryption)

    @request
    def write_if(self, key: str, /, content: bytes, tag: str | None) -> str:
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        return str(
            self._client.put_object(Bucket=self._name, Key=key, Body=content, **condition, **self.encryption)["ETag"]
        )

    @request
    def copy_from(self, key: str, /, bucket: "S3Bucket", source: str) -> None:
        original = {"Bucket": bucket._name, "Key": source}
        head = bucket._client.head_object(**original)
        # A copy is encrypted as the bucket says, not as its source was, which Hadoop's own files may have decided.
        encryption = {name: head[name] for name in ENCRYPTION if name in head} or dict(self.encryption)
        if head["ContentLength"] > ONE_REQUEST_BYTES:
            self._client.copy(original, self._name, key, encryption, SourceClient=bucket._client)
        else:
            self._client.copy_object(CopySource=original, Bucket=self._name, Key=key, **encryption)

    @request
    def delete(self, key: str, /) -> None:
        self._client.delete_object(Bucket=self._name, Key=key)

    @request
    def delete_all(self, prefix: str, /) -> None:
        while found := self._listing(prefix, True, 1000):
            keys = {"Objects": [{"Key": entry.key} for entry in found]}
            for error in self._client.delete_objects(Bucket=self._name, Delete=keys).get("Errors", []):
                raise self._failure(error["Key"], Answer(403, f"it cannot be deleted: {error.get('Message')}"))

    @request
    def delta_options(self, key: str, /) -> dict[str, str]:
        """delta-rs looks in no profile and follows no redirect, so it is given what the SDK found."""
        keys = self._session.get_credentials().get_frozen_credentials()
        options = {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "session_token": keys.token,
            "endpoint_url": self._store.endpoint,
            "region": self._region,
            "allow_http": "true",
            "conditional_put": "etag",
            "server_side_encryption": self.encryption.get("ServerSideEncryption"),
            "sse_kms_key_id": self.encryption.get("SSEKMSKeyId"),
        }
        return {f"aws_{name}": value for name, value in options.items() if value}


def _entry(key: str, size: int, found: Mapping[str, Any]) -> Entry:
    modified = found.get("LastModified")
    return Entry(key, FileStatus(size, modified.timestamp() if modified else 0.0, found.get("ETag")), key.endswith("/"))
