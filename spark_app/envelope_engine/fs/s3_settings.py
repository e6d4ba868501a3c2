"""Which object store a run uses, and as whom."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

from envelope_engine.core.errors import RunError

ENCRYPTION = ("ServerSideEncryption", "SSEKMSKeyId")
ENCRYPTIONS = {"AES256": "AES256", "SSE-KMS": "aws:kms", "DSSE-KMS": "aws:kms:dsse"}
HADOOP_S3 = "spark.hadoop.fs.s3a."


@dataclass(frozen=True, repr=False)
class S3Settings:
    """What is unset, each client finds as the AWS SDKs do: in the environment, a profile or the pod's identity."""

    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None
    # Hadoop's keys, without `spark.hadoop.fs.s3a.`.
    hadoop: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, spark_conf: Mapping[str, str]) -> Self:
        """Hadoop's keys, which Envelope's files use, come before the environment."""
        hadoop = {key.removeprefix(HADOOP_S3): value for key, value in spark_conf.items() if key.startswith(HADOOP_S3)}

        def setting(key: str, *variables: str) -> str | None:
            return hadoop.get(key) or next(filter(None, map(os.getenv, variables)), None)

        endpoint = setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if endpoint and "://" not in endpoint:
            endpoint = f"{'http' if setting('connection.ssl.enabled') == 'false' else 'https'}://{endpoint}"
        region = setting("endpoint.region", "AWS_REGION", "AWS_DEFAULT_REGION") or (endpoint and "us-east-1")
        return cls(endpoint, region, setting("access.key"), setting("secret.key"), setting("session.token"), hadoop)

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

    def credentials(self) -> dict[str, str | None]:
        """As the AWS SDK finds them, for a client that looks in fewer places."""
        if self.access_key:
            return {"access_key_id": self.access_key, "secret_access_key": self.secret_key, "session_token": self.token}
        if (found := _sdk_credentials(os.getenv("AWS_ACCESS_KEY_ID"))) is None:
            raise RunError(
                "there are no credentials for S3; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile"
            )
        now = found.get_frozen_credentials()
        return {"access_key_id": now.access_key, "secret_access_key": now.secret_key, "session_token": now.token}

    def explain(self, error: BaseException) -> str | None:
        for each in (error, error.__cause__):
            if type(each).__module__.startswith("botocore"):
                where = f"S3 at {self.endpoint}" if self.endpoint else "S3"
                return f"{where}: {each}; check the path, the bucket, and the AWS_ variables or Hadoop's fs.s3a keys"
        return None


@cache
def _sdk_credentials(_key_in_environment: str | None) -> Any:
    """Caching is safe, because botocore's object fetches new temporary keys before its old ones expire."""
    import botocore.session  # Slow to import, and most runs do not need it.

    return botocore.session.Session().get_credentials()
