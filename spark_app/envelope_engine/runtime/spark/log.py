"""Spark's own log, for `--debug`. It goes to a private file, so that each line is redacted before anyone sees it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError

log = logging.getLogger("envelope.spark")
LAYOUT = "%p %c{1}: %m%n%ex"
POLL_SECONDS = 0.2


@contextmanager
def following(java: Any, file: Path, redact: Callable[[str], str]) -> Iterator[None]:
    log4j = java.org.apache.logging.log4j
    root = log4j.LogManager.getRootLogger()
    layout = log4j.core.layout.PatternLayout.newBuilder().withPattern(LAYOUT).build()
    to_file = log4j.core.appender.FileAppender.newBuilder().withFileName(str(file)).setName(str(file))
    appender = to_file.setLayout(layout).build()
    appender.start()
    others, level = list(root.getAppenders().values()), root.getLevel()
    for each in others:
        root.removeAppender(each)
    root.addAppender(appender)
    log4j.core.config.Configurator.setRootLevel(log4j.Level.INFO)
    ended = threading.Event()
    follower = threading.Thread(target=_follow, args=(file, redact, ended), daemon=True)
    follower.start()
    try:
        yield
    finally:
        with suppress(Py4JError, ConnectionError):  # The JVM may be what failed.
            log4j.core.config.Configurator.setRootLevel(level)
            root.removeAppender(appender)
            appender.stop()
            for each in others:
                root.addAppender(each)
        ended.set()
        follower.join()


def _follow(file: Path, redact: Callable[[str], str], ended: threading.Event) -> None:
    with file.open(encoding="utf-8", errors="replace") as text:
        rest, is_last = "", False
        while not is_last:
            is_last = ended.wait(POLL_SECONDS)
            # Half a line could hold half a secret.
            whole, _, rest = (rest + text.read()).rpartition("\n")
            for line in redact(whole).splitlines():
                log.warning("Spark: %s", line)
