"""TPC-DS: data from tpcgen-cli, and the queries that Sail's package ships."""

import re
import subprocess
from importlib.resources import files

from support.parity import file_set
from support.processes import BIN


def generate(folder, scale):
    subprocess.run([BIN / "tpcgen-cli", "tpcds", "parquet", f"--scale-factor={scale}"], cwd=folder, check=True)
    (folder / "dbgen_version.parquet").unlink()


def statements():
    """By name. Four of the 99 queries have two."""
    for number in range(1, 100):
        text = re.sub("--.*", "", (files("pysail") / f"data/tpcds/queries/q{number}.sql").read_text())
        for letter, statement in zip("ab", filter(str.strip, text.split(";")), strict=False):
            yield f"{number}{letter}", statement


def use_tables(session, folder):
    for file in folder.glob("*.parquet"):
        session.register(file.stem, session.files.read("parquet", file_set(file), None, {}))
