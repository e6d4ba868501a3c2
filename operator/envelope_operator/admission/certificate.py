"""The webhook's certificate. Each replica makes its own, keeps the key in memory, and tells the API server."""

import base64
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from envelope_operator.model.resources import Object

# Of the other replicas and of earlier ones. One that finds its own gone adds it again.
CERTIFICATES_KEPT = 10
PEM_START = b"-----BEGIN"


def _name_of(client_config: Object) -> x509.GeneralName:
    if service := client_config.get("service"):
        return x509.DNSName(f"{service['name']}.{service['namespace']}.svc")
    host = urlsplit(client_config["url"]).hostname or ""
    return x509.IPAddress(ip_address(host)) if host[-1].isdecimal() or ":" in host else x509.DNSName(host)


def issue(client_config: Object, context: ssl.SSLContext) -> bytes:
    """Loads a new self-signed certificate into the context, and gives it as PEM."""
    key, serial, now = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number(), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"envelope-operator-{serial:x}"[:40])])
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), serial, now - timedelta(1), now + timedelta(3650)
    )
    builder = builder.add_extension(x509.SubjectAlternativeName([_name_of(client_config)]), critical=False)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    with tempfile.NamedTemporaryFile() as file:
        form = serialization.PrivateFormat.PKCS8
        file.write(pem + key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
        file.flush()
        context.load_cert_chain(file.name)
    return pem


def trust(client_config: Object, pem: bytes) -> bool:
    """Adds it to the bundle, and says whether it was lacking."""
    bundle = base64.b64decode(client_config.get("caBundle", ""))
    if pem in bundle:
        return False
    others = [PEM_START + each for each in bundle.split(PEM_START)[1:]][1 - CERTIFICATES_KEPT :]
    client_config["caBundle"] = base64.b64encode(b"".join([*others, pem])).decode()
    return True
