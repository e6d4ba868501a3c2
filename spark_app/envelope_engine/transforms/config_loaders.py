"""The `file` config loader."""

from pathlib import Path

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.config_files import read_config
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.substitution import Layers
from envelope_engine.spec.formats.text_files import format_of, read_text
from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.loading.config_loader import ConfigLoader
from envelope_engine.spec.options.reloading import FileLoaderOptions


class FileConfigLoader(ConfigLoader[FileLoaderOptions]):
    def load(self) -> Tree:
        path = Path(self.options.path)
        try:
            return read_config(read_text(path), format_of(path.name), path.parent, Layers({}, {}, {}, Redactor()), [])
        except ConfigError as error:
            raise error.within(str(path)) from None
