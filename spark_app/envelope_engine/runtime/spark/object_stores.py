"""Giving Hadoop's clients of object stores a run's own endpoints and credentials, and no other run's."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext

from envelope_engine.fs.objects.bucket import HADOOP
from envelope_engine.fs.objects.stores import STORES, ObjectStores
from envelope_engine.runtime.jvm.bridge import Jvm
from envelope_engine.spec.options.values import S3

# Also `fs.s3.impl` and its like.
HADOOP_KEYS = (f"{HADOOP}fs.s3", *(HADOOP + store.hadoop_prefix for store in STORES.values()))


def session_settings(
    context: SparkContext,
    stores: ObjectStores,
    connectors: Collection[str],
    spark_conf: Mapping[str, str],
    is_shared: bool,
) -> dict[str, str]:
    """Hadoop keeps a bucket's client for whoever asks next, so in a caller's context ours must not be kept."""
    hadoop: Any = context._jsc.hadoopConfiguration()
    own = {key.removeprefix(HADOOP): value for key, value in spark_conf.items() if key.startswith(HADOOP_KEYS)}

    def is_configured(key: str) -> bool:
        return any("-site" in source for source in hadoop.getPropertySources(key) or ())

    settings: dict[str, str] = {}
    for store in (store for name, store in stores.by_connector.items() if name in connectors):
        logins = {start + rest for start in store.login_keys for rest in hadoop.getPropsWithPrefix(start)}
        settled = store.login_keys if logins - own.keys() else ()
        defaults = store.spark_defaults().items()
        settings |= {
            key: value for key, value in defaults if value and not (is_configured(key) or key.startswith(settled))
        }
        if is_shared and (store.hadoop or store.gives_spark_secrets):
            settings |= {f"fs.{scheme}.impl.disable.cache": "true" for scheme in store.hadoop_schemes}
    return settings | own


def close_clients(jvm: Jvm, stores: ObjectStores, paths: Collection[str]) -> None:
    settings = jvm.session.sessionState().newHadoopConf()
    # A client must be made before it can be closed, and only that of S3 does not then wait for its store.
    in_s3 = {found[0] for path in paths if (found := re.match(rf"{S3}[\w.-]+/", path))}
    for root in in_s3 | stores.roots_reached():
        with suppress(Py4JJavaError):  # Spark may not have needed it, and have no login.
            jvm.java_class("org.apache.hadoop.fs.Path")(root).getFileSystem(settings).close()
