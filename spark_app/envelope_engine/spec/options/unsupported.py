"""Envelope's components that do not exist here, each with what to use instead."""

MORPHLINE = (
    "Morphlines are not supported; use the delimited, kvp or json translator, or regexp_extract in a sql deriver"
)
IMPALA = "the impala_ddl task is not supported; run the statement with impala-shell after the run, or in a task plugin"

MESSAGES = {("deriver", "morphline"): MORPHLINE, ("translator", "morphline"): MORPHLINE, ("task", "impala_ddl"): IMPALA}
