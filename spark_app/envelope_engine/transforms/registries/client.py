"""A schema registry, by Confluent's REST API. Only the driver asks it, so no password enters a query's plan."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote
from weakref import WeakKeyDictionary

from envelope_engine.core.errors import RunError
from envelope_engine.runtime.session import Session
from envelope_engine.sdk.context import Context
from envelope_engine.spec.options.schema_registries import ReadingRegistryOptions, RegistryOptions

if TYPE_CHECKING:
    from requests import Response

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
# The registry's own codes. A 404 without one comes from a wrong URL or a proxy.
NO_SUBJECT, NO_VERSION, NO_SCHEMA = 40401, 40402, 40403
# To connect and to answer. With the retries, a registry that hangs is named within a minute.
SECONDS, RETRIES = (4, 8), 3


class Misfit(Exception):
    """Why the messages of a writer's schema cannot be read as the reader's."""


class Registered(NamedTuple):
    id: int
    # AVRO, PROTOBUF or JSON.
    type: str
    text: str
    # The texts of all that it refers to, by name. Each comes after those that it needs.
    references: Mapping[str, str]


def header_of(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4, "big", signed=True)


def varint(number: int) -> bytes:
    """In zigzag form, as Avro writes the branch of a union, and Confluent the place of a Protobuf message."""
    rest, found = number * 2, bytearray()
    while rest > 127:
        found.append(rest & 127 | 128)
        rest >>= 7
    return bytes([*found, rest])


class Registry:
    """It keeps what it has found, so a stream goes on through an outage until it meets a new schema."""

    def __init__(self, options: RegistryOptions) -> None:
        import requests  # It is slow to import.
        from urllib3.util import Retry

        self.options, self._http = options, requests.Session()
        for path in filter(None, (options.authorities, options.certificate, options.private_key)):
            Path(path).stat()
        retry = Retry(
            total=RETRIES,
            other=0,
            backoff_factor=1,
            # Registering a schema twice does no harm.
            allowed_methods=None,
            status_forcelist=(408, 429, 500, 502, 503, 504),
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._http.mount(options.url, requests.adapters.HTTPAdapter(max_retries=retry))
        self._schemas: dict[str, Registered] = {}
        self._ids: dict[tuple[str, str], int] = {}

    def check_access(self) -> None:
        """So that a stream with no messages yet names a wrong URL, login or subject."""
        if isinstance(self.options, ReadingRegistryOptions) and self.options.subject:
            self.by_subject(self.options.subject, self.options.version)
        # The first schema may be another team's.
        elif (response := self._send("schemas/ids/1")).status_code != 403:
            self._answer(response, (NO_SCHEMA,))

    def by_id(self, schema_id: int) -> Registered | None:
        return self._schema(f"schemas/ids/{schema_id}", (NO_SCHEMA,), schema_id) if schema_id > 0 else None

    def by_subject(self, subject: str, version: int | None = None) -> Registered:
        if found := self._schema(f"{_path(subject)}/versions/{version or 'latest'}", (NO_SUBJECT, NO_VERSION)):
            return found
        raise self._failure(f"it has no {f'version {version} of the ' if version else ''}subject '{subject}'")

    def id_of(self, subject: str, avro: str, may_register: bool) -> int | None:
        """None if the subject lacks the schema and would take it."""
        if (subject, avro) in self._ids:
            return self._ids[subject, avro]
        if found := self._answer(self._send(_path(subject), avro), (NO_SUBJECT, NO_SCHEMA)):
            return self._ids.setdefault((subject, avro), found["id"])
        if not may_register:
            raise self._failure(f"the subject '{subject}' lacks the schema, and 'auto.register.schemas' is false")
        asked = self._send(f"compatibility/{_path(subject)}/versions/latest", avro, verbose="true")
        if (verdict := self._answer(asked, (NO_SUBJECT, NO_VERSION))) and not verdict["is_compatible"]:
            reasons = "; ".join(verdict.get("messages") or ["it gives no reason"])
            raise self._failure(f"the schema is not compatible with the subject '{subject}': {reasons[:500]}")
        return None

    def register(self, subject: str, avro: str) -> int:
        found = self._answer(self._send(f"{_path(subject)}/versions", avro))
        return self._ids.setdefault((subject, avro), found["id"])

    def _schema(self, path: str, absent: tuple[int, ...], schema_id: int | None = None) -> Registered | None:
        if path not in self._schemas:
            if not (found := self._answer(self._send(path), absent)):
                return None
            kind = found.get("schemaType") or "AVRO"
            texts = self._serialized(path) if kind == "PROTOBUF" else None
            texts = texts or (found["schema"], self._references(found, {}, {}))
            self._schemas[path] = Registered(schema_id or found["id"], kind, *texts)
        return self._schemas[path]

    def _serialized(self, path: str) -> tuple[str, dict[str, str]] | None:
        """As descriptors in base64. Some registries give text anyway, or fail for a schema with references."""
        form = {"format": "serialized"}
        try:
            found = self._answer(self._send(path, **form))
            references = self._references(found, form, {})
        except RunError:
            return None
        return None if ";" in "".join([found["schema"], *references.values()]) else (found["schema"], references)

    def _references(self, schema: Any, form: dict[str, str], texts: dict[str, str]) -> dict[str, str]:
        for each in schema.get("references") or ():
            if each["name"] not in texts:
                path = f"{_path(each['subject'])}/versions/{each['version']}"
                found = self._answer(self._send(path, deleted="true", **form))
                self._references(found, form, texts)[each["name"]] = found["schema"]
        return texts

    def _send(self, path: str, schema: str | None = None, /, **query: str) -> "Response":
        from requests.auth import HTTPBasicAuth

        options = self.options
        login = list(filter(None, (options.username, options.password)))
        try:
            return self._http.request(
                "POST" if schema else "GET",
                f"{options.url}/{path}",
                params=query,
                json={"schema": schema} if schema else None,
                headers={"Accept": f"{MEDIA_TYPE}, application/json", "Content-Type": MEDIA_TYPE},
                # As bytes, since requests would send text in Latin-1.
                auth=HTTPBasicAuth(*(each.encode() for each in login)) if login else None,
                verify=options.authorities or True,
                cert=(own, options.private_key or own) if (own := options.certificate) else None,
                timeout=SECONDS,
            )
        except OSError as error:
            cause: BaseException = error
            while inner := cause.__cause__ or cause.__context__:
                cause = inner
            text = re.sub(r"^\[.*?\] | \(_ssl.*", "", str(cause))
            if "certificate verify failed" in text:
                raise self._failure(f"{text}; check 'registry.url' and 'registry.ssl.ca.location'") from None
            raise self._failure(f"it cannot be reached: {text}") from None

    def _answer(self, response: "Response", absent: tuple[int, ...] = ()) -> Any:
        """None for one of the codes that say `absent`."""
        status = response.status_code
        if status in (401, 403):
            cure = "check 'registry.username' and 'registry.password', and that user's rights"
            raise self._failure(f"it refuses {self.options.username or 'a client with no login'} ({status}); {cure}")
        try:
            body = response.json()
        except ValueError:
            cure = "" if status >= 500 else ", and not as a registry does; check 'registry.url'"
            raise self._failure(f"it answers {status} {response.reason}{cure}") from None
        if response.ok:
            return body
        said = body if isinstance(body, dict) else {}
        if status == 404 and said.get("error_code") in absent:
            return None
        raise self._failure(f"it answers {status} to {response.request.path_url}: {str(said.get('message'))[:500]}")

    def _failure(self, cause: str) -> RunError:
        return RunError(f"the schema registry at {self.options.url}: {cause}")


def _path(subject: str) -> str:
    return f"subjects/{quote(subject, safe='')}"


_of_runs: WeakKeyDictionary[Session, dict[RegistryOptions, Registry]] = WeakKeyDictionary()


def registry_at(context: Context, options: RegistryOptions) -> Registry:
    """The same one for all the batches of a run."""
    known = _of_runs.setdefault(context.session, {})
    return known.get(options) or known.setdefault(options, Registry(options))
