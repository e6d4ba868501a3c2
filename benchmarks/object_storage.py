"""Reading and writing each object store's emulator, against its plain client: [STORE...] [LARGE_MB SMALL_FILES]."""

import json
import os
import sys
from pathlib import Path

import duckdb
from timing import Process, check_same_rows, median, print_heading, print_row, race, ratio
from whole_process import ENVELOPE, ROOT

from envelope_engine.fs.parallel import in_parallel

sys.path.append(str(ROOT / "tests"))

from support import clouds
from support.pipelines import read, write

BY_HAND = (sys.executable, Path(__file__).with_name("object_storage_by_hand.py"))
LARGE_FILES, BYTES_A_ROW, SMALL_ROWS, ROUNDS = 4, 25, 100, 3


def object_storage(folder: Path) -> None:
    large_mb, small_files = [int(each) for each in sys.argv[2:] if each.isdecimal()] or (100, 2000)
    sizes = {
        f"{LARGE_FILES} files of about {large_mb} MB": (LARGE_FILES, (large_mb << 20) // BYTES_A_ROW),
        f"{small_files:,} small files": (small_files, SMALL_ROWS),
    }
    print_heading("Store", "Files", "Work", "The plain client", "Ours", "Ours over the plain one")
    for name in [each for each in sys.argv[2:] if not each.isdecimal()] or clouds.SERVERS:
        for label, (files, rows) in sizes.items():
            (own := folder / f"{name}-{files}-{rows}").mkdir()
            with clouds.SERVERS[name](own) as server:
                # Without the tests' stand-in before Google's emulator.
                os.environ.update(clouds.environment(getattr(server, "own_endpoint", server.endpoint)))
                _generate(own / "in", files, rows)
                for work, seconds in [*_transfers(own, server.new_prefix()), *_pipelines(own, server.new_prefix())]:
                    plain, ours = seconds.values()
                    print_row(name, label, work, median(plain), median(ours), ratio(ours, plain))


def _generate(folder: Path, files: int, rows: int) -> None:
    folder.mkdir()
    for part in range(files):
        values = f"{part} AS part, hash(i, {part}) AS a, hash(i, -1) AS b, hash(i, -2) AS c"
        signed = f"SELECT part, (COLUMNS('^[abc]$') >> 1)::BIGINT FROM (SELECT {values} FROM range({rows}) t(i))"
        duckdb.sql(f"FROM ({signed}) t(part, a, b, c)").write_parquet(f"{folder}/{part}.parquet")


def _transfers(folder: Path, prefix) -> list:
    """Whole files through `Location` and through the client, each with as many threads."""
    files, there = sorted((folder / "in").iterdir()), clouds.located(prefix / "ours")
    prefix.put("first", b"x" * 4096)  # SeaweedFS makes its first write wait.
    writing = {
        "plain": lambda: in_parallel(lambda file: prefix.put(f"plain/{file.name}", file.read_bytes()), files),
        "ours": lambda: in_parallel(lambda file: (there / file.name).upload(file), files),
    }
    reading = {
        "plain": lambda: in_parallel(lambda file: len(prefix.get(f"ours/{file.name}")), files),
        "ours": lambda: in_parallel(lambda file: len((there / file.name).read_bytes()), files),
    }
    there.exists()
    found = [("Upload", race(writing, ROUNDS)), ("Download", race(reading, ROUNDS))]
    if not reading["plain"]() == reading["ours"]() == [file.stat().st_size for file in files]:
        raise SystemExit("the files came back with other sizes")
    clouds.located(prefix / "").remove_tree()
    return found


def _pipelines(folder: Path, prefix) -> list:
    """Whole processes: `envelope run`, against a script with DuckDB and the client that has no lock and no staging."""
    there = clouds.located(prefix / "")
    in_parallel(lambda file: prefix.put(f"in/{file.name}", file.read_bytes()), (folder / "in").iterdir())
    steps = {
        "read": read(prefix / "in", "parquet") | write("ours"),
        "write": read("in", "parquet") | write(prefix / "ours", **{"partition.by": ["part"]}),
    }
    found, ours = [], there / "ours"
    for work, step in steps.items():
        (folder / "job.json").write_text(json.dumps({"steps": {"a": step}}))
        rivals = {
            "plain": Process(folder, *BY_HAND, work, prefix / "", prepare=(there / "plain").remove_tree),
            "ours": Process(folder, ENVELOPE, "run", "job.json", "--runtime=native", prepare=ours.remove_tree),
        }
        found.append((f"A pipeline's {work}", race(rivals, ROUNDS)))
    check_same_rows(folder / "plain", folder / "ours")
    if len(prefix.files("plain/part=")) != len(prefix.files("ours/part=")):
        raise SystemExit("the two wrote other numbers of files")
    return found
