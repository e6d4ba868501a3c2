"""The operator, run again and again: for each number on standard input, it is killed at that point of its work.

The points are just before and just after each write to the API server and each mail.
"""

import itertools
import os
import signal
import sys

from envelope_engine.alerts.smtp import Mailer
from envelope_operator import handlers  # noqa: F401  (imported once, for all lives)
from envelope_operator.cli import app
from envelope_operator.kube.api import Api
from envelope_operator.model.resources import LEASES

IDLE_SECONDS = 3


def live(point):
    points = itertools.count()

    def reach():
        if next(points) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def mortal(function, counts):
        def wrapper(self, *arguments, **options):
            counts(*arguments) and reach()
            result = function(self, *arguments, **options)
            counts(*arguments) and reach()
            return result

        return wrapper

    Api._call = mortal(Api._call, lambda method, kind, *_: method != "GET" and kind != LEASES)
    Mailer.send = mortal(Mailer.send, lambda *_: True)
    signal.alarm(IDLE_SECONDS)
    app(["run"])


for line in sys.stdin:
    if (child := os.fork()) == 0:
        live(int(line))
    print(signal.Signals(os.WTERMSIG(os.waitpid(child, 0)[1])).name, flush=True)
