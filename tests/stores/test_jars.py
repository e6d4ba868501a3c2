"""Fetching connector jars from a mirror."""

import base64
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.jvm import jars

CONTENT = b"not really a jar"
JAR = jars.Jar("com.example", "thing", "1.0", hashlib.sha256(CONTENT).hexdigest())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
        found = self.path == "/maven/com/example/thing/1.0/thing-1.0.jar"
        self.send_response(401 if not known else 200 if found else 404)
        self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(CONTENT)

    do_HEAD = do_GET


@pytest.fixture
def mirror(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv(jars.MIRROR, f"http://me:p%40ss@127.0.0.1:{server.server_port}/maven")
        yield
        server.shutdown()


def test_a_jar_comes_from_the_mirror_only_with_the_pinned_checksum(mirror, tmp_path):
    with pytest.raises(RunError, match="does not have the expected checksum"):
        jars.fetch([jars.Jar("com.example", "thing", "1.0", "0" * 64)], tmp_path)
    assert not list(tmp_path.iterdir())
    assert [path.read_bytes() for path in jars.fetch([JAR], tmp_path)] == [CONTENT]
    with pytest.raises(RunError, match=r"thing-2\.0\.jar could not be downloaded from the mirror in \w+: 404"):
        jars.fetch([jars.Jar("com.example", "thing", "2.0", "")], tmp_path)


def test_a_mirror_that_cannot_be_reached_is_named(monkeypatch, refusing_port, tmp_path):
    monkeypatch.setenv(jars.MIRROR, f"http://127.0.0.1:{refusing_port}")
    with pytest.raises(RunError, match="Connection refused"):
        jars.fetch([JAR], tmp_path)
