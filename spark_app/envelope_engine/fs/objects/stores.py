"""The object stores of one pipeline, with a client for each bucket that it uses."""

import threading
from collections.abc import Mapping

from envelope_engine.fs.objects.azure import Azure
from envelope_engine.fs.objects.bucket import Bucket, ObjectStore
from envelope_engine.fs.objects.gcs import Gcs
from envelope_engine.fs.objects.reading import ObjectReader
from envelope_engine.fs.objects.s3 import S3
from envelope_engine.spec.options.values import OBJECT_STORES

STORES: dict[str, type[ObjectStore]] = {"s3": S3, "gcs": Gcs, "azure": Azure}


class ObjectStores:
    def __init__(self, spark_conf: Mapping[str, str]) -> None:
        self.by_connector = {name: store(spark_conf) for name, store in STORES.items()}
        self.reader = ObjectReader()
        self._buckets: dict[str, Bucket] = {}
        self._lock = threading.Lock()

    def bucket(self, root: str) -> Bucket:
        """`root` is as in `gs://lake/`."""
        with self._lock:
            if root not in self._buckets:
                [store] = (self.by_connector[name] for name, start in OBJECT_STORES.items() if root.startswith(start))
                self._buckets[root] = store.bucket(root, root.split("/")[2])
            return self._buckets[root]

    def roots_reached(self) -> set[str]:
        with self._lock:
            return {root for root, bucket in self._buckets.items() if bucket.has_answered}


def root_and_key(path: str) -> tuple[str, str]:
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}/", key.rstrip("/")
