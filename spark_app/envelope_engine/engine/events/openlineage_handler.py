"""The `openlineage` event handler."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from envelope_engine.core.errors import RunError
from envelope_engine.core.events import Event, EventType
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.event_handlers import EventHandler
from envelope_engine.spec.options.handlers import OpenLineageOptions

try:
    from openlineage.client import OpenLineageClient
    from openlineage.client.event_v2 import RunState

    from envelope_engine.engine.events.openlineage_events import RunEvents
except ImportError:
    raise RunError("it needs an extra; in Envelope Operator's folder, run: pip install '.[openlineage]'") from None

STATES = {
    EventType.PIPELINE_STARTED: RunState.START,
    EventType.PIPELINE_FINISHED: RunState.COMPLETE,
    EventType.PIPELINE_EXCEPTION_OCCURRED: RunState.FAIL,
}
# With the client's 5 s for each try, a server that never answers holds up a run's end by half a minute.
RETRY = {"total": 2}


class OpenLineageEventHandler(EventHandler[OpenLineageOptions]):
    """Sends from a thread of its own, so that no step waits for the server."""

    def __init__(self, options: OpenLineageOptions) -> None:
        super().__init__(options)
        self._client = OpenLineageClient(config=_settings(options))
        if self._client.transport.kind == "console" and not self._client.config.transport:
            raise RunError("it has no server; set its url, or OPENLINEAGE_URL")
        self._events = RunEvents(options.namespace or os.environ.get("OPENLINEAGE_NAMESPACE") or "default")
        self._sender, self._sent, self._has_ended = ThreadPoolExecutor(1), list[Future[None]](), False

    def handle(self, event: Event) -> None:
        if state := STATES.get(event.type):
            self._has_ended = state is not RunState.START
            self._send(state, event.message if state is RunState.FAIL else None)

    def _send(self, state: RunState, error: str | None = None) -> None:
        event = self._events.event(state, self.run_so_far(), error)
        self._sent.append(self._sender.submit(self._client.emit, event))

    def flush(self, context: Callable[[], Context]) -> None:
        done = [each for each in self._sent if each.done()]
        self._sent = [each for each in self._sent if each not in done]
        if not self._sent and not self._has_ended:
            self._send(RunState.RUNNING)
        for each in done:
            each.result()

    def close(self, context: Callable[[], Context]) -> None:
        self._sender.shutdown()
        self._client.close(30)
        self.flush(context)


def _settings(options: OpenLineageOptions) -> dict[str, Any] | None:
    """With no URL anywhere, the client reads its own settings. The environment's key goes only to its own server."""
    url, api_key, endpoint = options.url, options.api_key, options.endpoint
    if not url:
        url = os.environ.get("OPENLINEAGE_URL")
        api_key = api_key or os.environ.get("OPENLINEAGE_API_KEY")
        endpoint = endpoint or os.environ.get("OPENLINEAGE_ENDPOINT")
    transport = {"type": "http", "url": f"{url}".rstrip("/") + "/", "retry": RETRY}
    transport |= {"endpoint": endpoint} if endpoint else {}
    transport |= {"auth": {"type": "api_key", "apiKey": api_key}} if api_key else {}
    return {"transport": transport} if url else None
