"""The `file` config loader."""

from pathlib import Path

from envelope_engine.spec.config_files import read_config
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.files import format_of, read_text
from envelope_engine.spec.layers import Layers
from envelope_engine.spec.options.reloading import FileLoaderOptions
from envelope_engine.spec.redaction import Redactor
from envelope_engine.spec.reloading import ConfigLoader
from envelope_engine.spec.tree import Tree


class FileConfigLoader(ConfigLoader[FileLoaderOptions]):
    def load(self) -> Tree:
        path = Path(self.options.path)
        try:
            return read_config(read_text(path), format_of(path.name), path.parent, Layers({}, {}, {}, Redactor()), [])
        except ConfigError as error:
            raise error.within(str(path)) from None
