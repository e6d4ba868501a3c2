"""Validating resources as far as the operator can, and the rules that hold only in a cluster."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.formats.limits import check_size
from envelope_engine.spec.formats.redaction import Redactor
from envelope_engine.spec.formats.tree import flatten
from envelope_engine.spec.formats.yaml_writer import as_block_yaml
from envelope_engine.spec.loading.pipelines import bind_targets, read_pipeline, read_target
from envelope_engine.spec.model.manifests import Manifest, read_manifest
from envelope_engine.spec.model.pipeline import Pipeline, PipelineSpec, Surroundings
from envelope_engine.spec.model.quality import Quality
from envelope_engine.spec.model.requirements import has_unread_plugins, outputs_of
from envelope_engine.spec.model.run_policy import POLICY_KEYS
from envelope_engine.spec.model.run_requests import RunRequestSpec
from envelope_engine.spec.model.steps import DataStep
from envelope_engine.spec.model.streams import streams_of
from envelope_engine.spec.options.base import is_deferred
from envelope_engine.spec.validation.volumes import check_outputs_last, why_it_would_vanish
from envelope_operator.admission.parameters import open_to_requests
from envelope_operator.model.resources import Object, digest
from envelope_operator.model.settings import Settings

# With these, the Spark operator would act with its own rights, or on its own files, for a pipeline's author.
RESERVED_PROPERTIES = re.compile(
    r"spark\.kubernetes\.(authenticate\.|namespace$|context$|file\.upload\.path$|trust\.certificates$"
    r"|kerberos\.krb5\.path$|(driver|executor)\.(podTemplate|master$|pod\.featureSteps))"
)
LOGICAL_TIME = re.compile(r"\$\{\??\s*logical_(date|time|year|month|day)")
# Keys that say where and how large the pods are, and nothing of what they do.
POD_SHAPE = re.compile(
    r"launcher$|application\.(executor\.|driver\.memory$|spark\.conf\.spark\.kubernetes\.)"
    r"|spark\.(labels|annotations|imagePull|serviceAccount$"
    r"|(driver|executor)\.(?!template\.spec\.(containers|initContainers|volumes)$))"
)
CONTAINER_SHAPE = ("resources", "securityContext", "imagePullPolicy")


@dataclass(frozen=True)
class Admitted:
    """All that the operator needs of a pipeline that may run. One is kept for each, so it leaves the steps out."""

    spec: PipelineSpec
    # What a run reads.
    frozen: str
    # Of what the user wrote for the run alone, so that neither labels, targets, the schedule nor an upgrade make one.
    spec_hash: str
    # The same without what only shapes the pods, which is no reason to do finished work again.
    work_hash: str
    uses_logical_time: bool
    # Each of its parameters, and whether an EnvelopeRun may set it.
    parameters: dict[str, bool]
    redact: Redactor
    # None where only the driver can read the checks.
    check_ids: list[str] | None
    # A stream that runs until it is stopped. If only the driver can tell, its report will.
    is_stream: bool
    # The targets whose files it writes, and why it cannot write the others'.
    targets: list[Manifest]
    target_problems: dict[str, str]
    # The specifications of a DataQuality file's alerting targets, by name.
    own_targets: dict[str, Object]
    # Into the driver's log, whose end would reach the status and the mail. A plugin may print anything.
    may_print_rows: bool

    def may_have_check(self, check: str) -> bool:
        return self.check_ids is None or check in self.check_ids


def request_spec(request: Object) -> RunRequestSpec | str:
    """An EnvelopeRun's specification, or what is wrong with it."""
    try:
        return RunRequestSpec.read(request["spec"])
    except ConfigError as error:
        return str(error)


def manifest_of(resource: Object) -> Manifest:
    metadata = {key: resource["metadata"].get(key) for key in ("name", "namespace", "labels")}
    manifest = read_manifest(
        {key: resource.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
    )
    assert manifest is not None
    return manifest


def admit(manifest: Manifest, targets: Sequence[Manifest], settings: Settings) -> Admitted:
    """Raises ConfigError, with the message that a local run gives."""
    if reserved := settings.why_reserved(manifest.namespace):
        raise ConfigError(reserved)
    redactor = Redactor()
    try:
        pipeline = read_pipeline(manifest, Surroundings(environment=None), redactor)
        # A target that is wrong in itself says so in its own status, and does not hold the pipeline up.
        verdicts = [(target, _why_unusable(target, pipeline)) for target in targets if _binds(target, pipeline)]
        usable = [target for target, problem in verdicts if not problem]
        bind_targets(pipeline, usable)
        check_outputs_last(pipeline)
        if problems := [*_unknown_pod_sizes(pipeline.spec), *_forbidden_accounts(pipeline.spec, settings)]:
            raise ConfigError(*problems)
        written = {key: value for key, value in manifest.spec.items() if key not in POLICY_KEYS}
        document = manifest.document() | {"spec": written}
        # A metric history is tied to it.
        document["metadata"] |= {"namespace": manifest.namespace} if manifest.namespace else {}
        frozen = as_block_yaml(document)
        check_size(frozen)
    except ConfigError as error:
        raise ConfigError(*map(redactor, error.problems)) from None
    return Admitted(
        pipeline.spec.model_copy(update={"steps": {}, "config": None, "quality": Quality()}),
        frozen,
        digest(json.dumps(written, sort_keys=True))[:16],
        _work_hash(written),
        bool(LOGICAL_TIME.search(frozen)),
        open_to_requests(pipeline),
        redactor,
        pipeline.spec.quality.check_ids if pipeline.is_known else None,
        bool(streams_of(pipeline.spec.steps)) and pipeline.spec.application.trigger == "continuous",
        usable,
        {target.name: problem for target, problem in verdicts if problem},
        {
            target.name: target.spec.model_dump(by_alias=True, exclude_unset=True, exclude={"config"})
            for target in pipeline.targets
            if target.spec.alerts
        },
        not pipeline.is_known or _prints_rows(pipeline.spec) or has_unread_plugins(pipeline.spec),
    )


def _prints_rows(spec: PipelineSpec) -> bool:
    is_printing = any(isinstance(step, DataStep) and step.print_data for step in spec.steps.values())
    return is_printing or any(output.writes_to_the_log for output in outputs_of(spec).values())


def _work_hash(written: Object) -> str:
    def work_of(key: str, value: object) -> object:
        if not key.endswith(("spec.containers", "spec.initContainers")) or not isinstance(value, list):
            return value
        own = ({k: v for k, v in each.items() if k not in CONTAINER_SHAPE} for each in value)
        return [each for each in own if each.keys() - {"name"}]

    work = {key: work_of(key, value) for key, value in flatten(written).items() if not POD_SHAPE.match(key)}
    return digest(json.dumps({key: value for key, value in work.items() if value != []}, sort_keys=True))[:16]


def _binds(target: Manifest, pipeline: Pipeline) -> bool:
    try:
        return read_target(target).binds(pipeline.name, pipeline.labels)
    except ConfigError:
        return False


def _why_unusable(target: Manifest, pipeline: Pipeline) -> str | None:
    folder = bind_targets(pipeline, [target]).targets[-1].folder
    problem = folder and why_it_would_vanish(folder, pipeline.spec)
    return problem and f"config.path: for the pipeline '{pipeline.name}', {problem}"


def _unknown_pod_sizes(spec: PipelineSpec) -> Iterator[str]:
    for name in ("executors", "initial_executors", "executor_cores", "executor_memory", "driver_memory"):
        if is_deferred(getattr(spec.application, name)):
            yield f"application.{spec.application.written(name)[0]}: the operator cannot size pods by the environment"


def _forbidden_accounts(spec: PipelineSpec, settings: Settings) -> Iterator[str]:
    allowed = (settings.service_account, *settings.other_accounts)
    if spec.spark.service_account not in (None, *allowed) and "*" not in allowed:
        yield f"spark.serviceAccount: the operator allows only {', '.join(allowed)}; see driver.allowedServiceAccounts"
    for role, pod in (("driver", spec.spark.driver), ("executor", spec.spark.executor)):
        if (pod.template or {}).get("spec", {}).keys() & {"serviceAccountName", "serviceAccount"}:
            yield f"spark.{role}.template: name the service account in spark.serviceAccount"
    for key in filter(RESERVED_PROPERTIES.match, spec.application.spark_conf):
        yield f"application.spark.conf.{key}: only the operator sets this; use spark.serviceAccount or a template"
