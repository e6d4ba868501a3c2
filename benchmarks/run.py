"""Prints the tables of docs/performance.md: [WITHOUT=RIVAL,...] run.py [SUITE [CASE...]]."""

import compileall
import os
import sys
import tempfile
from pathlib import Path

from everyday import decision_support, everyday
from hadoop_stores import hadoop
from object_storage import object_storage
from queries import join, shared_step
from short_checks import short_checks, usual
from spilling import spilling
from streams import framed_stream, long_stream, stream
from whole_process import example, many_steps

from cluster import operator, pods
from components import components, framed_avro
from quality import quality
from stores import history, history_growth, mysql_upsert, upsert
from warehouse import feed, increment, partition

SUITES = {
    "example": example,
    "everyday": everyday,
    "tpcds": decision_support,
    "quality": quality,
    "short-checks": short_checks,
    "usual": usual,
    "join": join,
    "shared-step": shared_step,
    "history": history,
    "history-growth": history_growth,
    "spilling": spilling,
    "upsert": upsert,
    "mysql-upsert": mysql_upsert,
    "increment": increment,
    "partition": partition,
    "feed": feed,
    "stream": stream,
    "framed-stream": framed_stream,
    "long-stream": long_stream,
    "steps": many_steps,
    "operator": operator,
    "framed-avro": framed_avro,
    "components": lambda folder: components(folder, sys.argv[2:]),
}

# Runs on Spark are timed as on a machine that has run a dozen.
os.environ["ENVELOPE_CLASS_ARCHIVE"] = "on"
# As in any installation by pip.
compileall.compile_dir(Path(__file__).parents[1] / "spark_app", quiet=1)
# `pods` needs the real node, and `hadoop` and `object-storage` their servers, so they run only when named.
for name in sys.argv[1:2] or SUITES:
    with tempfile.TemporaryDirectory(prefix="envelope-bench-") as folder:
        (SUITES | {"pods": pods, "hadoop": hadoop, "object-storage": object_storage})[name](Path(folder))
