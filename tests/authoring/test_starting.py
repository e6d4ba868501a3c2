"""What a new user meets first: the package, `init`, the tutorial, the terminal and an editor."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import jsonschema
import pytest
import yaml

from support import tutorial
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, command, files_here, pipeline, read, save, sql, target, text_of
from support.processes import BIN


def test_the_tutorial_works_word_for_word_without_java(tmp_path):
    said = " ".join(tutorial.follow(tutorial.ON_A_LAPTOP, tmp_path, JAVA_HOME="/nowhere").split())
    for words in (
        "station,rides,minutes Harbour,",
        "The first 5 row(s)",
        "rides.not_null.minutes Failure 3 row(s) with no minutes",
        "rides.unique.ride_id Failure 1 row(s) that repeat ride_id",
        "- expected Museum [10.33] + found Museum [10.3]",
        "2 passed, 0 failed",
        "unique: [ride_id]",
    ):
        assert words in said
    assert "Failed checks" in Path("rides/run.html").read_text()


def test_the_wheel_holds_all_that_init_and_run_need():
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", ROOT], check=True)
    code = "import envelope_engine.cli.main as m; assert '/site/' in m.__file__; m.main()"
    for arguments in (["init", "project"], ["run", "project", "-p", "data=project/data/rides.csv"]):
        subprocess.run([sys.executable, "-c", code, *arguments], env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert text_of("out/by_station").count("\n") == 4
    assert "<svg" in Path("out/quality/rides-quality.html").read_text()


def test_init_overwrites_nothing():
    Path("pipeline.yaml").write_text("mine")
    done = command("init")
    assert (done.exit_code, files_here()) == (2, {"pipeline.yaml": b"mine"})
    assert "pipeline.yaml is there already" in done.stderr


def test_a_terminal_shows_live_progress_and_piped_rows_stay_in_the_pipe():
    ours, theirs = pty.openpty()
    arguments = [BIN / "envelope", "run", save(pipeline({"[bold]a": ONE | PRINT}))]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert b"Rows of step '[bold]a'" in process.communicate()[0]
    assert process.returncode == 0
    text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode())
    assert re.search(r"\[bold\]a +Succeeded", text)
    assert "1/1 steps on native" in text
    assert "is done in" not in text


def schema_errors(document, of="manifest"):
    schema = json.loads((ROOT / "schemas" / f"{of}.json").read_text())
    return [error.message for error in jsonschema.Draft7Validator(schema).iter_errors(document)]


@pytest.mark.parametrize("of", ["manifest", "test"])
def test_the_published_schemas_follow_the_models(of):
    text = (ROOT / "schemas" / f"{of}.json").read_text()
    assert text == command("schema", of).stdout, "run `make generate`"
    jsonschema.Draft7Validator.check_schema(json.loads(text))


def test_the_schemas_accept_the_examples_and_the_docs():
    command("init")
    texts = [Path("pipeline.yaml").read_text(), (ROOT / "examples/orders/pipeline.yaml").read_text()]
    texts += [command("convert", path).stdout for path in ROOT.glob("examples/*/*.conf")]
    texts += [t for page in ROOT.glob("docs/*.md") for t in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    for document in (document for text in texts for document in yaml.safe_load_all(text)):
        assert schema_errors(document if "kind" in document else pipeline(**{"steps": {}} | document)) == []
    assert schema_errors(yaml.safe_load(Path("tests/by_station.yaml").read_text()), "test") == []


@pytest.mark.parametrize(
    "document",
    [
        pipeline({"a": read("a.csv", seperator=";")}),
        pipeline({"a": read("a.csv", "cvs")}),
        pipeline({"a": sql("SELECT 1") | {"print": {"data": {"enable": True}}}}),
        pipeline({"a": {"type": "loop", "mod": "serial"}}),
        pipeline({}, qualty={}),
        target(type="CHEKS"),
    ],
)
def test_the_schema_finds_a_misspelling(document):
    assert schema_errors(document)
