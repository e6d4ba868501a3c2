"""Streaming pipelines for tests."""

import json
import os
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

from envelope_engine.engine.events.recorder import Recorder
from envelope_engine.engine.local import run as running
from support.pipelines import flat, pipeline, run, save
from support.processes import BIN, start

NUMBERS = {"type": "delimited", "delimiter": ",", "schema": flat(n="long")}


def draining(steps, application=None, **spec):
    return pipeline(steps, application={"trigger": "available-now"} | (application or {}), **spec)


def endless(steps, application=None, **spec):
    return pipeline(steps, application={"batch.milliseconds": 100} | (application or {}), **spec)


@contextmanager
def streaming(monkeypatch, *documents, may_fail=False, **options):
    """In this process, which spares a JVM. Gives the run's recorder, and stops the stream at the end."""
    made, ready = [], threading.Event()

    def recorder(*arguments):
        made.append(Recorder(*arguments))
        ready.set()
        return made[0]

    with monkeypatch.context() as patch:
        patch.setattr(running, "Recorder", recorder)
        thread = threading.Thread(target=run, args=documents, kwargs=options)
        thread.start()
        ready.wait()
    try:
        yield made[0]
    finally:
        made[0].stop_asked.set()
        thread.join()
    assert may_fail or made[0].snapshot().error is None


class Driver:
    """A real process, with its own JVM."""

    def __init__(self, *documents, arguments=()):
        command = [BIN / "envelope", "run", save(*documents, path="driver.yaml"), "--report", "driver.json"]
        self.process = start([*command, *arguments], "driver.log", start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait()
        return json.loads(Path("driver.json").read_text())
