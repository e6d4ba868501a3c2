"""The tutorial's commands, word for word."""

import os
import re
import subprocess

from support.pipelines import ROOT
from support.processes import BIN

SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S))
IN_A_CLUSTER = ["Run it in a cluster", "Hand it to Argo CD"]
ON_A_LAPTOP = [title for title in SECTIONS if title not in ("Install", *IN_A_CLUSTER)]


def follow(titles, folder, **environment):
    """From a stand-in for the clone, with the commands installed already. Gives all that they printed."""
    (clone := folder / "clone").mkdir()
    (clone / "examples").symlink_to(ROOT / "examples")
    script = "".join(block for title in titles for block in re.findall(r"```sh\n(.*?)```", SECTIONS[title], re.S))
    environment = os.environ | environment
    environment["PATH"] = f"{BIN}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(["bash", "-euc", script], cwd=clone, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout
