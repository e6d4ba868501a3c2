"""`envelope bundle`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from envelope_engine.cli.output import exiting_on_errors, print_manifests, print_warning
from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.placeholders import as_written
from envelope_engine.spec.formats.redaction import SECRET_NAME
from envelope_engine.spec.formats.text_files import read_text
from envelope_engine.spec.formats.tree import Tree, flatten
from envelope_engine.spec.formats.yaml_reader import read_documents
from envelope_engine.spec.formats.yaml_writer import as_yaml
from envelope_engine.spec.loading.files import holds_manifests, load, parse_parameters, read_sources, yaml_files
from envelope_engine.spec.loading.sql_files import with_sql_inlined
from envelope_engine.spec.model.manifests import PIPELINE_KIND, read_manifest
from envelope_engine.spec.model.pipeline import Surroundings


def bundle_command(files: Sequence[str], assignments: Sequence[str]) -> None:
    """The environment plays no part, so no password gets into the result."""
    with exiting_on_errors() as redact:
        paths, parameters = list(yaml_files(list(map(Path, files)))), parse_parameters(assignments)
        if secret := next(filter(SECRET_NAME.search, parameters), None):
            raise ConfigError(
                f"the parameter '{secret}' would stand in the manifests; take it from a Secret in spark.env"
            )
        loaded = load(read_sources(paths), Surroundings(None, parameters), redact)
        documents = []
        for path in paths:
            if not holds_manifests(path, text := read_text(path)):
                raise ConfigError(f"{path}: it holds no manifests; `envelope convert` prints those")
            documents += [_bundled(document, path.parent, parameters) for document in read_documents(text)]
    print_manifests(as_yaml(each for each in documents if each["kind"] != "Kustomization"))
    for warning in loaded.warnings:
        print_warning(warning)


def _bundled(document: Tree, folder: Path, parameters: Mapping[str, str]) -> Tree:
    if (manifest := read_manifest(document)) is None or manifest.kind != PIPELINE_KIND:
        return document
    spec = with_sql_inlined(manifest, folder).spec
    own = flatten({key: value for key, value in spec.items() if key.partition(".")[0] == "parameters"})
    given = {key.removeprefix("parameters."): value for key, value in own.items()} | as_written(dict(parameters))
    rest = {key: value for key, value in spec.items() if key.partition(".")[0] != "parameters"}
    return document | {"spec": ({"parameters": given} if given else {}) | rest}
