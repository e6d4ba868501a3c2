"""What a command line asks for, and loading it."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from envelope_engine.spec.application import RuntimeName
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.loading import Loaded, load, load_handed_over, parse_parameters, read_sources
from envelope_engine.spec.manifests import Manifest
from envelope_engine.spec.pipeline import Surroundings
from envelope_engine.spec.redaction import Redactor


@dataclass(frozen=True)
class Request:
    files: Sequence[str]
    parameters: Sequence[str]
    runtime: RuntimeName | None
    date: datetime | None = None

    def load(self, redactor: Redactor, handed_over: Sequence[Manifest] | None = None) -> Loaded:
        """A driver is `handed_over` its targets by the operator, which has checked them against all their pipelines."""
        files, parameters = list(self.files), dict[str, Any](parse_parameters(self.parameters))
        while len(files) > 1 and re.match(r"[\w.-]+\s*=|\s*\{", files[-1]) and not os.path.exists(files[-1]):  # noqa: PTH110
            from envelope_engine.spec.envelope_files import trailing_parameters

            parameters = trailing_parameters(files.pop()) | parameters
        sources = read_sources([Path(file) for file in files])
        surroundings = Surroundings(os.environ, parameters, self.date)
        if handed_over is not None:
            return load_handed_over(sources[0].manifest, handed_over, surroundings, redactor)
        return load(sources, surroundings, redactor)


def print_problems(error: ConfigError, redactor: Redactor) -> None:
    for line in redactor(str(error)).splitlines():
        print(f"error: {line}", file=sys.stderr)
