"""Reading the files of `envelope test`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.text_files import read_text
from envelope_engine.spec.formats.yaml_reader import read_documents
from envelope_engine.spec.loading.files import naming_the_file, yaml_files
from envelope_engine.spec.loading.line_numbers import yaml_lines
from envelope_engine.spec.model.cases import Case, PlacedCase


def read_cases(paths: Sequence[Path]) -> Iterator[PlacedCase]:
    if not (files := list(yaml_files(paths))):
        raise ConfigError(f"{', '.join(map(str, paths))}: there is no YAML file of test cases here")
    for path in files:
        with naming_the_file(str(path)):
            text = read_text(path)
            if not (documents := read_documents(text)):
                raise ConfigError("it holds no case")
        for document, lines in zip(documents, yaml_lines(text), strict=True):
            placing = partial(naming_the_file, str(path), lines.copy)
            with placing():
                case = Case.read(document)
            yield PlacedCase(path, case, placing)
