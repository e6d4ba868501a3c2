"""Envelope's components that do not exist here, each with what to use instead."""

MORPHLINE = (
    "Morphlines are not supported; use the delimited, kvp or json translator, or regexp_extract in a sql deriver"
)
NOT_YET = "the {name} {kind} is not supported yet; {instead}"

MESSAGES: dict[tuple[str, str], str] = {("deriver", "morphline"): MORPHLINE, ("translator", "morphline"): MORPHLINE}
for _kind, _names, _instead in [
    ("input", "kudu", "read exported files with the filesystem input, or write a plugin"),
    ("output", "hbase kudu zookeeper", "use the jdbc, delta or iceberg output, or write a plugin"),
    ("task", "impala_ddl", "write a task plugin"),
]:
    MESSAGES |= {(_kind, name): NOT_YET.format(name=name, kind=_kind, instead=_instead) for name in _names.split()}
