"""Validates each version of a pipeline once. A large one is validated in another process, so it delays no other."""

import json
import multiprocessing
import os
import resource as limits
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
from envelope_operator.model.resources import TARGETS, Object, digest, is_managed
from envelope_operator.model.settings import Settings

# What is wrong, or else all that the operator needs to know.
Verdict = Admitted | str
# HOCON takes some ten times as long as a tree of the same size.
SMALL_TREE_CHARACTERS, SMALL_FILE_CHARACTERS = 60_000, 6_000
MAX_SECONDS, MAX_BYTES = 120, 1 << 30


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
        self._waiting = ThreadPoolExecutor(1)

    def of(self, pipeline: Object) -> Verdict | None:
        """None until the other process has answered."""
        metadata = pipeline["metadata"]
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
            self.forget(pipeline)
            arguments = (manifest, sorted(map(manifest_of, targets), key=lambda target: target.name), self.settings)
            if len(file) <= SMALL_FILE_CHARACTERS and len(json.dumps(manifest.spec)) <= SMALL_TREE_CHARACTERS:
                verdict = _judge(*arguments)
                self._known[metadata["uid"]] = key, verdict
            else:
                verdict = self._waiting.submit(_judge_apart, *arguments)
                self._known[metadata["uid"]] = key, verdict
                verdict.add_done_callback(lambda _: self.on_ready(pipeline))
        if isinstance(verdict, Future):
            return verdict.result() if verdict.done() and not verdict.cancelled() else None
        return verdict

    def forget(self, pipeline: Object) -> None:
        _, verdict = self._known.pop(pipeline["metadata"]["uid"], (None, ""))
        if isinstance(verdict, Future):
            verdict.cancel()

    def close(self) -> None:
        self._waiting.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.kill()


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
            return f"validating it takes more than {MAX_SECONDS} seconds, or too much memory; split the pipeline"
        finally:
            child.join()
    return verdict


def _answer(sender: Connection, manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> None:
    os.nice(10)
    limits.setrlimit(limits.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    limits.setrlimit(limits.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    sender.send(_judge(manifest, targets, settings))
