"""The `log` output."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from envelope_engine.sdk.context import Context
from envelope_engine.sdk.outputs import Output, Staged
from envelope_engine.sdk.planners import Change
from envelope_engine.spec.options.stores.log import LogOutputOptions

log = logging.getLogger("envelope")
LEVELS = {
    "TRACE": logging.DEBUG,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
}


@dataclass
class StagedLines(Staged):
    context: Context
    options: LogOutputOptions
    parts: list[DataFrame]
    location: str = "the log"
    is_lasting = False

    def publish(self) -> None:
        for rows in self.parts:
            for row in self.context.session.transfer.as_text(rows):
                line = self.context.redact(self.options.delimiter.join(value or "" for value in row))
                # A line break in a value must not look like a line of the log.
                log.log(LEVELS[self.options.level], "%s", line.replace("\r", "\\r").replace("\n", "\\n"))

    def close(self) -> None:
        self.parts.clear()


class LogOutput(Output[LogOutputOptions]):
    def stage(self, context: Context, changes: Sequence[Change]) -> Staged:
        return StagedLines(context, self.options, [context.session.pinning.pin(change.rows) for change in changes])
