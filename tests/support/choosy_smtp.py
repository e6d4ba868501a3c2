"""An SMTP server, on aiosmtpd, whose answers a test chooses. With a token, it demands XOAUTH2 as Microsoft 365 does."""

import base64
import email
import email.policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.processes import free_port


class ChoosySmtp:
    def __init__(self, token=None):
        port = free_port()
        self.url, self.token = f"smtp://127.0.0.1:{port}", token
        # By recipient or for "DATA", an answer such as "451 later".
        self.answers, self.received = {}, []
        self._controller = Controller(self, "127.0.0.1", port, auth_require_tls=False)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def auth_XOAUTH2(self, server, arguments):
        proof = f"user=bot@example.com\1auth=Bearer {self.token}\1\1"
        return AuthResult(success=base64.b64decode(arguments[1]).decode() == proof, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.token and not session.authenticated:
            return "530 log in first"
        envelope.rcpt_tos += [address] * (address not in self.answers)
        return self.answers.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.answers:
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.received.append((envelope.rcpt_tos, mail))
        return self.answers.get("DATA", "250 OK")

    def subjects_for(self, address):
        return [mail["Subject"].split(": ", 1)[1] for recipients, mail in self.received if address in recipients]
