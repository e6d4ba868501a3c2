"""A dry run is unable to write, whatever it is asked to do."""

from pathlib import Path

import pytest

from envelope_engine.core.errors import RunError
from envelope_engine.fs.storage import Storage
from support.dying import run_until
from support.invalid import ONE
from support.pipelines import command, files_here, pipeline, read, rows, save, sql, succeed, write

CHANGES = {
    "write": lambda file: file.write_whole(b"new"),
    "upload": lambda file: file.upload(Path("other")),
    "make a folder": lambda file: file.with_name("made").make_folder(),
    "move": lambda file: file.move_to(file.with_name("moved")),
    "remove": lambda file: file.remove(),
    "remove a tree": lambda file: file.parent.remove_tree(),
    "lock": lambda file: file.with_name("lock").locked().__enter__(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_read_only_storage_refuses_every_change(s3, change):
    Path("other").write_text("other")
    for folder in ("folder", s3 / "folder"):
        Storage().absolute(f"{folder}/file").write_whole(b"old")
        before = files_here(), s3.files()
        with pytest.raises(RunError, match="only `envelope run` may do"):
            CHANGES[change](Storage(is_read_only=True).absolute(folder) / "file")
        assert (files_here(), s3.files(), Storage().absolute(f"{folder}/file").read_bytes()) == (*before, b"old")


@pytest.mark.spark
@pytest.mark.parametrize("arguments", [["preview", "a"], ["validate", "--deep"]])
def test_sql_that_writes_is_not_run(arguments):
    save(pipeline({"a": sql(f"INSERT OVERWRITE DIRECTORY '{Path('made').absolute()}' USING csv SELECT 1") | write()}))
    assert "is a command and not a query" in command(*arguments).output
    assert not Path("made").exists()


def test_a_publish_that_was_cut_short_is_left_to_a_run():
    adding = pipeline({"a": ONE | write("in", planner="append")})
    succeed(adding)
    assert run_until(0, ["sdk.folders.folder:Folder._move_in"], "run", save(adding))
    reading = pipeline({"a": read("in", "parquet") | write()})
    save(reading)
    before = files_here()
    assert "`envelope run` completes it" in command("preview", "a").stderr
    assert files_here() == before
    succeed(reading)
    assert rows() == [(1,), (1,)]
