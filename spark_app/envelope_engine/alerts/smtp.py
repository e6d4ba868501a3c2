"""Sending mail."""

import smtplib
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from typing import Self
from urllib.parse import unquote, urlsplit

from envelope_engine.alerts.errors import TIMEOUT_SECONDS, DeliveryError
from envelope_engine.alerts.oauth import OAuthClient

URL_VARIABLE, SENDER_VARIABLE = "ENVELOPE_SMTP_URL", "ENVELOPE_SMTP_FROM"
PORTS = {"smtp": 587, "smtps": 465, "smtp+insecure": 25}
LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Mailer:
    scheme: str
    host: str
    port: int
    sender: str
    user: str = ""
    password: str = field(default="", repr=False)
    oauth: OAuthClient | None = None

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
        return cls(
            url.scheme, url.hostname, port, sender, user, unquote(url.password or ""), OAuthClient.of(environment)
        )

    def send(self, message: EmailMessage, recipients: Sequence[str]) -> dict[str, DeliveryError]:
        """Gives the recipients that did not get it. It raises if the server cannot be used at all."""
        name = f"the SMTP server {self.host}:{self.port}"
        try:
            with closing(self._connect()) as server:
                server.ehlo_or_helo_if_needed()
                if self.scheme == "smtp" and (self.host not in LOOPBACK or server.has_extn("starttls")):
                    server.starttls(context=ssl.create_default_context())
                self._log_in(server)
                answers = server.send_message(message, to_addrs=recipients)
                with suppress(OSError):  # The mail has been taken.
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            # After 421 the server hangs up, and the other recipients get nothing either.
            answers = {to: error.recipients.get(to, (421, b"the server hung up")) for to in recipients}
        except smtplib.SMTPDataError as error:
            answers = dict.fromkeys(recipients, (error.smtp_code, bytes(error.smtp_error)))  # type: ignore[arg-type]
        except (OSError, ValueError) as error:  # smtplib's errors are OSErrors.
            raise DeliveryError(f"{name} did not take the mail: {error}") from None
        return {
            to: DeliveryError(f"{name} answered {code} {said.decode(errors='replace')[:200]}", is_lasting=code >= 500)
            for to, (code, said) in answers.items()
        }

    def _log_in(self, server: smtplib.SMTP) -> None:
        if self.oauth:
            proof = f"user={self.user or self.sender}\1auth=Bearer {self.oauth.access_token()}\1\1"
            server.ehlo_or_helo_if_needed()
            try:
                # A challenge describes a refusal, and takes an empty answer.
                server.auth("XOAUTH2", lambda challenge=None: proof if challenge is None else "")
            except smtplib.SMTPAuthenticationError:
                self.oauth.forget_token()
                raise
        elif self.user:
            server.login(self.user, self.password)

    def _connect(self) -> smtplib.SMTP:
        if self.scheme == "smtps":
            return smtplib.SMTP_SSL(self.host, self.port, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context())
        return smtplib.SMTP(self.host, self.port, timeout=TIMEOUT_SECONDS)
