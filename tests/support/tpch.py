"""TPC-H: data from tpchgen-cli, and the queries that Sail's package ships."""

import re
import subprocess
from importlib.resources import files

from support.processes import BIN


def generate(folder, scale, *options):
    subprocess.run([BIN / "tpchgen-cli", "parquet", f"--scale-factor={scale}", *options], cwd=folder, check=True)


def query(number):
    """A step is one statement, so the view of query 15 becomes a WITH."""
    text = re.sub("--.*", "", (files("pysail") / f"data/tpch/queries/q{number}.sql").read_text())
    return re.sub(r"(?s)create view (.*?\)) as(.*?);(.*?);.*", r"with \1 as (\2) \3", text)
