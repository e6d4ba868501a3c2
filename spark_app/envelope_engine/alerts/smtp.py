"""Sending mail."""

import smtplib
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.message import EmailMessage
from typing import Self
from urllib.parse import unquote, urlsplit

URL_VARIABLE, SENDER_VARIABLE = "ENVELOPE_SMTP_URL", "ENVELOPE_SMTP_FROM"
PORTS = {"smtp": 587, "smtps": 465, "smtp+insecure": 25}
LOOPBACK = ("localhost", "127.0.0.1", "::1")
TIMEOUT_SECONDS = 20


class DeliveryError(Exception):
    pass


@dataclass(frozen=True)
class Mailer:
    scheme: str
    host: str
    port: int
    sender: str
    user: str = ""
    password: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self | None:
        if not (written := environment.get(URL_VARIABLE, "").strip()):
            return None
        try:
            url = urlsplit(written)
            port = url.port or PORTS[url.scheme]
            if url.scheme not in PORTS or not url.hostname or url.path.strip("/") or url.query or url.fragment:
                raise ValueError
        except (ValueError, KeyError):
            raise DeliveryError(
                f"{URL_VARIABLE} must look like smtp://user:password@host:587, with the scheme {', '.join(PORTS)}, "
                "and with special characters in the password percent-encoded"
            ) from None
        user = unquote(url.username or "")
        sender = environment.get(SENDER_VARIABLE) or (user if "@" in user else "envelope@localhost")
        return cls(url.scheme, url.hostname, port, sender, user, unquote(url.password or ""))

    def send(self, message: EmailMessage, recipients: Sequence[str]) -> list[str]:
        """Gives the recipients that the server refused."""
        try:
            with self._connect() as server:
                server.ehlo_or_helo_if_needed()
                if self.scheme == "smtp" and (self.host not in LOOPBACK or server.has_extn("starttls")):
                    server.starttls(context=ssl.create_default_context())
                if self.user:
                    server.login(self.user, self.password)
                return sorted(server.send_message(message, to_addrs=recipients))
        except smtplib.SMTPRecipientsRefused as error:
            # Trying again would only hold up later alerts, unless the server said that it might help.
            if all(code >= 500 for code, _ in error.recipients.values()):
                return sorted(error.recipients)
            raise DeliveryError(f"the SMTP server {self.host}:{self.port} put the recipients off") from None
        except (OSError, ValueError) as error:  # smtplib's errors are OSErrors.
            raise DeliveryError(f"the SMTP server {self.host}:{self.port} did not take the mail: {error}") from None

    def _connect(self) -> smtplib.SMTP:
        if self.scheme == "smtps":
            return smtplib.SMTP_SSL(self.host, self.port, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context())
        return smtplib.SMTP(self.host, self.port, timeout=TIMEOUT_SECONDS)
