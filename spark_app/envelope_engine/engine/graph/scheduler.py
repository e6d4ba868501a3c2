"""Runs each step once those before it are done, independent ones side by side."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Protocol

from envelope_engine.engine.graph.live_graph import LiveGraph, Node

# Runs on a worker, and gives what then remains to be done on the scheduler's own thread, which alone changes the graph.
Job = Callable[[], Callable[[], None] | None]


class Steps(Protocol):
    def start(self, node: Node, submit: Callable[[Job], None]) -> None: ...

    def waits_for_publishing(self, node: Node) -> bool: ...

    def publish_before(self, nodes: Sequence[Node]) -> None: ...

    def cancel(self) -> None: ...


def run_graph(graph: LiveGraph, steps: Steps, threads: int) -> None:
    finished: SimpleQueue[Future[Callable[[], None] | None]] = SimpleQueue()
    running = 0
    held: list[Node] = []

    def submit(job: Job) -> None:
        nonlocal running
        running += 1
        pool.submit(job).add_done_callback(finished.put)

    with ThreadPoolExecutor(threads, thread_name_prefix="step") as pool:
        try:
            while graph.ready or running or held:
                if graph.ready:
                    node = graph.ready.popleft()
                    if steps.waits_for_publishing(node):
                        held.append(node)
                    else:
                        steps.start(node, submit)
                elif running:
                    job = finished.get()
                    running -= 1
                    if then := job.result():
                        then()
                else:
                    # Nothing else can run, so every check that can come before this publish has its metrics.
                    steps.publish_before(held)
                    graph.ready.extend(held)
                    held.clear()
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            _cancel(steps, finished, running)
            raise


def _cancel(steps: Steps, finished: SimpleQueue[Future[Callable[[], None] | None]], running: int) -> None:
    """Repeated, because a step may start another job after its first was cancelled."""
    while finished.qsize() < running:
        with suppress(Exception):  # The runtime may be what failed.
            steps.cancel()
        time.sleep(0.05)
