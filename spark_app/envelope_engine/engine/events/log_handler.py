"""The `log` event handler."""

import logging

from envelope_engine.core.events import Event, EventType
from envelope_engine.sdk.event_handlers import EventHandler
from envelope_engine.spec.options.handlers import LogHandlerOptions

log = logging.getLogger("envelope")


class LogEventHandler(EventHandler[LogHandlerOptions]):
    def handle(self, event: Event) -> None:
        failed = event.type is EventType.PIPELINE_EXCEPTION_OCCURRED
        log.log(logging.ERROR if failed else logging.INFO, "%s %s", event.type, event.message)
