"""The command line. Commands import what they need themselves, so that `--help` and `validate` start quickly."""

import os
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from envelope_engine.core import debugging

if TYPE_CHECKING:
    from envelope_engine.engine.local.request import Request

app = typer.Typer(
    help="Write, check and run declarative data pipelines. Start with `envelope init`.",
    epilog="Exit status: 0 succeeded, 1 failed, 2 invalid configuration, 3 stopped by a blocking check.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Manifests, folders of them, or an Envelope or DataQuality file. Unset, this folder.",
        show_default=False,
    ),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter",
        "-p",
        metavar="NAME=VALUE",
        help="A value for ${NAME}, or @FILE for a YAML file of them. Repeatable.",
    ),
]
Runtime = Annotated[
    Literal["auto", "spark", "native"] | None, typer.Option(case_sensitive=False, help="Overrides application.runtime.")
]
Which = Annotated[str | None, typer.Option(metavar="NAME", help="Which pipeline, if the files hold several.")]
Date = Annotated[
    datetime | None,
    typer.Option(
        formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"],
        metavar="DATE",
        help="The date or time that the run stands for: ${logical_date}. Unset, now.",
    ),
]


def _debug(is_on: bool) -> None:
    if is_on:
        os.environ[debugging.VARIABLE] = "1"


Debug = Annotated[
    bool, typer.Option("--debug", callback=_debug, help="Log tracebacks and Spark's own log, with secrets hidden.")
]


def _request(files: list[str] | None, parameters: list[str] | None, *more: Any) -> "Request":
    from envelope_engine.engine.local.request import Request

    return Request(files or ["."], parameters or [], *more)


def _version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"envelope {version('envelope-operator')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Unset, this one.", show_default=False)] = Path()) -> None:
    """Write a small working project."""
    from envelope_engine.cli.init_and_convert import init_command

    init_command(folder)


@app.command()
def run(
    files: Files = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    date: Date = None,
    pipeline: Which = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run report here, as JSON.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the run's page here.")] = None,
    run_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Repeat an id to retry its run: nothing is published twice.")
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK", help="Publish this run although that check fails, and record so. Repeatable."),
    ] = None,
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=["%Y-%m-%d"], metavar="DATE", help="Backfill: run each date from this one on."),
    ] = None,
    last: Annotated[
        datetime | None, typer.Option("--to", formats=["%Y-%m-%d"], metavar="DATE", help="The backfill's last date.")
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Do not resume a backfill that stopped.")] = False,
    report_configmap: Annotated[str | None, typer.Option(hidden=True)] = None,
    debug: Debug = False,
) -> None:
    """Run a pipeline."""
    from envelope_engine.cli.run_command import backfill_command, run_as_driver, run_command

    request = _request(files, parameters, runtime, date, pipeline, accept or [])
    if first or last or restart:
        if not (first and last) or date:
            raise typer.BadParameter("a backfill needs --from and --to, and takes no --date")
        raise typer.Exit(backfill_command(request, (first, last), restart, run_id, report, html))
    if report_configmap:
        raise typer.Exit(run_as_driver(request, run_id, report_configmap))
    raise typer.Exit(run_command(request, run_id, report, html))


@app.command()
def state(
    files: Files = None,
    parameters: Parameters = None,
    pipeline: Which = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget the cursors: the next run takes all rows again.")
    ] = False,
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Reset only this step's.")] = None,
    abandon: Annotated[
        bool, typer.Option("--abandon", help="Do not finish a run that was cut short. Its rows are taken again.")
    ] = False,
    debug: Debug = False,
) -> None:
    """Show or reset the cursors of incremental inputs."""
    from envelope_engine.cli.state_command import state_command

    state_command(_request(files, parameters, None, None, pipeline), reset, step, abandon)


@app.command()
def validate(
    files: Files = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    date: Date = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Also open the inputs, and resolve queries and columns.")
    ] = False,
    debug: Debug = False,
) -> None:
    """Check pipelines and targets. It writes nothing."""
    from envelope_engine.cli.validate_command import validate_command

    validate_command(_request(files, parameters, runtime, date), deep)


@app.command()
def plan(
    files: Files = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    date: Date = None,
    pipeline: Which = None,
    mermaid: Annotated[bool, typer.Option("--mermaid", help="Print only the graph, for Mermaid.")] = False,
    deep: Annotated[bool, typer.Option("--deep", help="Start Spark if comparing steps and tables needs it.")] = False,
    debug: Debug = False,
) -> None:
    """Show the graph, and which runtime it will get and why."""
    from envelope_engine.cli.plan_and_preview import plan_command

    plan_command(_request(files, parameters, runtime, date, pipeline), mermaid, deep)


@app.command()
def preview(
    step: Annotated[str, typer.Argument(metavar="STEP", show_default=False)],
    files: Files = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    date: Date = None,
    pipeline: Which = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=100_000, help="The most rows to show.")] = 20,
    debug: Debug = False,
) -> None:
    """Show a step's columns and first rows. It writes nothing."""
    from envelope_engine.cli.plan_and_preview import preview_command

    preview_command(_request(files, parameters, runtime, date, pipeline), step, limit)


@app.command("test")
def run_cases(
    files: Files = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    pipeline: Which = None,
    cases: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A file or folder of cases. Unset, `tests` beside the first FILE."),
    ] = None,
    debug: Debug = False,
) -> None:
    """Run a pipeline on given rows, and compare with the expected ones. It writes nothing."""
    from envelope_engine.cli.test_command import test_command

    test_command(_request(files, parameters, runtime, None, pipeline), cases or [])


@app.command()
def profile(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A data set or, with --step, a pipeline's file.")],
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Profile this step's rows.")] = None,
    file_format: Annotated[
        Literal["csv", "json", "parquet", "orc", "avro", "delta"] | None,
        typer.Option("--format", case_sensitive=False, help="Unset, the files' extension."),
    ] = None,
    parameters: Parameters = None,
    runtime: Runtime = None,
    pipeline: Which = None,
    debug: Debug = False,
) -> None:
    """Measure a data set, and print checks that it passes."""
    from envelope_engine.cli.profile_command import profile_command

    profile_command(_request([path], parameters, runtime, None, pipeline), step, file_format)


@app.command()
def bundle(files: Files = None, parameters: Parameters = None) -> None:
    """Print a project as manifests for `kubectl apply`, with its SQL files and these parameters in them."""
    from envelope_engine.cli.bundle_command import bundle_command

    bundle_command(files or ["."], parameters or [])


@app.command()
def convert(file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]) -> None:
    """Print an Envelope or DataQuality file as manifests, with its passwords as references to a Secret."""
    from envelope_engine.cli.init_and_convert import convert_command

    convert_command(file)


@app.command()
def schema(
    of: Annotated[
        Literal["manifest", "test"], typer.Argument(help="Manifests, or cases of `envelope test`.")
    ] = "manifest",
) -> None:
    """Print a JSON Schema for editors."""
    from envelope_engine.cli.init_and_convert import schema_text

    print(schema_text(of), end="")


def main() -> None:
    from envelope_engine.cli.process import prepare

    prepare()
    app(prog_name="envelope")
