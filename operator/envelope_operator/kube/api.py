"""The operator's only calls to the API server, on plain dictionaries."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3
from kubernetes import client, config

from envelope_operator.model.resources import CONFIG_MAPS, PODS, Kind, Object

TIMEOUT_SECONDS = 30
PAGE = 100
# A watch can die silently behind a load balancer.
WATCH_SECONDS = 300
# A new RoleBinding takes a moment to count.
PAUSES_FOR_RIGHTS = (0.01, 0.05, 0.5)
# By default the server looks for unknown fields only to warn of them, in a header that nobody here reads.
WRITING = {"fieldManager": "envelope-operator", "fieldValidation": "Ignore"}


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, connections: int, timeout: float = TIMEOUT_SECONDS) -> None:
        configuration = client.Configuration()
        try:
            config.load_config(client_configuration=configuration)
        except config.ConfigException as error:
            raise ApiError(0, f"there are no Kubernetes credentials: {error}") from None
        configuration.connection_pool_maxsize = connections
        configuration.retries = 0
        # Until it is set, the client looks for it in the environment at each request.
        configuration.proxy = configuration.proxy
        self._client = client.ApiClient(configuration)
        # The client would look for this pool again at each request, and walk the whole body.
        self._pool = self._client.rest_client.pool_manager.connection_from_url(configuration.host)
        # HTTPS goes through a tunnel. For plain HTTP, a proxy needs the whole URL.
        is_forwarded = self._pool.proxy and configuration.host.startswith("http:")
        self._root = (configuration.host if is_forwarded else urlsplit(configuration.host).path).rstrip("/")
        self._timeout = timeout
        # Called when a right is lacking in a namespace. It says whether to try again.
        self.claim_rights: Callable[[str], bool] = lambda _: False

    def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        return self._call("GET", kind, namespace, name, tolerate=404)

    def config_data(self, namespace: str, name: str) -> Object | None:
        config_map = self.get(CONFIG_MAPS, namespace, name)
        return config_map and (config_map.get("data") or {})

    def log_tail(self, namespace: str, pod: str, container: str, lines: int) -> str:
        """Empty if it cannot be had, as when the node is gone."""
        query = {"container": container, "tailLines": str(lines), "limitBytes": "200000"}
        with suppress(ApiError):
            if (
                response := self._request("GET", PODS, namespace, f"{pod}/log", None, "text/plain", query)
            ).status == 200:
                return str(response.data.decode(errors="replace"))
        return ""

    def list(self, kind: Kind, namespace: str | None, **selectors: str) -> Iterator[Object]:
        return (item for page in self.pages(kind, namespace, **selectors) for item in page["items"])

    def watch(self, kind: Kind, namespace: str, version: str, **selectors: str) -> Iterator[Object]:
        """The events after that version, for some minutes."""
        query = selectors | {"watch": "1", "resourceVersion": version, "timeoutSeconds": str(WATCH_SECONDS)}
        try:
            with closing(self._request("GET", kind, namespace, "", None, "application/json", query)) as response:
                for event in map(json.loads, response):
                    if event.get("type", "ERROR") == "ERROR":
                        raise ApiError(response.status, f"the watch of {kind.plural} in {namespace} was refused")
                    yield event
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise ApiError(0, f"the watch of {kind.plural} in {namespace} broke: {error}") from None

    def pages(self, kind: Kind, namespace: str | None, **selectors: str) -> Iterator[Object]:
        """A kind that is not installed has none."""
        query = selectors | {"limit": str(PAGE)}
        while page := self._call("GET", kind, namespace, query=query, tolerate=404):
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def create(self, kind: Kind, body: Object) -> Object | None:
        """None if it exists already."""
        return self._call("POST", kind, body["metadata"]["namespace"], body=body, tolerate=409)

    def replace(self, kind: Kind, body: Object) -> Object | None:
        """None if it has changed since it was read."""
        return self._call("PUT", kind, body["metadata"].get("namespace"), body["metadata"]["name"], body, tolerate=409)

    def delete(self, kind: Kind, namespace: str, name: str, pods_first: bool = False, uid: str | None = None) -> None:
        options = {"propagationPolicy": "Foreground" if pods_first else "Background", "preconditions": {"uid": uid}}
        self._call("DELETE", kind, namespace, name, options, tolerate=404)

    def merge(self, kind: Kind, namespace: str, name: str, patch: Object) -> Object | None:
        return self._call("PATCH", kind, namespace, name, patch, "application/merge-patch+json", tolerate=404)

    def replace_spec(self, kind: Kind, wanted: Object) -> Object | None:
        """Only for objects that the operator made."""
        return self._patch(kind, wanted["metadata"], "", [{"op": "add", "path": "/spec", "value": wanted["spec"]}])

    def write_status(self, kind: Kind, resource: Object, status: Object, only_if_unchanged: bool) -> Object | None:
        """None if the resource is gone."""
        metadata = resource["metadata"]
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        if only_if_unchanged:
            patch[0] = {"op": "add", "path": "/metadata/resourceVersion", "value": metadata["resourceVersion"]}
        return self._patch(kind, metadata, "/status", patch)

    def _patch(self, kind: Kind, metadata: Object, part: str, patch: object) -> Object | None:
        name = metadata["name"] + part
        return self._call("PATCH", kind, metadata["namespace"], name, patch, "application/json-patch+json", 404)

    def _call(
        self,
        method: str,
        kind: Kind,
        namespace: str | None,
        name: str = "",
        body: Any = None,
        content_type: str = "application/json",
        tolerate: int | None = None,
        query: dict[str, str] | None = None,
    ) -> Object | None:
        response = self._request(method, kind, namespace, name, body, content_type, query or {})
        for pause in PAUSES_FOR_RIGHTS if namespace else ():
            if not (response.status == 403 and b" cannot " in response.data and self.claim_rights(namespace or "")):
                break
            time.sleep(pause)
            response = self._request(method, kind, namespace, name, body, content_type, query or {})
        if response.status == tolerate:
            return None
        data = response.data
        answer: Object = json.loads(data) if data.startswith(b"{") else {"message": data.decode(errors="replace")}
        if response.status >= 300:
            raise ApiError(response.status, str(answer.get("message", "")).strip())
        return answer

    def _request(
        self,
        method: str,
        kind: Kind,
        namespace: str | None,
        name: str,
        body: Any,
        content_type: str,
        query: dict[str, str],
    ) -> Any:
        scope = f"namespaces/{namespace}/" if namespace else ""
        path = f"/{'apis' if kind.group else 'api'}/{kind.api_version}/{scope}{kind.plural}/{name}".rstrip("/")
        headers = {"Accept": "application/json, */*", "Content-Type": content_type} | self._client.default_headers
        headers |= {each["key"]: each["value"] for each in self._client.configuration.auth_settings().values()}
        url = f"{self._root}{path}?{urlencode(query if body is None or method == 'DELETE' else query | WRITING)}"
        content, is_watch = None if body is None else json.dumps(body), "watch" in query
        timeout = self._timeout + WATCH_SECONDS * is_watch
        try:
            return self._pool.urlopen(
                method, url, content, headers, assert_same_host=False, timeout=timeout, preload_content=not is_watch
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the API server cannot be reached: {error}") from None
