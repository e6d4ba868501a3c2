"""`envelope validate`."""

from envelope_engine.cli.output import exiting_on_errors, print_warning
from envelope_engine.core.errors import ConfigError, collecting
from envelope_engine.engine.local.request import Request
from envelope_engine.runtime.choice import choose
from envelope_engine.spec.validation.graph_rules import refuse
from envelope_engine.spec.validation.query_rules import query_doubts, query_mistakes


def validate_command(request: Request, deep: bool) -> None:
    with exiting_on_errors() as redact:
        loaded, problems = request.load(redact), list[str]()
        for pipeline, source in zip(loaded.pipelines, loaded.sources, strict=True):
            with collecting(problems), source.blaming():
                refuse(query_mistakes(pipeline))
                choice = choose(pipeline, request.runtime)
                if deep:
                    from envelope_engine.authoring.deep_validation import problems_of

                    if found := problems_of(pipeline, choice):
                        raise ConfigError(*map(str, found))
        if problems:
            raise ConfigError(*problems)
    for warning in (*loaded.warnings, *(doubt for each in loaded.pipelines for doubt in query_doubts(each))):
        print_warning(redact(warning))
    for pipeline in loaded.pipelines:
        spec = pipeline.spec
        counts = f"{len(spec.steps)} step(s), {len(spec.quality.checks)} check(s), {len(pipeline.targets)} target(s)"
        print(f"{pipeline.name} is valid: {counts}")
    if not loaded.pipelines:
        print("The manifests are valid. Add their pipelines to check a target's checkList too.")
