"""The kopf handlers. They only pass changes on, and keep no state on the resources and no finalizers."""

import gc
import itertools
from dataclasses import dataclass
from typing import Any

import kopf
import prometheus_client

from envelope_engine.alerts.delivery import Alerter
from envelope_operator.admission.webhook import serve_webhook
from envelope_operator.dispatch import Dispatcher
from envelope_operator.kube import metrics
from envelope_operator.kube.leadership import Leadership
from envelope_operator.model.resources import OWN_KINDS, Kind
from envelope_operator.model.settings import Settings


@dataclass(frozen=True)
class Replica:
    """What sets this process apart from the operator's others."""

    identity: str
    # In the operator's namespace. None for a lone operator outside the cluster.
    lease: str | None
    health_url: str | None
    metrics_address: str | None
    # The ValidatingWebhookConfiguration that it serves, and where.
    webhook: str | None
    webhook_address: str


def run_operator(settings: Settings, alerter: Alerter, replica: Replica) -> None:
    # The cache is most of the heap, and each full collection would walk all of it.
    gc.set_threshold(20_000, 20, 50)
    leadership = None
    if replica.lease and settings.own_namespace:
        leadership = Leadership(
            settings.own_namespace, replica.lease, replica.identity, lambda: dispatcher.began_to_lead()
        )
    dispatcher = Dispatcher(
        settings, alerter, lambda: 0 if leadership is None else leadership.term if leadership.leads() else None
    )
    metrics.LEADER.set_function(dispatcher.may_act)
    prometheus_client.REGISTRY.register(metrics.Resources(dispatcher.cache, dispatcher.may_act))
    if replica.metrics_address:
        host, _, port = replica.metrics_address.rpartition(":")
        prometheus_client.start_http_server(int(port), host)
    if replica.webhook:
        serve_webhook(replica.webhook, replica.webhook_address, settings)

    async def start(**_: Any) -> None:
        dispatcher.start()
        if leadership:
            leadership.start()

    async def stop(**_: Any) -> None:
        await dispatcher.close()
        if leadership:
            leadership.resign()

    registry, options = kopf.OperatorRegistry(), _options()
    for kind in OWN_KINDS:
        kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)(
            _passing_on(kind, dispatcher)
        )
    kopf.on.login(registry=registry)(kopf.login_via_client)
    kopf.on.startup(registry=registry)(start)
    kopf.on.cleanup(registry=registry)(stop)
    kopf.run(
        registry=registry,
        settings=options,
        clusterwide=not settings.namespaces,
        namespaces=settings.namespaces,
        standalone=True,
        liveness_endpoint=replica.health_url,
    )


def _passing_on(kind: Kind, dispatcher: Dispatcher) -> Any:
    async def changed(event: Any, **_: Any) -> None:
        dispatcher.changed(kind, event["object"], is_gone=event["type"] == "DELETED")

    return changed


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf would copy each changed resource, for diffs that no handler here reads."""

    def build(self, **_: Any) -> Any:
        return {}


def _options() -> kopf.OperatorSettings:
    options = kopf.OperatorSettings()
    options.posting.enabled = False
    options.persistence.diffbase_storage = _NoDiffs()
    # A watch can die silently behind a load balancer.
    options.watching.server_timeout, options.watching.client_timeout = 300, 330
    # By default kopf gives up on an API server after a while, and exits.
    options.networking.error_backoffs = itertools.repeat(1)
    return options
