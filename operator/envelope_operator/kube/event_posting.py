"""Creating Kubernetes Events. Each is named after its cause, so it exists once however often it is posted."""

import logging

from envelope_operator.kube.api import Api, ApiError
from envelope_operator.model.notices import Notice
from envelope_operator.model.resources import EVENTS, MANAGED_BY, Object, digest, reference_to
from envelope_operator.model.status import timestamp

log = logging.getLogger(__name__)
MAX_MESSAGE = 1024


def post(api: Api, resource: Object, notice: Notice) -> None:
    try:
        api.create(EVENTS, _render(resource, notice))
    except ApiError as error:
        # An Event that is refused, as under a quota, must not hold up the status. An outage is tried again.
        if error.status not in (400, 403, 422):
            raise
        log.warning("An Event for %s was refused: %s", resource["metadata"]["name"], error)


def _render(resource: Object, notice: Notice) -> Object:
    metadata, time = resource["metadata"], timestamp(notice.time)
    # Lists are sorted by name, and times have whole seconds. The key's number keeps one second's Events in order.
    group, _, number = notice.key.rpartition("/")
    name = f"{metadata['name'][:200].rstrip('-.')}.{digest(metadata['uid'] + group)[:12]}.{number:0>6}"
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": metadata["namespace"], "labels": MANAGED_BY},
        "involvedObject": reference_to(resource) | {"namespace": metadata["namespace"]},
        "type": "Warning" if notice.is_warning else "Normal",
        "reason": notice.reason,
        "message": notice.message[:MAX_MESSAGE],
        "source": {"component": "envelope-operator"},
        "reportingComponent": "envelope-operator",
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
