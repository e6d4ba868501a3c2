"""Starting servers on loopback, and waiting for things."""

import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

BIN = Path(sys.executable).parent
# Below the ports that the system gives to connections, one of which could take a port before its server does.
# Each process walks on from a place of its own.
_PORTS = islice(cycle(range(12_000, 30_000)), secrets.randbelow(18_000), None)


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def eventually(condition, seconds=60, pause=0.05):
    """The condition's first truthy value. An exception counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
            problem = AssertionError(f"still {value!r} after {seconds} s")
        except Exception as error:
            problem = error
        if time.monotonic() > deadline:
            raise problem
        time.sleep(pause)


def start(command, log, **options):
    with Path(log).open("ab") as output:
        arguments = [str(part) for part in command]
        return subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)


def kill(process):
    process.kill()
    process.wait()


def envelope(*arguments, program="envelope", **options):
    return subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True, **options)
