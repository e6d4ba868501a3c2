"""Runs a reconciler for each key that is asked for: never twice at once, and again after a failure or a pause."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from envelope_operator.kube import metrics
from envelope_operator.kube.api import ApiError

log = logging.getLogger(__name__)

Key = tuple[str, str]
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 30
# Timers do not follow the wall clock.
LONGEST_PAUSE_SECONDS = 600


class Waiting(Exception):
    """A reconciler waits for something that sends no event. It is called again, with growing pauses."""


class WorkQueue:
    """Use it from the event loop only. The reconciler runs on the queue's own threads."""

    def __init__(
        self, kind: str, reconcile: Callable[[str, str], float | None], workers: int, may_act: Callable[[], bool]
    ) -> None:
        self._kind, self._reconcile, self._may_act = kind, reconcile, may_act
        self._pool = ThreadPoolExecutor(workers)
        self._slots = asyncio.Semaphore(workers)
        # So that one namespace's backlog leaves the others a worker.
        self._shares: dict[str, asyncio.Semaphore] = {}
        self._share = workers - 1
        self._asked: set[Key] = set()
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._backoff: dict[Key, float] = {}

    def add(self, key: Key) -> None:
        if self._may_act():
            self._asked.add(key)
            if key not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._work(key))

    async def close(self) -> None:
        """Lets the running reconcilers finish, so that a mail just sent is also recorded."""
        self._may_act = lambda: False
        for task in self._tasks.values():
            task.cancel()
        await asyncio.to_thread(self._pool.shutdown, cancel_futures=True)

    async def _work(self, key: Key) -> None:
        loop = asyncio.get_running_loop()
        while key in self._asked:
            async with self._shares.setdefault(key[0], asyncio.Semaphore(self._share)), self._slots:
                # Requests that came while this one waited for its turn are served by it too.
                self._asked.discard(key)
                pause = await loop.run_in_executor(self._pool, self._attempt, key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            if pause is not None:
                self._timers[key] = loop.call_later(min(pause, LONGEST_PAUSE_SECONDS), self.add, key)
        del self._tasks[key]

    def _attempt(self, key: Key) -> float | None:
        if not self._may_act():
            return None
        started, backoff = time.perf_counter(), self._backoff.pop(key, FIRST_RETRY_SECONDS)
        subject = {"kind": self._kind, "namespace": key[0], "resource": key[1]}
        try:
            return self._reconcile(*key)
        except Waiting:
            pass
        except ApiError as error:
            metrics.RECONCILE_ERRORS.labels(self._kind).inc()
            log.warning("Reconciling will be tried again: %s", error, extra=subject)
        except Exception:
            metrics.RECONCILE_ERRORS.labels(self._kind).inc()
            log.exception("Reconciling failed and will be tried again", extra=subject)
        finally:
            metrics.RECONCILE_SECONDS.labels(self._kind).observe(time.perf_counter() - started)
        self._backoff[key] = min(2 * backoff, LAST_RETRY_SECONDS)
        return backoff
