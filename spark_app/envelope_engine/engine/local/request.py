"""What a caller asks for, and loading it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from envelope_engine.core.errors import ConfigError
from envelope_engine.core.suggestions import suggest
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.loading.files import LoadedPipelines, load, load_handed_over, parse_parameters, read_sources
from envelope_engine.spec.model.application import RuntimeName
from envelope_engine.spec.model.manifests import Manifest
from envelope_engine.spec.model.pipeline import Pipeline, Surroundings


@dataclass(frozen=True)
class Request:
    files: Sequence[str]
    parameters: Sequence[str] = ()
    runtime: RuntimeName | None = None
    date: datetime | None = None
    # Which one, if the files hold several.
    pipeline: str | None = None
    # The checks in spite of which it publishes.
    accepted: Sequence[str] = ()
    spares_logins: bool = False

    def one_of(self, loaded: LoadedPipelines) -> Pipeline:
        name, names = self.pipeline, [pipeline.name for pipeline in loaded.pipelines]
        if not names:
            raise ConfigError("the files hold no EnvelopePipeline")
        if name is None and len(names) > 1:
            raise ConfigError(f"the files hold {len(names)} pipelines; choose with --pipeline: {', '.join(names)}")
        if name is not None and name not in names:
            raise ConfigError(f"--pipeline: there is no pipeline '{name}'{suggest(name, names)}")
        chosen = loaded.pipelines[names.index(name) if name else 0]
        for check in self.accepted:
            if check not in (checks := chosen.spec.quality.check_ids):
                raise ConfigError(f"--accept: there is no check '{check}'{suggest(check, checks)}")
        return chosen

    def load(self, redactor: Redactor, handed_over: Sequence[Manifest] | None = None) -> LoadedPipelines:
        """A driver is `handed_over` its targets by the operator, which has checked them against all their pipelines."""
        files, parameters = list(self.files), dict[str, Any](parse_parameters(self.parameters))
        while len(files) > 1 and re.match(r"[\w.-]+\s*=|\s*\{", files[-1]) and not os.path.exists(files[-1]):  # noqa: PTH110
            from envelope_engine.spec.loading.envelope_files import trailing_parameters

            parameters = trailing_parameters(files.pop()) | parameters
        paths, problems = [Path(file) for file in files], list[str]()
        surroundings = Surroundings(
            os.environ, parameters, self.date, accepted=self.accepted, spares_logins=self.spares_logins
        )
        if handed_over is not None:
            return load_handed_over(read_sources(paths)[0].manifest, handed_over, surroundings, redactor)
        return load(read_sources(paths, problems), surroundings, redactor, problems)
