"""Stands between a client and an object store's server, to watch requests and to disturb them."""

import http.client
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class S3Proxy:
    def __init__(self, endpoint, tls=None):
        self.tls = tls
        self.upstream, self.requests = urlsplit(endpoint).netloc, []
        # Gets the method, the path and a function that passes the request on. It may give a status and an error code.
        self.meddle = lambda *_: None

    def answer(self, method, path, headers, body):
        with closing(http.client.HTTPConnection(self.upstream)) as connection:
            connection.request(method, path, body, dict(headers))
            found = connection.getresponse()
            return found.status, found.getheaders(), found.read()

    def __enter__(self):
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def content(self):
                if self.headers.get("Transfer-Encoding") != "chunked":
                    return self.rfile.read(int(self.headers.get("Content-Length", 0)))
                del self.headers["Transfer-Encoding"]
                chunks = []
                while not chunks or chunks[-1]:
                    chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
                return b"".join(chunks)

            def relay(self):
                body, answers = self.content(), []
                proxy.requests.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))

                def forward():
                    answers.append(proxy.answer(self.command, self.path, self.headers, body))

                if error := proxy.meddle(self.command, self.path, forward):
                    answers.append((error[0], [], f"<Error><Code>{error[1]}</Code></Error>".encode()))
                elif not answers:
                    forward()
                status, headers, content = answers[-1]
                self.send_response_only(status)
                kept = {name.title(): value for name, value in headers if name.lower() != "transfer-encoding"}
                for name, value in ({"Content-Length": len(content)} | kept).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.socket.listen(128)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        self.endpoint = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.socket.close()
