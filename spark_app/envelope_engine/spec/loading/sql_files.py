"""Taking a pipeline's `sql.file` and `sql.folder` into its manifest, which then needs no other file."""

from dataclasses import replace
from pathlib import Path

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats import limits
from envelope_engine.spec.formats.sql_mistakes import mistake_in
from envelope_engine.spec.formats.text_files import read_text
from envelope_engine.spec.formats.tree import Tree, flatten
from envelope_engine.spec.loading.step_trees import steps_by_name
from envelope_engine.spec.model.manifests import Manifest


def with_sql_inlined(manifest: Manifest, folder: Path) -> Manifest:
    spec = dict(manifest.spec)
    is_named = any(key.endswith(("sql.file", "sql.folder")) for key in flatten(spec))
    if not is_named:
        return manifest
    models = _taken(spec, "folder", "")
    dotted = {key.removeprefix("steps."): spec.pop(key) for key in list(spec) if key.startswith("steps.")}
    written = spec.get("steps") or {}
    steps = steps_by_name(written | dotted if isinstance(written, dict) else written)
    steps = {name: dict(step) if isinstance(step, dict) else step for name, step in steps.items()}
    for name, step in steps.items():
        if isinstance(step, dict) and (file := _taken(step, "file", f"steps.{name}.")):
            _give(steps, name, folder / file, f"steps.{name}.sql.file")
    for path in _files_in(folder / models) if models else ():
        _give(steps, path.stem, path, "sql.folder")
    return replace(manifest, spec=spec | {"steps": steps})


def _taken(tree: Tree, name: str, path: str) -> str | None:
    """Removes `sql.<name>`, dotted or nested, and gives its value."""
    is_nested = isinstance(tree.get("sql"), dict) and list(tree["sql"]) == [name]
    value = tree.pop("sql")[name] if is_nested else tree.pop(f"sql.{name}", None)
    if value is not None and (not isinstance(value, str) or "${" in value):
        raise ConfigError(f"{path}sql.{name}: expected a path, with no parameter in it")
    return value


def _files_in(folder: Path) -> list[Path]:
    visible = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    if not (files := sorted(path for path in visible if path.suffix.lower() == ".sql")):
        raise ConfigError(f"sql.folder: there is no .sql file in {folder}")
    if len(files) > limits.MAX_STEPS:
        raise ConfigError(f"sql.folder: {len(files):,} files are more than the limit of {limits.MAX_STEPS:,} steps")
    return files


def _give(steps: Tree, name: str, file: Path, key: str) -> None:
    step = steps.get(name) or {}
    if not isinstance(step, dict) or any(own.partition(".")[0] in ("sql", "input", "deriver") for own in step):
        raise ConfigError(f"{key}: {file} is the query of the step '{name}', which has its rows from elsewhere too")
    try:
        query = read_text(file)
    except ConfigError as error:
        raise ConfigError(f"{key}: {file} {error}") from None
    if mistake := mistake_in(query):
        raise ConfigError(f"{key}: {file}:{mistake[0]}: {mistake[1]}")
    steps[name] = {"sql": query} | step
