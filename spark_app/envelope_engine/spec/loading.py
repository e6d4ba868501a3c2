"""Loading the files of a command line into pipelines with their targets."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.files import format_of, read_text
from envelope_engine.spec.manifests import PIPELINE_KIND, TARGET_KIND, Manifest, read_manifest
from envelope_engine.spec.pipeline import (
    Pipeline,
    Surroundings,
    check_parameters_are_used,
    read_pipeline,
    read_target,
    with_config_inlined,
)
from envelope_engine.spec.redaction import Redactor
from envelope_engine.spec.reloading import read_with_loader
from envelope_engine.spec.volumes import check_outputs_last
from envelope_engine.spec.yaml_reader import read_documents

MANIFEST_START = re.compile(r'^apiVersion:|"apiVersion"\s*:', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A manifest and the place to name in errors about it."""

    place: str
    manifest: Manifest


@dataclass(frozen=True)
class Loaded:
    pipelines: list[Pipeline]
    warnings: list[str]


def read_sources(paths: Sequence[Path]) -> list[Source]:
    sources: list[Source] = []
    for path in _expand(paths):
        with blaming(str(path)):
            manifests = _manifests_in(path)
        several = len(manifests) > 1
        sources += [Source(f"{path} ({m.kind} {m.name})" if several else str(path), m) for m in manifests]
    if not any(source.manifest.kind in (PIPELINE_KIND, TARGET_KIND) for source in sources):
        raise ConfigError(f"{', '.join(map(str, paths))}: there is no {PIPELINE_KIND} or {TARGET_KIND} here")
    seen = set()
    for source in sources:
        identity = (source.manifest.kind, source.manifest.namespace, source.manifest.name)
        if identity in seen:
            raise ConfigError(f"{source.place}: the {source.manifest.kind} '{source.manifest.name}' is defined twice")
        seen.add(identity)
    return sources


def load(sources: Sequence[Source], surroundings: Surroundings, redactor: Redactor) -> Loaded:
    targets = of_kind(sources, TARGET_KIND)
    for target in targets:
        with blaming(target.place):
            read_target(target.manifest)
    pipelines = []
    for source in of_kind(sources, PIPELINE_KIND):
        with blaming(source.place):
            pipeline = read_with_loader(inlined(source.manifest, sources), surroundings, redactor)
            pipeline = pipeline.bind(
                [target.manifest for target in targets if same_namespace(target.manifest, source.manifest)]
            )
        pipelines.append(pipeline)

    warnings = [note for pipeline in pipelines for note in pipeline.notes()]
    warnings += check_parameters_are_used(pipelines, surroundings.parameters)
    for target in targets:
        bound = [p for p in pipelines if any(t.name == target.manifest.name for t in p.targets)]
        if bound:
            with blaming(target.place):
                read_target(target.manifest).check_ids_exist({name for p in bound for name in p.spec.quality.check_ids})
        elif pipelines:
            warnings.append(f"{target.place}: the target '{target.manifest.name}' matches none of these pipelines")
    return Loaded(pipelines, [redactor(warning) for warning in warnings])


def load_handed_over(
    manifest: Manifest, targets: Sequence[Manifest], surroundings: Surroundings, redactor: Redactor
) -> Loaded:
    """One pipeline of a cluster. Errors name no file, since the user wrote none."""
    pipeline = read_with_loader(manifest, surroundings, redactor).bind(targets)
    check_outputs_last(pipeline)
    if alerting := [target for target in pipeline.targets if target.is_own and target.spec.alerts]:
        seen = read_pipeline(manifest, Surroundings(environment=None), Redactor()).targets
        if [target.spec.mailing_list for target in alerting] != [t.spec.mailing_list for t in seen if t.spec.alerts]:
            raise ConfigError(
                "Targets: the operator sends the mail, and cannot read a mailing list that depends on an include or "
                "on the environment; move it to a DQTarget"
            )
    return Loaded([pipeline], pipeline.notes())


def inlined(pipeline: Manifest, sources: Sequence[Source]) -> Manifest:
    config_maps = [
        source.manifest for source in of_kind(sources, "ConfigMap") if same_namespace(source.manifest, pipeline)
    ]
    return with_config_inlined(pipeline, {manifest.name: manifest.spec for manifest in config_maps}.get)


def _manifests_in(path: Path) -> list[Manifest]:
    """An Envelope file becomes a pipeline that is named after it."""
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml") or MANIFEST_START.search(text):
        return [found for document in read_documents(text) if (found := read_manifest(document))]
    name = re.sub("[^a-z0-9]+", "-", path.stem.lower()).strip("-") or "pipeline"
    return [Manifest(PIPELINE_KIND, name, {"config": text, "configFormat": format_of(path.name)}, folder=path.parent)]


def of_kind(sources: Sequence[Source], kind: str) -> list[Source]:
    return [source for source in sources if source.manifest.kind == kind]


def same_namespace(one: Manifest, other: Manifest) -> bool:
    return one.namespace is None or other.namespace is None or one.namespace == other.namespace


def _expand(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder stands for the manifests in it, as with `kubectl apply -f`."""
    for path in paths:
        if path.is_dir():
            yield from sorted(child for child in path.iterdir() if child.suffix.lower() in (".yaml", ".yml"))
        else:
            yield path


@contextmanager
def blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise error.within(place) from None


def parse_parameters(assignments: Sequence[str]) -> dict[str, str]:
    pairs = [assignment.partition("=") for assignment in assignments]
    for name, equals, _ in pairs:
        if not (name.strip() and equals):
            raise ConfigError(f"the parameter '{name}' must be written NAME=VALUE")
    return {name.strip(): value for name, _, value in pairs}
