"""Runs a reconciler for each key that is asked for: never twice at once, and again after a failure."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import Enum, auto

log = logging.getLogger(__name__)

Key = tuple[str, str]
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 30


class Again(Enum):
    NO = auto()
    # With growing pauses, because what it waits for sends no event.
    SOON = auto()


class WorkQueue:
    """Use it from the event loop only. The reconciler runs on the queue's own threads."""

    def __init__(self, reconcile: Callable[[str, str], Again], workers: int) -> None:
        self._reconcile = reconcile
        self._pool = ThreadPoolExecutor(workers)
        self._slots = asyncio.Semaphore(workers)
        self._asked: set[Key] = set()
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._retries: dict[Key, tuple[float, asyncio.TimerHandle]] = {}

    def add(self, key: Key) -> None:
        self._asked.add(key)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._work(key))

    async def close(self) -> None:
        """Lets the running reconcilers finish, so that a mail just sent is also recorded."""
        for task in self._tasks.values():
            task.cancel()
        await asyncio.to_thread(self._pool.shutdown, cancel_futures=True)

    async def _work(self, key: Key) -> None:
        loop = asyncio.get_running_loop()
        while key in self._asked:
            async with self._slots:
                # Requests that came while this one waited for its turn are served by it too.
                self._asked.discard(key)
                try:
                    again = await loop.run_in_executor(self._pool, self._reconcile, *key)
                except Exception:
                    log.exception("Reconciling %s/%s failed and will be tried again", *key)
                    again = Again.SOON
            pause, timer = self._retries.pop(key, (FIRST_RETRY_SECONDS, None))
            if timer:
                timer.cancel()
            if again is Again.SOON:
                self._retries[key] = min(2 * pause, LAST_RETRY_SECONDS), loop.call_later(pause, self.add, key)
        del self._tasks[key]
