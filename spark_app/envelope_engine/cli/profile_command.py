"""`envelope profile`."""

import os
import re
from pathlib import PurePath

from envelope_engine.authoring.dry_run import DryRunScope, dry_run, table_of
from envelope_engine.authoring.profiling import Profile, profile, proposal
from envelope_engine.cli.output import exiting_on_errors, print_manifests, print_warning
from envelope_engine.connectors.filesystem.listing import list_files
from envelope_engine.core.errors import ConfigError
from envelope_engine.core.printing import printable
from envelope_engine.engine.graph.state import GraphState
from envelope_engine.engine.local.request import Request
from envelope_engine.fs.storage import Storage
from envelope_engine.quality.checks import show
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.formats.placeholders import as_written
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.formats.yaml_writer import as_yaml
from envelope_engine.spec.loading.pipelines import read_pipeline
from envelope_engine.spec.model.manifests import PIPELINE_KIND, Manifest, resource_name
from envelope_engine.spec.model.pipeline import Surroundings
from envelope_engine.spec.options.values import any_path

FORMATS = {"tsv": "csv", "txt": "csv", "jsonl": "json", "ndjson": "json"}
FORMATS |= {name: name for name in ("csv", "json", "parquet", "orc", "avro")}


def profile_command(request: Request, step: str | None, file_format: str | None) -> None:
    path = request.files[0]
    stem = resource_name(PurePath(path).name.partition(".")[0])
    name = step or re.sub(r"^(?=[0-9])", "_", stem.replace("-", "_"))
    with exiting_on_errors() as redact:
        if step:
            steps, pipeline = {}, request.one_of(request.load(redact))
        else:
            steps = {name: {"input": as_written(_reading(path, file_format))}}
            bare = {"steps": {name: steps[name] | {"checks": proposal(Profile(name, 0, []))}}}
            pipeline = read_pipeline(Manifest(PIPELINE_KIND, stem, bare), Surroundings(os.environ), redact)

        def look(done: GraphState) -> Profile:
            return profile(done.context, name, table_of(done, name))

        found = dry_run(pipeline, choose(pipeline, request.runtime), DryRunScope([name]), look, name)
    lines = [f"{found.rows:,} rows. They pass these checks; review each before you rely on it.", *_statistics(found)]
    checks = {"checks": as_written(proposal(found))}
    document = checks if step else Manifest(PIPELINE_KIND, stem, {"steps": {name: steps[name] | checks}}).document()
    print_manifests("".join(f"# {line.rstrip()}\n" for line in lines) + redact(as_yaml([document])))


def _reading(path: str, file_format: str | None) -> Tree:
    if file_format == "delta" or (not file_format and os.path.isdir(f"{path}/_delta_log")):  # noqa: PTH112
        return {"type": "delta", "path": path}
    if not file_format:
        try:
            files = list_files(Storage(is_read_only=True), any_path(path), print_warning).paths
        except ValueError as error:
            raise ConfigError(f"{path}: {error}") from None
        endings = {FORMATS.get(ending[1:].lower()) for file in files for ending in file.suffixes} - {None}
        if len(endings) != 1:
            raise ConfigError(f"{path}: the files' names do not tell one format; pass --format")
        [file_format] = endings
    csv = {"header": True, "infer-schema": True} if file_format == "csv" else {}
    return {"type": "filesystem", "format": file_format, "path": path} | csv


def _statistics(found: Profile) -> list[str]:
    shown = ("NULL_VALUES", "APPROXIMATE_DISTINCT_VALUES", "MIN_NUMBER", "MAX_NUMBER")
    rows = [["Column", "Type", "Nulls", "Distinct (about)", "Least", "Most"]]
    for each in found.columns:
        numbers = ("" if (value := each.values.get(name)) is None else show(value) for name in shown)
        rows.append([printable(each.name), each.type.simpleString(), *numbers])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)) for row in rows]
