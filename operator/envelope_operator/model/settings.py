"""How the operator was installed."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from envelope_engine.core.errors import ConfigError
from envelope_engine.spec.model.pods import Pod
from envelope_engine.spec.options.base import Model, Name, Text, key

SPARK_VERSION = "4.1.4"
DEFAULT_IMAGE = "envelope-engine:0.1.0"
DEFAULT_SERVICE_ACCOUNT = "envelope-driver"


class Lineage(Model):
    url: Text = key(None, "The OpenLineage server. Empty, runs report to none.", "")
    namespace: Text = key(None, "Of the jobs. Empty, each pipeline's own.", "")
    secret: Text = key("secretName", "A Secret in the pipeline's namespace whose key `apiKey` is the token.", "")


class RunDefaults(Model):
    """The chart's `runs`. What a pipeline sets comes first."""

    pull_secrets: list[Name] = key("imagePullSecrets", "Secrets in the pipeline's namespace.", [])
    labels: dict[str, Text] = key(None, "Of the Job or SparkApplication.", {})
    annotations: dict[str, Text] = key(None, "Of the Job or SparkApplication.", {})
    template: dict[str, Any] = key(None, "What every pod's template starts from.", {})
    driver: Pod = key(None, "The driver's size and template.", Pod())
    executor: Pod = key(None, "The executors' size and template.", Pod())
    account_annotations: dict[str, Text] = key("accountAnnotations", "Of the drivers' accounts.", {})
    shares_account: bool = key("sharedAccount", "Drivers run under the shared account, not each under its own.", False)
    lineage: Lineage = key("openLineage", "Where every run reports its lineage.", Lineage())

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            return cls.read(json.loads(text), path="runs")
        except json.JSONDecodeError as error:
            raise ConfigError(f"runs: expected JSON: {error}") from None


@dataclass(frozen=True)
class Settings:
    engine_image: str = DEFAULT_IMAGE
    # The shared account, for a cloud identity that needs a fixed name.
    service_account: str = DEFAULT_SERVICE_ACCOUNT
    # A pod can mount every Secret of its namespace. Ours holds the SMTP credentials.
    own_namespace: str | None = None
    # Besides `service_account`. "*" allows any.
    other_accounts: tuple[str, ...] = ()
    # Empty, all.
    namespaces: tuple[str, ...] = ()
    # In each namespace. 0 sets no limit.
    max_runs: int = 0
    defaults: RunDefaults = field(default_factory=RunDefaults)
    # The ClusterRole that it binds to its own account in each namespace with pipelines. None if the chart has.
    namespace_role: str | None = None
    own_account: str = ""

    def why_reserved(self, namespace: str | None) -> str | None:
        if namespace is not None and namespace == self.own_namespace:
            return "metadata.namespace: pipelines may not run in the operator's own namespace"
        if namespace and namespace.startswith("kube-") and namespace not in self.namespaces:
            return "metadata.namespace: pipelines may not run in Kubernetes' own namespaces"
        return None
