"""The validating webhook. Every replica serves it, and it reads nothing but the request."""

import json
import logging
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.loading.pipelines import read_target
from envelope_engine.spec.model.manifests import RUN_KIND, TARGET_KIND
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_operator.admission import certificate
from envelope_operator.admission.rules import admit, manifest_of
from envelope_operator.admission.validation_cache import effort_of, hand_over
from envelope_operator.kube.api import Api, ApiError
from envelope_operator.model.resources import WEBHOOKS, Object
from envelope_operator.model.settings import Settings

log = logging.getLogger(__name__)

# An old and a new version of the largest resource that the API server takes.
MAX_BODY_BYTES = 7 << 20
# About a second's work.
MAX_EFFORT = 300_000
IDLE_SECONDS, TRUST_CHECK_SECONDS = 120, 30


def review(request: Object, settings: Settings) -> Object:
    """The `response` of an AdmissionReview."""
    resource, answer = request["object"], {"uid": request["uid"], "allowed": True}
    resource["metadata"]["namespace"] = request["namespace"]
    try:
        manifest = manifest_of(resource)
        if manifest.kind == TARGET_KIND:
            read_target(manifest)
        elif manifest.kind == RUN_KIND:
            RunRequestSpec.read(manifest.spec)
        elif effort_of(manifest) > MAX_EFFORT:
            return answer | {"warnings": ["it is too large to validate now; its status will say if it is invalid"]}
        # The ConfigMap may be applied next.
        elif not any(key.startswith("configFrom") for key in manifest.spec):
            hand_over(manifest, admit(manifest, [], settings))
    except ConfigError as error:
        return answer | {"allowed": False, "status": {"code": 400, "message": str(error)}}
    return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address: str, settings: Settings) -> None:
        host, _, port = address.rpartition(":")
        super().__init__((host, int(port)), _Handler)
        self.settings, self.tls = settings, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # The handshake is left to the connection's own thread.
        self.socket = self.tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def handle_error(self, *_: Any) -> None:
        log.warning("A request to the webhook failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, timeout, disable_nagle_algorithm, wbufsize = "HTTP/1.1", IDLE_SECONDS, True, -1

    def do_POST(self) -> None:
        if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
            self.send_error(413)
            return
        response = review(json.loads(self.rfile.read(length))["request"], self.server.settings)
        body = json.dumps(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        ).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def serve_webhook(configuration: str, address: str, settings: Settings) -> None:
    """Until the API server trusts this replica, it lets resources pass unchecked."""
    api = Api(connections=1)
    try:
        server = _Server(address, settings)
    except OSError as error:
        log.warning("The webhook cannot listen on %s: %s", address, error)
        return

    def stay_trusted() -> None:
        pem = b""
        while True:
            pause = 1
            try:
                if found := api.get(WEBHOOKS, None, configuration):
                    client_config = found["webhooks"][0]["clientConfig"]
                    pem = pem or certificate.issue(client_config, server.tls)
                    if certificate.trust(client_config, pem) and not api.replace(WEBHOOKS, found):
                        continue
                    pause = TRUST_CHECK_SECONDS
            except ApiError as error:
                log.warning("The webhook's configuration cannot be reached: %s", error)
            time.sleep(pause)

    for work in (stay_trusted, server.serve_forever):
        threading.Thread(target=work, name="webhook", daemon=True).start()
