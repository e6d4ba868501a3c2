"""`envelope`, killed with its JVM at a chosen point: dying.py N MODULE:FUNCTION,... ARGUMENT...

The points are the entries to and the exits from those functions, counted from 0.
"""

import itertools
import os
import signal
import subprocess
import sys
import threading
from pkgutil import resolve_name


def run_until(point, functions, *arguments):
    """Whether it was killed, and not left to finish."""
    command = [sys.executable, "-P", __file__, str(point), ",".join(functions), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode != 0


def main(point, functions):
    points, lock = itertools.count(), threading.Lock()

    def reach():
        with lock:
            if next(points) == point:
                os.killpg(0, signal.SIGKILL)

    def dying(function):
        def wrapper(*arguments, **options):
            reach()
            result = function(*arguments, **options)
            reach()
            return result

        return wrapper

    for path in functions:
        owner, _, name = f"envelope_engine.{path}".replace(":", ".").rpartition(".")
        setattr(resolve_name(owner), name, dying(getattr(resolve_name(owner), name)))
    from envelope_engine.cli.main import main as envelope

    envelope()


if __name__ == "__main__":
    main(int(sys.argv.pop(1)), sys.argv.pop(1).split(","))
