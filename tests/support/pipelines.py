"""Short ways to write a pipeline, run it in this process and read what it wrote."""

import json
from datetime import datetime
from pathlib import Path

import duckdb
import yaml
from typer.testing import CliRunner

from envelope_engine.cli.main import app
from envelope_engine.cli.run_command import run_command
from envelope_engine.engine.local.request import Request
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.loading.files import load, read_sources
from envelope_engine.spec.model.pipeline import Surroundings

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"


def manifest(kind, name, spec, **metadata):
    return {"apiVersion": "envelope.dev/v1alpha1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def pipeline(steps, name="test", labels=None, **spec):
    return manifest("EnvelopePipeline", name, {"steps": steps, **spec}, labels=labels or {})


def target(name="watch", **spec):
    binding = {} if "pipelineSelector" in spec else {"pipelineRef": {"name": "test"}}
    return manifest("DQTarget", name, binding | spec)


def read(path, file_format=None, **options):
    file_format = file_format or Path(path).suffix[1:]
    header = {"header": True} if file_format == "csv" else {}
    return {"input": {"type": "filesystem", "format": file_format, "path": str(path), **header, **options}}


def derive(kind, *dependencies, **options):
    return {"dependencies": list(dependencies), "deriver": {"type": kind, **options}}


def sql(query, *dependencies):
    return derive("sql", *dependencies, **{"query.literal": query})


def write(path="out", file_format="parquet", planner="overwrite", **options):
    output = {"type": "filesystem", "format": file_format, "path": str(path), **options}
    return {"planner": {"type": planner} if isinstance(planner, str) else planner, "output": output}


def flat(**types):
    return {"type": "flat", "field.names": list(types), "field.types": list(types.values())}


def metric(identifier, name, step, *columns, keys=None, **params):
    config = {"file": step, "columns": list(columns), "params": params, "keyFields": keys}
    return {"id": identifier, "name": name, "config": {key: value for key, value in config.items() if value}}


def check(identifier, subtype, subject, threshold=None, compare=None, **more):
    params = {"threshold": threshold, "compareMetric": compare}
    config = {"metrics": [subject], "params": {k: v for k, v in params.items() if v is not None}}
    return {"id": identifier, "type": "snapshot", "subtype": subtype, "config": config, **more}


def save(*documents, path="pipeline.yaml"):
    Path(path).write_text(yaml.safe_dump_all(documents, sort_keys=False), encoding="utf-8")
    return str(path)


def loaded(*documents, environment=None, **parameters):
    """The first pipeline of the manifests, or of the file with that name."""
    path = documents[0] if isinstance(documents[0], str) else save(*documents)
    return load(read_sources([Path(path)]), Surroundings(environment or {}, parameters), Redactor()).pipelines[0]


def run(*documents, runtime=None, parameters=(), run_id=None, day=None):
    """The report, after checking that the exit status agrees with it."""
    files = [d for d in documents if isinstance(d, str)] or [save(*documents)]
    code = run_command(
        Request(files, parameters, runtime, day and datetime.fromisoformat(day)),
        run_id,
        Path("report.json"),
    )
    report = json.loads(Path("report.json").read_text(encoding="utf-8"))
    assert code == report["exitCode"]
    return report


def succeed(*documents, **options):
    report = run(*documents, **options)
    assert report["status"] == "Succeeded", report["error"]
    return report


def fail(*documents, code=1, **options):
    report = run(*documents, **options)
    assert report["exitCode"] == code, report["error"]
    return report["error"]


def table(folder="out"):
    """A Parquet output, read by DuckDB."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.read_parquet(f"{folder}/**/*.parquet").to_arrow_table()


def rows(folder="out"):
    return [tuple(row.values()) for row in table(folder).to_pylist()]


def text_of(folder="out"):
    return "".join(path.read_bytes().decode() for path in sorted(Path(folder).glob("part-*")))


def events_of(report, event_type):
    return [event for event in report["events"] if event["type"] == event_type]


def command(*arguments):
    """`envelope`, in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "Traceback" not in result.output
    return result


def files_here():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
