"""`envelope validate`."""

import sys

from envelope_engine.cli.inputs import Request, print_problems
from envelope_engine.events.report import INVALID, SUCCEEDED
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.redaction import Redactor


def validate_command(request: Request) -> int:
    redactor = Redactor()
    try:
        loaded = request.load(redactor)
        for pipeline in loaded.pipelines:
            choose(pipeline, request.runtime)
    except ConfigError as error:
        print_problems(error, redactor)
        return INVALID
    for warning in loaded.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    for pipeline in loaded.pipelines:
        spec = pipeline.spec
        counts = f"{len(spec.steps)} step(s), {len(spec.quality.checks)} check(s), {len(pipeline.targets)} target(s)"
        print(f"{pipeline.name} is valid: {counts}")
    if not loaded.pipelines:
        print("The targets are valid. Add their pipelines to check their checkList too.")
    return SUCCEEDED
