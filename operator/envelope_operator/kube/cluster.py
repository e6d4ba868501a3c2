"""Writing to the API server so that the cache has the result at once."""

from envelope_operator.kube.api import Api
from envelope_operator.kube.cache import Cache
from envelope_operator.model.resources import OWN_KINDS, RECORD_ANNOTATION, RUN_KINDS, TARGETS, Kind, Object, annotation


class Cluster:
    def __init__(self, api: Api, cache: Cache) -> None:
        self.api = api
        self.cache = cache
        # The versions that our writes to a status or a record have made, until the watch brings them.
        self._echoes: set[str] = set()

    def is_echo(self, resource: Object) -> bool:
        version = resource["metadata"]["resourceVersion"]
        is_ours = version in self._echoes
        self._echoes.discard(version)
        return is_ours

    def _note_own(self, kind: Kind, written: Object | None) -> Object | None:
        if written and self.cache.put(kind, written):
            self._echoes.add(written["metadata"]["resourceVersion"])
        return written

    def note(self, kind: Kind, resource: Object | None) -> Object | None:
        if resource and kind in OWN_KINDS + RUN_KINDS:
            self.cache.put(kind, resource)
        return resource

    def create(self, kind: Kind, body: Object) -> Object | None:
        return self.note(kind, self.api.create(kind, body))

    def refresh(self, kind: Kind, namespace: str, name: str) -> Object | None:
        """The whole object as it is now, for a decision that a late watch must not sway."""
        known = self.cache.get(kind, namespace, name)
        found = self.note(kind, self.api.get(kind, namespace, name))
        if known and not found:
            self.cache.remove(kind, known)
        return found

    def write_status(self, kind: Kind, resource: Object, status: Object) -> Object | None:
        """The resource afterwards, or None if it is gone.

        The other kinds' statuses say which runs are to exist, so each is written only against the version that it
        follows from. A target's says which mail has gone out, and is written whatever else has changed.
        """
        if status == resource.get("status"):
            return resource
        written = self._note_own(kind, self.api.write_status(kind, resource, status, only_if_unchanged=kind != TARGETS))
        if written is None:
            self.cache.remove(kind, resource)
        return written

    def keep_record(self, kind: Kind, resource: Object, record: str) -> None:
        metadata = resource["metadata"]
        if record != annotation(resource, RECORD_ANNOTATION):
            # The uid makes the API server refuse it for a successor of the same name.
            patch = {"metadata": {"uid": metadata["uid"], "annotations": {RECORD_ANNOTATION: record or None}}}
            self._note_own(kind, self.api.merge(kind, metadata["namespace"], metadata["name"], patch))
