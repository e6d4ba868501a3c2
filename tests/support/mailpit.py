"""A real SMTP server that keeps what it receives."""

import email
import email.policy
import json
from urllib.request import ProxyHandler, Request, build_opener

from support import tools
from support.processes import eventually, free_port, kill, start


class Mailpit:
    def __init__(self, folder, *options, host="127.0.0.1"):
        self.folder, self.options, self.host = folder, options, host
        self.smtp_port, self.http_port = free_port(), free_port()
        self.url = f"smtp://{host}:{self.smtp_port}"

    def __enter__(self):
        command = [
            tools.program("mail", "mailpit"),
            f"--smtp={self.host}:{self.smtp_port}",
            f"--listen=127.0.0.1:{self.http_port}",
            f"--database={self.folder / 'mail.db'}",
            "--disable-version-check",
            "--smtp-disable-rdns",
            *self.options,
        ]
        self.process = start(command, self.folder / "mailpit.log")
        eventually(lambda: self._call("messages"))
        return self

    def __exit__(self, *_):
        kill(self.process)

    def _call(self, path, method="GET"):
        request = Request(f"http://127.0.0.1:{self.http_port}/api/v1/{path}", method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=10) as response:
            return response.read()

    def messages(self):
        """Oldest first."""
        listed = json.loads(self._call("messages?limit=1000"))["messages"]
        raw = (self._call(f"message/{message['ID']}/raw") for message in reversed(listed))
        return [email.message_from_bytes(message, policy=email.policy.default) for message in raw]

    def clear(self):
        self._call("messages", "DELETE")
