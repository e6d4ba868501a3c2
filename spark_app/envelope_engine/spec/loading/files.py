"""Loading the files of a command line into pipelines with their targets."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from envelope_engine.core.errors import ConfigError, collecting
from envelope_engine.spec.formats.redaction import SECRET_NAME, Redactor
from envelope_engine.spec.formats.text_files import format_of, read_text
from envelope_engine.spec.formats.yaml_reader import read_documents
from envelope_engine.spec.loading.config_loader import read_with_loader
from envelope_engine.spec.loading.line_numbers import Lines, config_lines, line_of, yaml_lines
from envelope_engine.spec.loading.pipelines import (
    bind_targets,
    check_parameters_are_used,
    read_pipeline,
    read_target,
    with_config_inlined,
)
from envelope_engine.spec.loading.sql_files import with_sql_inlined
from envelope_engine.spec.model.manifests import (
    KINDS,
    PIPELINE_KIND,
    RUN_KIND,
    TARGET_KIND,
    Manifest,
    read_manifest,
    resource_name,
)
from envelope_engine.spec.model.pipeline import Pipeline, PipelineSpec, Surroundings
from envelope_engine.spec.model.requirements import paths_of
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_engine.spec.validation.volumes import check_outputs_last

MANIFEST_START = re.compile(r'^apiVersion:|"apiVersion"\s*:', re.MULTILINE)


@dataclass(frozen=True)
class ManifestSource:
    """A manifest, and where it stands for errors about it."""

    path: str
    manifest: Manifest
    lines: Callable[[], Lines]
    # The manifest's kind and name, in a file of several.
    label: str = ""

    def blaming(self) -> AbstractContextManager[None]:
        return naming_the_file(self.path, self.lines, self.label)


@dataclass(frozen=True)
class LoadedPipelines:
    pipelines: list[Pipeline]
    warnings: list[str]
    # Of each pipeline.
    sources: Sequence[ManifestSource] = ()


def read_sources(paths: Sequence[Path], problems: list[str] | None = None) -> list[ManifestSource]:
    """With `problems`, it adds to them and gives the manifests that can be read."""
    found, sources, seen = list[str]() if problems is None else problems, list[ManifestSource](), set[object]()
    for path in yaml_files(paths):
        with collecting(found):
            sources += _sources_in(path, found)
    if not found and not any(source.manifest.kind in KINDS for source in sources):
        found.append(f"{', '.join(map(str, paths))}: there is no {PIPELINE_KIND} or {TARGET_KIND} here")
    for source in sources:
        identity = (source.manifest.kind, source.manifest.namespace, source.manifest.name)
        if identity in seen:
            found.append(f"{source.path}: the {source.manifest.kind} '{source.manifest.name}' is defined twice")
        seen.add(identity)
    if found and problems is None:
        raise ConfigError(*found)
    return sources


def load(
    sources: Sequence[ManifestSource], surroundings: Surroundings, redactor: Redactor, earlier: Sequence[str] = ()
) -> LoadedPipelines:
    """Raises once, with the `earlier` problems and those of every manifest."""
    problems, targets, pipelines = list(earlier), list[ManifestSource](), list[Pipeline]()
    for target in of_kind(sources, TARGET_KIND):
        with collecting(problems), target.blaming():
            read_target(target.manifest)
            targets.append(target)
    for request in of_kind(sources, RUN_KIND):
        with collecting(problems), request.blaming():
            RunRequestSpec.read(request.manifest.spec)
    for source in (written := of_kind(sources, PIPELINE_KIND)):
        with collecting(problems), source.blaming():
            pipeline = read_with_loader(inlined(source.manifest, sources), surroundings, redactor)
            pipelines.append(
                bind_targets(pipeline, [t.manifest for t in targets if same_namespace(t.manifest, source.manifest)])
            )
    warnings = [note for pipeline in pipelines for note in pipeline.notes()]
    if "HADOOP_CONF_DIR" in (surroundings.environment or {}) and any(map(_may_mean_hdfs, pipelines)):
        warnings.append("paths with no scheme are local; if they mean HDFS, set application.paths.base")
    # With a pipeline unread, its checks and parameters would seem to be missing.
    if len(pipelines) == len(written) and not earlier:
        with collecting(problems):
            warnings += check_parameters_are_used(pipelines, surroundings.parameters)
        for target in targets:
            if bound := [p for p in pipelines if any(t.name == target.manifest.name for t in p.targets)]:
                with collecting(problems), target.blaming():
                    read_target(target.manifest).check_ids_exist({n for p in bound for n in p.spec.quality.check_ids})
            elif pipelines:
                warnings.append(f"{target.path}: the target '{target.manifest.name}' matches none of these pipelines")
    if problems:
        raise ConfigError(*problems)
    return LoadedPipelines(pipelines, [redactor(warning) for warning in warnings], written)


def _may_mean_hdfs(pipeline: Pipeline) -> bool:
    return not pipeline.base and any("://" not in path for path in paths_of(pipeline))


def load_handed_over(
    manifest: Manifest, targets: Sequence[Manifest], surroundings: Surroundings, redactor: Redactor
) -> LoadedPipelines:
    """One pipeline of a cluster. Errors name no file, since the user wrote none."""
    pipeline = bind_targets(read_with_loader(manifest, surroundings, redactor), targets)
    check_outputs_last(pipeline)
    if alerting := [target for target in pipeline.targets if target.is_own and target.spec.alerts]:
        seen = read_pipeline(manifest, Surroundings(environment=None), Redactor()).targets
        if [target.spec.mailing_list for target in alerting] != [t.spec.mailing_list for t in seen if t.spec.alerts]:
            raise ConfigError(
                "Targets: the operator sends the mail, and cannot read a mailing list that depends on an include or "
                "on the environment; move it to a DQTarget"
            )
    return LoadedPipelines([pipeline], pipeline.notes())


def inlined(pipeline: Manifest, sources: Sequence[ManifestSource]) -> Manifest:
    config_maps = [
        source.manifest for source in of_kind(sources, "ConfigMap") if same_namespace(source.manifest, pipeline)
    ]
    return with_config_inlined(pipeline, {manifest.name: manifest.spec for manifest in config_maps}.get)


def _sources_in(path: Path, problems: list[str]) -> list[ManifestSource]:
    """An Envelope file becomes a pipeline that is named after it."""
    with naming_the_file(str(path)):
        text = read_text(path)
        if not holds_manifests(path, text):
            spec = {"config": text, "configFormat": format_of(path.name)}
            manifest = Manifest(PIPELINE_KIND, resource_name(path.stem), spec, folder=path.parent)
            return [ManifestSource(str(path), manifest, partial(config_lines, text, format_of(path.name)))]
        documents = read_documents(text)
    all_lines, sources = cache(partial(yaml_lines, text)), []

    def lines_of(index: int) -> Lines:
        return {key.removeprefix("spec."): line for key, line in all_lines()[index].items()}

    for index, document in enumerate(documents):
        with collecting(problems), naming_the_file(str(path), partial(lines_of, index)):
            if found := read_manifest(document):
                found = with_sql_inlined(found, path.parent) if found.kind == PIPELINE_KIND else found
                label = f"{found.kind} {found.name}" if len(documents) > 1 else ""
                sources.append(ManifestSource(str(path), found, partial(lines_of, index), label))
    return sources


def holds_manifests(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") or bool(MANIFEST_START.search(text))


def of_kind(sources: Sequence[ManifestSource], kind: str) -> list[ManifestSource]:
    return [source for source in sources if source.manifest.kind == kind]


def same_namespace(one: Manifest, other: Manifest) -> bool:
    return one.namespace is None or other.namespace is None or one.namespace == other.namespace


def yaml_files(paths: Sequence[Path]) -> Iterator[Path]:
    """A folder stands for the manifests in it, as with `kubectl apply -f`."""
    for path in paths:
        if path.is_dir():
            yield from sorted(child for child in path.iterdir() if child.suffix.lower() in (".yaml", ".yml"))
        else:
            yield path


@contextmanager
def naming_the_file(path: str, lines: Callable[[], Lines] = dict, label: str = "") -> Iterator[None]:
    """Starts each problem with `path:line`, as compilers do. With no line, the label tells which manifest it is."""
    try:
        yield
    except ConfigError as error:
        known, placed = lines(), []
        for problem in error.problems:
            # In a manifest, such a line is one of the text in `config`.
            if (own := re.match(r"line ([0-9]+): ", problem)) and "config" not in known:
                placed.append((int(own[1]), problem[own.end() :]))
            else:
                placed.append((line_of(problem, known) or known.get("config") or 0, problem))
        whole = f"{path} ({label})" if label else path
        placed.sort(key=lambda each: each[0])
        raise ConfigError(*(f"{f'{path}:{line}' if line else whole}: {text}" for line, text in placed)) from None


def parse_parameters(assignments: Sequence[str]) -> dict[str, str]:
    """Each is `NAME=VALUE` or `@FILE`, and beats those before it."""
    found: dict[str, str] = {}
    for number, assignment in enumerate(assignments, 1):
        name, equals, value = assignment.partition("=")
        if assignment.startswith("@"):
            found |= _parameters_in(Path(assignment[1:]))
        elif name.strip() and equals:
            found[name.strip()] = value
        else:
            # Anything but a plain name may be a password.
            is_shown = name.isidentifier() and not any(map(SECRET_NAME.search, assignments))
            raise ConfigError(f"the parameter {repr(name) if is_shown else number} must be written NAME=VALUE")
    return found


def _parameters_in(path: Path) -> dict[str, str]:
    with naming_the_file(str(path)):
        documents = read_documents(read_text(path))
        if len(documents) > 1 or any(not isinstance(each, dict) or "apiVersion" in each for each in documents):
            raise ConfigError("expected names and their values, as in 'lake: s3://lake/prod'")
        for name in (name for each in documents for name, value in each.items() if value is None):
            raise ConfigError(f"'{name}' has no value; write \"\" for empty text, or remove the line")
        return PipelineSpec.read({"parameters": documents[0] if documents else {}}).parameters
