"""Validates each version of a pipeline once. A large one is validated in another process, so it delays no other."""

import json
import multiprocessing
import os
import resource as limits
import signal
import threading
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.loading.pipelines import read_target, with_config_inlined
from envelope_engine.spec.model.manifests import TARGET_KIND, Manifest
from envelope_engine.spec.model.targets import TargetSpec
from envelope_operator.admission.rules import Admitted, admit, manifest_of
from envelope_operator.kube.cluster import Cluster
from envelope_operator.kube.work_queue import Waiting
from envelope_operator.model.resources import TARGETS, Object, digest, is_managed
from envelope_operator.model.settings import Settings

# What is wrong, or else all that the operator needs to know.
Verdict = Admitted | str
# The first is validated on the spot. Each of the other classes has its own queue, so none waits for larger ones.
EFFORT_CLASSES = (60_000, 400_000, 1_500_000)
MAX_SECONDS, MAX_BYTES = 120, 1 << 30
HANDED_OVER_KEPT = 1000
_from_the_webhook = OrderedDict[str, Admitted]()


class Interrupted(Waiting):
    """The process that validates has ended for a cause outside the pipeline."""


def effort_of(manifest: Manifest) -> int:
    """In characters of a tree. HOCON takes some ten times as long."""
    return max(len(json.dumps(manifest.spec)), 10 * len(str(manifest.spec.get("config", ""))))


def target_spec(target: Object) -> TargetSpec | str:
    """The target's specification, or what is wrong with it. The result is kept until the cached object changes."""
    if "read" not in target:
        try:
            target["read"] = read_target(Manifest(TARGET_KIND, "", target["spec"]))
        except ConfigError as error:
            target["read"] = str(error)
    found: TargetSpec | str = target["read"]
    return found


def binds(target: Object, pipeline: Object) -> bool:
    spec, metadata = target_spec(target), pipeline["metadata"]
    return not isinstance(spec, str) and spec.binds(metadata["name"], metadata.get("labels", {}))


class Verdicts:
    def __init__(self, cluster: Cluster, settings: Settings, on_ready: Callable[[Object], None]) -> None:
        self.cluster, self.settings, self.on_ready = cluster, settings, on_ready
        self._known: dict[str, tuple[object, Verdict | Future[Verdict]]] = {}
        self._queues = [ThreadPoolExecutor(1) for _ in EFFORT_CLASSES]
        self._lock = threading.Lock()

    def of(self, pipeline: Object) -> Verdict | None:
        """None until the other process has answered."""
        metadata = pipeline["metadata"]
        if reserved := self.settings.why_reserved(metadata["namespace"]):
            return reserved
        # The targets that the operator made for a DataQuality file only alert. The driver has them already.
        targets = [
            t
            for t in self.cluster.cache.list(TARGETS, metadata["namespace"])
            if binds(t, pipeline) and not is_managed(t)
        ]
        try:
            manifest = with_config_inlined(
                manifest_of(pipeline), partial(self.cluster.api.config_data, metadata["namespace"])
            )
        except ConfigError as error:
            return str(error)
        file = str(manifest.spec.get("config", ""))
        versions = sorted((target["metadata"]["uid"], target["metadata"]["generation"]) for target in targets)
        key = (metadata["generation"], manifest.labels, versions, digest(file))
        known_key, verdict = self._known.get(metadata["uid"], (None, ""))
        if known_key != key:
            arguments = (manifest, sorted(map(manifest_of, targets), key=lambda target: target.name), self.settings)
            verdict = self._validate(pipeline, key, arguments)
        if not isinstance(verdict, Future):
            return verdict
        if not verdict.done() or verdict.cancelled():
            return None
        if verdict.exception():
            self.forget(pipeline)  # So that the next pass tries again.
        return verdict.result()

    def _validate(
        self, pipeline: Object, key: object, arguments: tuple[Manifest, list[Manifest], Settings]
    ) -> Verdict | Future[Verdict]:
        size, uid = bisect_left(EFFORT_CLASSES, effort_of(arguments[0])), pipeline["metadata"]["uid"]
        small = None if size else _handed_over(*arguments[:2]) or _judge(*arguments)
        with self._lock:
            if self._known.get(uid, (None, ""))[0] != key:
                self.forget(pipeline)
                if small is None:
                    self._known[uid] = key, (future := self._queues[size - 1].submit(_judge_apart, *arguments))
                    future.add_done_callback(lambda _: self.on_ready(pipeline))
                    return future
                self._known[uid] = key, small
            return small or self._known.get(uid, (None, ""))[1]

    def forget(self, pipeline: Object) -> None:
        _, verdict = self._known.pop(pipeline["metadata"]["uid"], (None, ""))
        if isinstance(verdict, Future):
            verdict.cancel()

    def close(self) -> None:
        for queue in self._queues:
            queue.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.kill()


def hand_over(manifest: Manifest, admitted: Admitted) -> None:
    """From the webhook to the controller of the same process, which would validate it again a moment later."""
    if effort_of(manifest) <= EFFORT_CLASSES[0]:
        _from_the_webhook[digest(repr(manifest))] = admitted
        if len(_from_the_webhook) > HANDED_OVER_KEPT:
            _from_the_webhook.popitem(last=False)


def _handed_over(manifest: Manifest, targets: Sequence[Manifest]) -> Admitted | None:
    return None if targets else _from_the_webhook.pop(digest(repr(manifest)), None)


def _judge(manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> Verdict:
    try:
        return admit(manifest, targets, settings)
    except ConfigError as error:
        return str(error)


def _judge_apart(manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> Verdict:
    spawning = multiprocessing.get_context("spawn")
    receiver, sender = spawning.Pipe(duplex=False)
    child = spawning.Process(target=_answer, args=(sender, manifest, targets, settings), daemon=True)
    with receiver, sender:
        child.start()
        sender.close()
        try:
            verdict: Verdict = receiver.recv()
        except EOFError:
            child.join()
            if child.exitcode != -signal.SIGXCPU:
                raise Interrupted(f"the process that validates it ended with {child.exitcode}") from None
            return f"validating it takes more than {MAX_SECONDS} seconds; split the pipeline"
        finally:
            child.join()
    return verdict


def _answer(sender: Connection, manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> None:
    os.nice(5)
    limits.setrlimit(limits.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS + 5))
    limits.setrlimit(limits.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    try:
        verdict = _judge(manifest, targets, settings)
    except MemoryError:
        verdict = "validating it takes too much memory; split the pipeline"
    sender.send(verdict)
