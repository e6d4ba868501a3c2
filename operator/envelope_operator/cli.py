"""The `envelope-operator` command."""

import logging
import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn
from uuid import uuid4

import typer
from pythonjsonlogger.json import JsonFormatter

from envelope_engine.alerts.delivery import Alerter
from envelope_engine.alerts.errors import DeliveryError
from envelope_engine.alerts.smtp import Mailer
from envelope_engine.core.errors import ConfigError
from envelope_engine.core.report import INVALID
from envelope_engine.spec.formats.yaml_writer import as_yaml
from envelope_engine.spec.loading.files import inlined, of_kind, read_sources, same_namespace
from envelope_engine.spec.loading.pipelines import read_target
from envelope_engine.spec.model.manifests import PIPELINE_KIND, TARGET_KIND
from envelope_operator.admission.rules import admit
from envelope_operator.crds import definitions
from envelope_operator.model.pipeline_status import RunStatus
from envelope_operator.model.resources import run_name
from envelope_operator.model.settings import DEFAULT_IMAGE, DEFAULT_SERVICE_ACCOUNT, RunDefaults, Settings
from envelope_operator.render.access import note_access
from envelope_operator.render.objects import render_rights, render_run

app = typer.Typer(
    help="The Kubernetes operator for EnvelopePipelines, DQTargets and EnvelopeRuns.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _setting(variable: str, meaning: str) -> Any:
    return typer.Option(envvar=f"ENVELOPE_{variable}", help=meaning)


Image = Annotated[str, _setting("ENGINE_IMAGE", "For pipelines that name no image.")]
Account = Annotated[str, _setting("DRIVER_SERVICE_ACCOUNT", "The shared account, which any pipeline may name.")]
Defaults = Annotated[str, _setting("RUN_DEFAULTS", "The chart's `runs`, as JSON.")]


@app.command()
def run(
    engine_image: Image = DEFAULT_IMAGE,
    service_account: Account = DEFAULT_SERVICE_ACCOUNT,
    allowed_accounts: Annotated[
        str, _setting("ALLOWED_ACCOUNTS", "Other accounts that pipelines may name, or *.")
    ] = "",
    namespaces: Annotated[str, _setting("NAMESPACES", "The namespaces to watch, with commas. Unset, all.")] = "",
    max_runs: Annotated[int, _setting("MAX_RUNS", "The most active runs in a namespace, or 0 for any number.")] = 0,
    run_defaults: Defaults = "{}",
    namespace_role: Annotated[
        str | None, _setting("NAMESPACE_ROLE", "The ClusterRole that it binds to itself where there are pipelines.")
    ] = None,
    own_account: Annotated[str, _setting("OWN_ACCOUNT", "Its own service account, for those bindings.")] = "",
    webhook: Annotated[str | None, _setting("ADMISSION", "The ValidatingWebhookConfiguration to serve.")] = None,
    webhook_address: Annotated[str, _setting("ADMISSION_ADDRESS", "HOST:PORT for it.")] = "127.0.0.1:9443",
    own_namespace: Annotated[
        str | None, typer.Option(envvar="POD_NAMESPACE", help="Where pipelines are refused.")
    ] = None,
    lease: Annotated[str | None, _setting("LEASE", "The Lease there by which replicas take turns.")] = None,
    identity: Annotated[str, typer.Option(envvar="POD_NAME", help="This replica's name in the Lease.")] = "",
    health_url: Annotated[str | None, _setting("HEALTH_URL", "Where to serve probes.")] = None,
    metrics_address: Annotated[str | None, _setting("METRICS_ADDRESS", "HOST:PORT for Prometheus.")] = None,
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING"], _setting("LOG_LEVEL", "The least to log.")] = "INFO",
) -> None:
    """Watch the cluster and run its pipelines. Mail goes through ENVELOPE_SMTP_URL."""
    from envelope_operator.handlers import Replica, run_operator
    from envelope_operator.kube.api import ApiError

    _log_as_json(log_level)
    accounts, watched = (tuple(text.replace(",", " ").split()) for text in (allowed_accounts, namespaces))
    replica = Replica(identity or uuid4().hex, lease, health_url, metrics_address, webhook, webhook_address)
    try:
        defaults = RunDefaults.from_json(run_defaults)
        settings = Settings(
            engine_image,
            service_account,
            own_namespace,
            accounts,
            watched,
            max_runs,
            defaults,
            namespace_role,
            own_account,
        )
        Mailer.from_environment(os.environ)  # A malformed URL should show now, not at the first alert.
        run_operator(settings, Alerter(os.environ), replica)
    except (ConfigError, DeliveryError, ApiError) as error:
        _refuse(error)


def _log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp="time"))
    logging.basicConfig(level=level, handlers=[handler])
    logging.captureWarnings(True)
    for chatty in ("kopf.objects", "aiohttp.access"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


@app.command()
def render(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Manifests, or folders of them.")],
    engine_image: Image = DEFAULT_IMAGE,
    service_account: Account = DEFAULT_SERVICE_ACCOUNT,
    run_defaults: Defaults = "{}",
) -> None:
    """Print the objects that each pipeline's first run would get now."""
    objects, now = list[object](), datetime.now(UTC)
    try:
        defaults = RunDefaults.from_json(run_defaults)
        settings = Settings(engine_image, service_account, other_accounts=("*",), defaults=defaults)
        sources = read_sources(files)
        for source in of_kind(sources, PIPELINE_KIND):
            targets = [t for t in of_kind(sources, TARGET_KIND) if same_namespace(t.manifest, source.manifest)]
            with source.blaming():
                admitted = admit(inlined(source.manifest, sources), [target.manifest for target in targets], settings)
            for target in targets:
                with target.blaming():
                    read_target(target.manifest)
                    if problem := admitted.target_problems.get(target.manifest.name):
                        raise ConfigError(problem)
            resource = source.manifest.document()
            resource["metadata"]["namespace"] = source.manifest.namespace or "default"
            logical = now.astimezone(admitted.spec.zone).isoformat(timespec="seconds")
            first = RunStatus(name=run_name(resource, 1), sequence=1, logical_time=logical, spec_hash="", created_at="")
            note_access(first, admitted.spec, settings)
            rights = [body for _, body in render_rights(resource, first)]
            made = render_run(resource, admitted, first, settings)
            objects += [made.specification, made.report, *made.accounts, *rights, made.workload]
    except ConfigError as error:
        _refuse(error)
    print(as_yaml(objects), end="")


@app.command()
def crds(folder: Annotated[Path, typer.Argument(help="Where to write one file for each.")]) -> None:
    """Write the CustomResourceDefinitions."""
    folder.mkdir(parents=True, exist_ok=True)
    for definition in definitions():
        text = f"# Generated from the models by `make generate`.\n{as_yaml([definition])}"
        (folder / f"{definition['spec']['names']['plural']}.yaml").write_text(text, encoding="utf-8")


def _refuse(error: Exception) -> NoReturn:
    for line in str(error).splitlines():
        print(f"error: {line}", file=sys.stderr)
    raise typer.Exit(INVALID)
