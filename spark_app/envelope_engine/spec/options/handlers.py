"""Options of event handlers."""

from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in


class HandlerOptions(Options):
    kind = "event handler"

    log_all_events: bool = key(
        "log-all-events", "Also take DATA_STEP_DATA_GENERATED, which computes and counts every step.", False
    )


@built_in("log", "engine.events.log_handler:LogEventHandler", native=any_value("log_all_events"))
class LogHandlerOptions(HandlerOptions):
    """Writes events to standard error. It is always registered."""


@built_in("output", "engine.events.output_handler:OutputEventHandler", native=EVERY_OPTION)
class OutputHandlerOptions(HandlerOptions):
    """Adds the run's events to an output when the run ends, however it ends."""

    output: OutputOptions = key(None, "Any output that takes inserts.")

    @model_validator(mode="after")
    def _takes_inserts(self) -> Self:
        if Mutation.INSERT not in self.output.accepts:
            raise ValueError(f"the {self.output.type} output does not take inserts")
        return self
