"""The `envelope-operator` command."""

import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
import yaml

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.smtp import DeliveryError, Mailer
from envelope_engine.events.report import INVALID
from envelope_engine.spec.errors import ConfigError
from envelope_engine.spec.loading import blaming, inlined, of_kind, read_sources, same_namespace
from envelope_engine.spec.manifests import PIPELINE_KIND, TARGET_KIND
from envelope_operator.admission import admit, check_target
from envelope_operator.crds import definitions
from envelope_operator.render import render_run
from envelope_operator.resources import run_name
from envelope_operator.settings import DEFAULT_IMAGE, DEFAULT_SERVICE_ACCOUNT, Settings

app = typer.Typer(
    help="The Kubernetes operator for EnvelopePipelines and DQTargets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Image = Annotated[str, typer.Option(envvar="ENVELOPE_ENGINE_IMAGE", help="For pipelines that name no image.")]
Account = Annotated[str, typer.Option(envvar="ENVELOPE_DRIVER_SERVICE_ACCOUNT", help="For pipelines that name none.")]


@app.command()
def run(
    engine_image: Image = DEFAULT_IMAGE,
    service_account: Account = DEFAULT_SERVICE_ACCOUNT,
    own_namespace: Annotated[
        str | None, typer.Option(envvar="POD_NAMESPACE", help="Where pipelines are refused.")
    ] = None,
    health_url: Annotated[str | None, typer.Option(envvar="ENVELOPE_HEALTH_URL", help="Where to serve probes.")] = None,
) -> None:
    """Watch the cluster and run its pipelines. Mail goes through ENVELOPE_SMTP_URL."""
    from envelope_operator.api import ApiError
    from envelope_operator.handlers import run_operator

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)-7s %(name)s: %(message)s")
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    logging.getLogger("aiohttp.access").setLevel(logging.WARNING)
    try:
        Mailer.from_environment(os.environ)  # A malformed URL should show now, not at the first alert.
        run_operator(Settings(engine_image, service_account, own_namespace), Alerter(os.environ), health_url)
    except (DeliveryError, ApiError) as error:
        _refuse(error)


@app.command()
def render(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Manifests, or folders of them.")],
    engine_image: Image = DEFAULT_IMAGE,
    service_account: Account = DEFAULT_SERVICE_ACCOUNT,
) -> None:
    """Print the ConfigMaps and the SparkApplication that each pipeline's first run would get."""
    settings, objects = Settings(engine_image, service_account), list[object]()
    try:
        sources = read_sources(files)
        for source in of_kind(sources, PIPELINE_KIND):
            targets = [t for t in of_kind(sources, TARGET_KIND) if same_namespace(t.manifest, source.manifest)]
            with blaming(source.place):
                admitted = admit(inlined(source.manifest, sources), [target.manifest for target in targets], settings)
            for target in targets:
                with blaming(target.place):
                    check_target(target.manifest, admitted.pipeline)
            resource = source.manifest.document()
            resource["metadata"]["namespace"] = source.manifest.namespace or "default"
            objects += vars(render_run(resource, admitted, run_name(resource, 1), settings)).values()
    except ConfigError as error:
        _refuse(error)
    print(_as_yaml(objects), end="")


@app.command()
def crds(folder: Annotated[Path, typer.Argument(help="Where to write one file for each.")]) -> None:
    """Write the CustomResourceDefinitions."""
    folder.mkdir(parents=True, exist_ok=True)
    for definition in definitions():
        text = f"# Generated from the models by `make generate`.\n{_as_yaml([definition])}"
        (folder / f"{definition['spec']['names']['plural']}.yaml").write_text(text, encoding="utf-8")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _as_yaml(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


def _refuse(error: Exception) -> NoReturn:
    for line in str(error).splitlines():
        print(f"error: {line}", file=sys.stderr)
    raise typer.Exit(INVALID)
