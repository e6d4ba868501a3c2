"""The operator's only calls to the API server, on plain dictionaries."""

import json
from typing import Any

import urllib3
from kubernetes import client, config

from envelope_operator.resources import CONFIG_MAPS, Kind, Object

TIMEOUT_SECONDS = 30


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, connections: int) -> None:
        configuration = client.Configuration()
        try:
            config.load_config(client_configuration=configuration)
        except config.ConfigException as error:
            raise ApiError(0, f"there are no Kubernetes credentials: {error}") from None
        configuration.connection_pool_maxsize = connections
        self._client = client.ApiClient(configuration)

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._call("GET", kind, namespace, name, tolerate=404)

    def config_data(self, namespace: str, name: str) -> Object | None:
        config_map = self.get(CONFIG_MAPS, namespace, name)
        return config_map and (config_map.get("data") or {})

    def list(self, kind: Kind, namespace: str) -> list[Object]:
        return list((self._call("GET", kind, namespace) or {})["items"])

    def create(self, kind: Kind, body: Object) -> bool:
        """False if it exists already."""
        return self._call("POST", kind, body["metadata"]["namespace"], body=body, tolerate=409) is not None

    def delete(self, kind: Kind, namespace: str, name: str) -> None:
        self._call("DELETE", kind, namespace, name, tolerate=404)

    def merge(self, kind: Kind, namespace: str, name: str, patch: Object) -> None:
        self._call("PATCH", kind, namespace, name, patch, "application/merge-patch+json", tolerate=404)

    def replace_spec(self, kind: Kind, wanted: Object) -> None:
        """Only for objects that the operator made."""
        metadata, patch = wanted["metadata"], [{"op": "add", "path": "/spec", "value": wanted["spec"]}]
        self._call("PATCH", kind, metadata["namespace"], metadata["name"], patch, "application/json-patch+json", 404)

    def write_status(self, kind: Kind, resource: Object, status: Object) -> None:
        """Only the operator writes a status, so an edit to the rest of the resource is no conflict."""
        metadata = resource["metadata"]
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        name = f"{metadata['name']}/status"
        self._call("PATCH", kind, metadata["namespace"], name, patch, "application/json-patch+json", tolerate=404)

    def _call(
        self,
        method: str,
        kind: Kind,
        namespace: str,
        name: str = "",
        body: Any = None,
        content_type: str = "application/json",
        tolerate: int | None = None,
    ) -> Object | None:
        path = f"/{'apis' if kind.group else 'api'}/{kind.api_version}/namespaces/{namespace}/{kind.plural}/{name}"
        headers = {"Accept": "application/json", "Content-Type": content_type}
        query = [] if body is None else [("fieldManager", "envelope-operator")]
        request = self._client.param_serialize(
            method, path.rstrip("/"), None, query, headers, body, auth_settings=["BearerToken"]
        )
        try:
            response = self._client.call_api(*request, _request_timeout=TIMEOUT_SECONDS)
            data = response.read()
        except (client.ApiException, urllib3.exceptions.HTTPError) as error:
            raise ApiError(0, f"the API server cannot be reached: {error}") from None
        if response.status == tolerate:
            return None
        answer: Object = json.loads(data) if data.startswith(b"{") else {"message": data.decode(errors="replace")}
        if response.status >= 300:
            raise ApiError(response.status, str(answer.get("message", "")).strip())
        return answer
