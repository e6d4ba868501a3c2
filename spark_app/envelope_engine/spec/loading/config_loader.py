"""Reading a pipeline together with what its config loader gives."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TypeVar

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.limits import check_tree
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.loading.pipelines import read_pipeline
from envelope_engine.spec.model.manifests import Manifest
from envelope_engine.spec.model.pipeline import Pipeline, Surroundings
from envelope_engine.spec.options.registry import Component
from envelope_engine.spec.options.reloading import ConfigLoaderOptions

OptionsT = TypeVar("OptionsT", bound=ConfigLoaderOptions)


class ConfigLoader(Component[OptionsT], ABC):
    @abstractmethod
    def load(self) -> Tree:
        """Keys that come before the pipeline's own: values for `${name}`, and keys under `steps` and `quality`."""


def read_with_loader(manifest: Manifest, surroundings: Surroundings, redactor: Redactor) -> Pipeline:
    # The pipeline may use values that only its loader has, so the first reading leaves those open.
    names_one = "config-loader" in str(manifest.spec)
    pipeline = read_pipeline(manifest, replace(surroundings, is_tentative=names_one), redactor)
    if pipeline.spec.application.config_loader is None:
        return read_pipeline(manifest, surroundings, redactor) if names_one else pipeline
    return read_pipeline(manifest, replace(surroundings, loaded=_load(pipeline)), redactor)


def reloaded(pipeline: Pipeline) -> Pipeline:
    """The same one, unless its loader now gives something else."""
    if pipeline.spec.application.config_loader is None or (loaded := _load(pipeline)) == pipeline.surroundings.loaded:
        return pipeline
    changed = read_pipeline(pipeline.manifest, replace(pipeline.surroundings, loaded=loaded), pipeline.redactor)
    return replace(changed, targets=pipeline.targets)


def _load(pipeline: Pipeline) -> Tree:
    options = pipeline.spec.application.config_loader
    assert options
    try:
        loaded: Tree = options.create().load()
        check_tree(loaded)
    except ConfigError as error:
        raise error.within("application.config-loader") from None
    except Exception as error:
        raise ConfigError(f"application.config-loader: {type(error).__name__}: {error}") from None
    pipeline.redactor.hide_written_secrets(loaded)
    return loaded
