"""Options of the `log` output."""

from typing import Literal

from envelope_engine.spec.options.base import key
from envelope_engine.spec.options.outputs import OutputOptions
from envelope_engine.spec.options.planners import Mutation
from envelope_engine.spec.options.registry import any_value, built_in


@built_in("log", "connectors.log.output:LogOutput", native=any_value("delimiter", "level"))
class LogOutputOptions(OutputOptions):
    """Writes each row as a line of the driver's log."""

    accepts = frozenset({Mutation.INSERT})
    writes_to_the_log = True

    delimiter: str = key(None, "What stands between two values.", ",")
    level: Literal["TRACE", "DEBUG", "INFO", "WARN", "ERROR"] = key(None, "The level. INFO and above show.", "INFO")
