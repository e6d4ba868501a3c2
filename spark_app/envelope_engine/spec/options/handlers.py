"""Options of event handlers."""

import os
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from envelope_engine.spec.options.base import Name, Text, key
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import EVERY_OPTION, Options, any_value, built_in

# Set to `on`, it gives every run the `openlineage` handler.
LINEAGE_SWITCH = "ENVELOPE_OPENLINEAGE"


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


@built_in("openlineage", "engine.events.openlineage_handler:OpenLineageEventHandler", native=EVERY_OPTION)
class OpenLineageOptions(HandlerOptions):
    """Tells an OpenLineage server of the run's inputs, outputs, schemas, row counts and checks."""

    url: Name | None = key(None, "The server. Unset, `OPENLINEAGE_URL` or the client's own settings.", None)
    endpoint: Name | None = key(None, "The path under the URL. Unset, `api/v1/lineage`.", None)
    api_key: Text | None = key("api-key", "The bearer token. Write `${NAME}`, to take it from the environment.", None)
    namespace: Name | None = key(None, "The job's namespace. Unset, `OPENLINEAGE_NAMESPACE` or `default`.", None)


def with_implied(handlers: Sequence[HandlerOptions]) -> list[HandlerOptions]:
    implied: list[HandlerOptions] = [LogHandlerOptions(type="log")]
    implied += [OpenLineageOptions(type="openlineage")] * (os.environ.get(LINEAGE_SWITCH) == "on")
    return [*(each for each in implied if all(own.type != each.type for own in handlers)), *handlers]
