"""Options of event handlers."""

from envelope_engine.spec.model import key
from envelope_engine.spec.registry import Options, built_in


class HandlerOptions(Options):
    kind = "event handler"

    log_all_events: bool = key(
        "log-all-events", "Also take DATA_STEP_DATA_GENERATED, which computes and counts every step.", False
    )


@built_in("log", "events.log_handler:LogHandler")
class LogHandlerOptions(HandlerOptions):
    """Writes events to standard error. It is always registered."""
