"""One replica acts at a time: the one that holds a Lease. Only how long it stays unchanged counts, and no clock."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from envelope_operator.kube.api import Api, ApiError
from envelope_operator.model.resources import LEASES, Object

log = logging.getLogger(__name__)

LEASE_SECONDS = 15
# A leader that cannot renew stops acting this long after its last renewal, well before another may start.
ACT_SECONDS = 10
RENEW_SECONDS, POLL_SECONDS = 2.5, 1


class Leadership:
    def __init__(self, namespace: str, name: str, identity: str, on_leading: Callable[[], None]) -> None:
        self.namespace, self.name, self.identity, self.on_leading = namespace, name, identity, on_leading
        self._api = Api(connections=1, timeout=RENEW_SECONDS)
        self._until = 0.0
        # Counts the times that this replica has begun to lead.
        self.term = 0
        self._seen: tuple[str, float] = ("", 0.0)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._campaign, name="leadership", daemon=True)

    def leads(self) -> bool:
        return time.monotonic() < self._until

    def start(self) -> None:
        self._thread.start()

    def resign(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._until = 0
        with suppress(ApiError):
            lease = self._api.get(LEASES, self.namespace, self.name)
            if lease and lease["spec"].get("holderIdentity") == self.identity:
                self._api.replace(LEASES, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})

    def _campaign(self) -> None:
        while True:
            asked = time.monotonic()
            try:
                if self._claim():
                    is_new = not self.leads()
                    self.term += is_new
                    self._until = asked + ACT_SECONDS
                    if is_new:
                        log.info("This replica leads", extra={"identity": self.identity})
                        self.on_leading()
            except ApiError as error:
                log.warning("The Lease cannot be reached: %s", error)
            if self._stopping.wait(RENEW_SECONDS if self.leads() else POLL_SECONDS):
                return

    def _claim(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        held: Object = {"holderIdentity": self.identity, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        lease = self._api.get(LEASES, self.namespace, self.name)
        if lease is None:
            metadata = {"name": self.name, "namespace": self.namespace}
            return bool(self._api.create(LEASES, {"metadata": metadata, "spec": held}))
        if lease["metadata"]["resourceVersion"] != self._seen[0]:
            self._seen = lease["metadata"]["resourceVersion"], time.monotonic()
        is_taken = lease["spec"].get("holderIdentity") not in (None, "", self.identity)
        if is_taken and time.monotonic() - self._seen[1] < LEASE_SECONDS:
            self._until = 0
            return False
        return bool(self._api.replace(LEASES, lease | {"spec": held}))
