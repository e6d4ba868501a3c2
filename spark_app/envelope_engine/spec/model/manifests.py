"""Kubernetes manifests, as files hold them and as the API server returns them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.tree import Tree, as_text

GROUP = "envelope.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
PIPELINE_KIND = "EnvelopePipeline"
TARGET_KIND = "DQTarget"
RUN_KIND = "EnvelopeRun"
KINDS = (PIPELINE_KIND, TARGET_KIND, RUN_KIND)

NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
TOP_KEYS = ("apiVersion", "kind", "metadata", "spec", "status")
METADATA_KEYS = (
    *("name", "namespace", "labels", "annotations", "uid", "generation", "resourceVersion", "generateName"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"),
    *("finalizers", "ownerReferences", "managedFields"),
)


@dataclass(frozen=True)
class Manifest:
    kind: str
    name: str
    spec: Tree
    namespace: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    # Where the includes of `spec.config` start.
    folder: Path = Path()

    def document(self) -> Tree:
        metadata: Tree = {"name": self.name} | ({"labels": self.labels} if self.labels else {})
        return {"apiVersion": API_VERSION, "kind": self.kind, "metadata": metadata, "spec": self.spec}


def resource_name(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:200].strip("-") or "pipeline"


def read_manifest(document: Any) -> Manifest | None:
    """Our own kinds and ConfigMaps. Other kinds may share a file with them, and give None."""
    if not isinstance(document, dict) or not {"apiVersion", "kind"} <= document.keys():
        raise ConfigError(f"expected a manifest with 'apiVersion: {API_VERSION}' and a 'kind'")
    version, kind = str(document["apiVersion"]), str(document["kind"])
    if (version, kind) == ("v1", "ConfigMap"):
        return _manifest(document, _section(document, "data"))
    if kind not in KINDS:
        if version.startswith(GROUP):
            raise ConfigError(f"kind: unknown kind '{kind}'{suggest(kind, KINDS)}")
        return None
    if version != API_VERSION:
        raise ConfigError(f"apiVersion: expected '{API_VERSION}', not '{version}'")
    _refuse_unknown(document, TOP_KEYS, "")
    return _manifest(document, _section(document, "spec"))


def _manifest(document: Tree, spec: Tree) -> Manifest:
    metadata = _section(document, "metadata")
    _refuse_unknown(metadata, METADATA_KEYS, "metadata.")
    name = as_text(metadata.get("name"))
    if name is None and document["kind"] == RUN_KIND:
        name = str(metadata.get("generateName", "")).rstrip("-.")
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise ConfigError("metadata.name: expected a name of lower-case letters, digits, '-' and '.'")
    labels = {label: as_text(value) for label, value in _section(metadata, "labels").items()}
    return Manifest(document["kind"], name, spec, as_text(metadata.get("namespace")), labels)


def _section(tree: Tree, name: str) -> Tree:
    section = tree.get(name) or {}
    if not isinstance(section, dict):
        raise ConfigError(f"{name}: expected a section of keys")
    return section


def _refuse_unknown(tree: Tree, known: tuple[str, ...], prefix: str) -> None:
    if unknown := [name for name in tree if name not in known]:
        raise ConfigError(*(f"{prefix}{name}: unknown key{suggest(name, known)}" for name in unknown[:20]))
