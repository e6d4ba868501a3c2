"""The command line. Commands import what they need themselves, so that `--help` and `validate` start quickly."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer(
    help="Run and validate declarative data pipelines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="Manifests, folders of them, or an Envelope or DataQuality file.",
        show_default=False,
    ),
]
Parameters = Annotated[
    list[str] | None, typer.Option("--parameter", "-p", metavar="NAME=VALUE", help="A value for ${NAME}. Repeatable.")
]
RuntimeOption = Annotated[
    Literal["auto", "spark", "native"] | None, typer.Option(case_sensitive=False, help="Overrides application.runtime.")
]


@app.command()
def run(
    files: Files,
    parameters: Parameters = None,
    runtime: RuntimeOption = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run report here, as JSON.")] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which pipeline, if the files hold several.")
    ] = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Repeat an id to retry its run: nothing is published twice.")
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"],
            metavar="DATE",
            help="The date or time that the run stands for: ${logical_date}. Unset, now.",
        ),
    ] = None,
    report_configmap: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run a pipeline. Exit status: 0 succeeded, 1 failed, 2 invalid configuration, 3 stopped by a blocking check."""
    from envelope_engine.cli.inputs import Request
    from envelope_engine.cli.run_command import run_command

    request = Request(files, parameters or [], runtime, date)
    raise typer.Exit(run_command(request, pipeline, run_id, report, report_configmap))


@app.command()
def validate(files: Files, parameters: Parameters = None, runtime: RuntimeOption = None) -> None:
    """Check pipelines and targets without reading or writing data. Exit status: 0 valid, 2 invalid."""
    from envelope_engine.cli.inputs import Request
    from envelope_engine.cli.validate_command import validate_command

    raise typer.Exit(validate_command(Request(files, parameters or [], runtime)))


def main() -> None:
    from envelope_engine.cli.process import prepare

    prepare()
    app(prog_name="envelope")
