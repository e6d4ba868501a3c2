"""Which parameters an EnvelopeRun may set. Its author need not be the pipeline's."""

import re

from envelope_engine.spec.formats.redaction import SECRET_NAME
from envelope_engine.spec.formats.tree import flatten
from envelope_engine.spec.model.pipeline import Pipeline

# Keys that decide the pods, the code that runs, or the server that gets a login.
AUTHORS_KEYS = re.compile(
    r"^(spark|udfs|application(?!\.(name|state\.path|checkpoint\.path)$))\b"
    r"|\.(type|class|driver|url|uri|brokers|connection|zookeeper|hosts?|masters|user|username)$"
    r"|\.(input|output)\.(parameter|hbase\.conf|options?)\."
)


def open_to_requests(pipeline: Pipeline) -> dict[str, bool]:
    """Each declared parameter, and whether a request may give it another value."""
    declared, written = pipeline.spec.parameters, pipeline.manifest.spec
    if not declared:
        return {}
    keys = flatten(pipeline.unresolved) | flatten(written)
    guarded = " ".join(str(value) for key, value in keys.items() if AUTHORS_KEYS.search(key) or SECRET_NAME.search(key))
    closed = {name for name in declared if f"${{{name}}}" in guarded or SECRET_NAME.search(name)}
    if "config" in written:
        # A carried file is seen only with its values filled in, and there a dotted name is a key of the file.
        is_unclear = {name: not pipeline.is_known or "." in name for name in declared}
        closed |= {name for name, value in declared.items() if value in guarded or is_unclear[name]}
    while more := {n for n in declared if any(f"${{{n}}}" in declared[each] for each in closed)} - closed:
        closed |= more
    return {name: name not in closed for name in declared}
