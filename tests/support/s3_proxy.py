"""Stands between a client and the S3 server, to watch requests and to disturb them."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class S3Proxy:
    def __init__(self, endpoint):
        self.upstream, self.requests = urlsplit(endpoint).netloc, []
        # Gets the method, the path and a function that passes the request on. It may give a status and an error code.
        self.meddle = lambda *_: None

    def __enter__(self):
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def relay(self):
                body, answers = self.rfile.read(int(self.headers.get("Content-Length", 0))), []
                proxy.requests.append((self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))

                def forward():
                    connection = http.client.HTTPConnection(proxy.upstream)
                    connection.request(self.command, self.path, body, dict(self.headers))
                    answer = connection.getresponse()
                    answers.append((answer.status, answer.getheaders(), answer.read()))
                    connection.close()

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
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.socket.close()
