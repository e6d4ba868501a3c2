"""Each cloud's ways to log in, and S3's regions. Stand-ins on loopback issue the tokens and keep the regions."""

import base64
import hashlib
import json
import os
import ssl
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import trustme

from envelope_engine.connectors.delta.snapshots import Snapshot
from envelope_engine.runtime.machine import cache_folder, java
from support import azurite, seaweed
from support.clouds import TableInCloud, located, only, use
from support.invalid import ONE
from support.pipelines import pipeline, read, rows, save, write
from support.processes import envelope
from support.s3_proxy import S3Proxy
from support.stores import records

pytestmark = pytest.mark.spark_cases(0)
spark = pytest.mark.spark
REGION, POD_TOKEN, SECRET = "eu-west-1", "dummy-token-of-the-pod", "dummy-client-secret"


def in_a_process(document, runtime):
    """A JVM reads its environment only when it starts."""
    return envelope("run", save(document), "--runtime", runtime)


def writing(prefix):
    in_delta = {"planner.type": "append", "output": {"type": "delta", "path": prefix / "table"}}
    return pipeline({"a": read(prefix / "in.csv") | write(prefix / "out"), "b": ONE | in_delta})


def check_every_client_gets_in(prefix, runtime):
    prefix.put("in.csv", b"n\n7\n")
    done = in_a_process(writing(prefix), runtime)
    assert done.returncode == 0, done.stderr
    assert (rows(prefix.download("out", "copy")), len(prefix.files("table/_delta_log/"))) == ([("7",)], 1)


class Issuer(S3Proxy):
    """Stands in for a cloud's token service. It gives a token for a request with any of the `proofs`."""

    def __init__(self, tls, token, *proofs):
        super().__init__("", tls)
        self.token, self.proofs = token, set(proofs)

    def answer(self, method, path, headers, body):
        kind, given = [("Content-Type", "application/json")], {value for _, value in parse_qsl(body.decode())}
        if method == "GET":
            tenant = f"{self.endpoint}/{path.split('/')[1]}"
            ends = {f"{name}_endpoint": f"{tenant}/oauth2/v2.0/{name}" for name in ("token", "authorization")}
            return 200, kind, json.dumps(ends | {"issuer": f"{tenant}/v2.0"}).encode()
        if not given & self.proofs:
            return 401, kind, b'{"error": "invalid_client", "error_description": "unknown proof"}'
        token = {"access_token": self.token, "token_type": "Bearer", "expires_in": 3600, "issued_token_type": "token"}
        return 200, kind, json.dumps(token).encode()


@pytest.fixture
def tls(runtime, monkeypatch):
    """A server's context, whose certificate Python, delta-rs and Java trust."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path("authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    context.load_cert_chain("server.pem")
    use(monkeypatch, dict.fromkeys(("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"), Path("authority.pem").absolute()))
    if runtime == "spark":
        keytool = [Path(java()).resolve().with_name("keytool"), "-importcert", "-noprompt", "-file", "authority.pem"]
        subprocess.run([*keytool, "-keystore", "trusted", "-storepass", "changeit"], check=True, capture_output=True)
        trust = f"-Djavax.net.ssl.trustStore={Path('trusted').absolute()} -Djavax.net.ssl.trustStorePassword=changeit"
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"{os.environ['JAVA_TOOL_OPTIONS']} {trust}")
    Path("token").write_text(POD_TOKEN)
    return context


def entra_token():
    """Azurite checks its claims and not its signature."""
    now = int(time.time())
    claims = {"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/t/", "iat": now, "nbf": now - 60}
    parts = ({"alg": "RS256", "typ": "JWT"}, claims | {"exp": now + 3600}, "unsigned")
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


@pytest.mark.soak
@pytest.mark.parametrize("login", ["workload identity", "service principal"])
def test_an_identity_in_entra(tmp_path, monkeypatch, runtime, tls, login):
    with azurite.Azurite(tmp_path, "server.pem") as server, Issuer(tls, entra_token(), POD_TOKEN, SECRET) as issuer:
        use(monkeypatch, azurite.environment(server.endpoint, login=""))
        use(monkeypatch, {"AZURE_AUTHORITY_HOST": issuer.endpoint, "AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c"})
        in_a_pod = {"AZURE_FEDERATED_TOKEN_FILE": tmp_path / "token"}
        use(monkeypatch, in_a_pod if login == "workload identity" else {"AZURE_CLIENT_SECRET": SECRET})
        check_every_client_gets_in(prefix := server.new_prefix(), runtime)
        issuer.proofs = set()
        check_is_refused(prefix, runtime, "unknown proof")


def check_is_refused(prefix, runtime, words):
    before, done = prefix.files(), in_a_process(writing(prefix), runtime)
    assert (done.returncode, prefix.files(), words in done.stderr) == (1, before, True), done.stderr
    assert "no access to" in done.stderr
    assert not any(secret in done.stdout + done.stderr for secret in (POD_TOKEN, SECRET, "Traceback"))


@only("azure")
def test_a_shared_access_signature(cloud, monkeypatch, runtime):
    from azure.storage.blob import generate_container_sas

    until = datetime.now(UTC) + timedelta(hours=1)
    signature = generate_container_sas(azurite.ACCOUNT, "lake", azurite.KEY, permission="racwdl", expiry=until)
    use(monkeypatch, azurite.environment(cloud.endpoint, login="") | {"AZURE_STORAGE_SAS_TOKEN": f"?{signature}"})
    check_every_client_gets_in(cloud, runtime)
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", f"{signature.partition('&sig=')[0]}&sig={SECRET}")
    check_is_refused(cloud, runtime, "Azure Storage at")


@only("gcs")
@pytest.mark.parametrize(
    ("kind", "runtime"),
    # Google's Java client federates only through a server with a certificate of Google's.
    [
        ("external_account", "native"),
        ("service_account", "native"),
        pytest.param("service_account", "spark", marks=spark),
    ],
)
def test_googles_application_default_credentials(cloud, monkeypatch, runtime, kind):
    Path("token").write_text(POD_TOKEN)

    class Guard(S3Proxy):
        def answer(self, method, path, headers, body):
            is_known = headers.get("Authorization") == "Bearer issued"
            return super().answer(method, path, headers, body) if is_known else (401, [], b"{}")

    signed = "urn:ietf:params:oauth:grant-type:jwt-bearer"
    with Issuer(None, "issued", POD_TOKEN, signed) as issuer, Guard(cloud.endpoint) as guard:
        federated = {
            "audience": "//iam.example.com/pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{issuer.endpoint}/token",
            "credential_source": {"file": str(Path("token").absolute())},
        }
        key = {"client_email": "a@example.com", "token_uri": f"{issuer.endpoint}/token", "private_key": rsa_key()}
        key |= dict.fromkeys(("client_id", "private_key_id", "project_id"), "dummy")
        Path("login.json").write_text(json.dumps({"type": kind} | (key if kind == "service_account" else federated)))
        use(monkeypatch, cloud.server.environment(guard.endpoint))
        use(monkeypatch, {"GOOGLE_APPLICATION_CREDENTIALS": Path("login.json").absolute()})
        check_every_client_gets_in(cloud, runtime)
        issuer.proofs = set()
        check_is_refused(cloud, runtime, "unknown proof")


def rsa_key():
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()


class Amazon(S3Proxy):
    """Stands in for S3's regions, and for the portal of IAM Identity Center."""

    redirects = False

    def answer(self, method, path, headers, body):
        if path.startswith("/federation/credentials") and headers["x-amz-sso_bearer_token"] == POD_TOKEN:
            keys = {"accessKeyId": seaweed.KEY, "secretAccessKey": seaweed.SECRET, "sessionToken": ""}
            return 200, [], json.dumps({"roleCredentials": keys | {"expiration": 4 * 10**12}}).encode()
        if f"/{REGION}/s3/" in headers.get("Authorization", ""):
            return super().answer(method, path, headers, body)
        error = b"<Error><Code>PermanentRedirect</Code></Error>" * (method != "HEAD")
        return (301, [("x-amz-bucket-region", REGION)], error) if self.redirects else (400, [], b"")


@pytest.fixture
def amazon(s3, monkeypatch):
    with Amazon(s3.endpoint) as between:
        use(monkeypatch, {"AWS_ENDPOINT_URL": between.endpoint})
        yield between


def test_a_bucket_in_another_region(s3, amazon, runtime):
    amazon.redirects = True
    check_every_client_gets_in(s3, runtime)


def test_an_sso_profile_and_its_region(s3, amazon, tmp_path, monkeypatch, runtime):
    Path("config").write_text(
        f"[profile team]\nregion = {REGION}\nsso_session = team\nsso_account_id = 1\nsso_role_name = loader\n"
        f"[sso-session team]\nsso_start_url = https://sso.example.com\nsso_region = {REGION}\n"
    )
    (cache := Path(".aws/sso/cache")).mkdir(parents=True)
    login = {"accessToken": POD_TOKEN, "expiresAt": "2099-01-01T00:00:00Z"}
    (cache / f"{hashlib.sha1(b'team').hexdigest()}.json").write_text(json.dumps(login))
    for name in ("AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    use(monkeypatch, {"XDG_CACHE_HOME": cache_folder().parent})
    use(monkeypatch, {"HOME": tmp_path, "AWS_CONFIG_FILE": tmp_path / "config", "AWS_PROFILE": "team"})
    check_every_client_gets_in(s3, runtime)


@only("s3")
def test_a_delta_table_that_was_opened_long_ago_gets_the_latest_token(request, cloud, monkeypatch):
    TableInCloud(request, "delta native").apply("append", records((1, 1, "a")))
    folder = located(cloud / "table")
    with S3Proxy(cloud.endpoint) as first, monkeypatch.context() as at_first:
        login = folder.object_store_options() | {"aws_endpoint_url": first.endpoint}
        at_first.setattr(type(folder), "object_store_options", lambda _: login)
        snapshot = Snapshot.of(folder)
        first.meddle = lambda *_: (403, "ExpiredToken")
    assert len(snapshot.commit_notes()) == 1
