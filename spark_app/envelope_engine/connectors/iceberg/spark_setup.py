"""What a REST catalog needs of a Spark session."""

from collections.abc import Collection
from contextlib import ExitStack

from envelope_engine.runtime.jvm.bridge import Jvm
from envelope_engine.runtime.jvm.setup import SparkSetup

# A class from each of Iceberg's bundles of a cloud's own client.
BUNDLED = (
    "software/amazon/awssdk/http/apache5/Apache5HttpClient.class",
    "com/google/cloud/storage/Storage.class",
    "com/azure/storage/file/datalake/DataLakeFileSystemClient.class",
)


class IcebergSetup(SparkSetup):
    def attach(self, jvm: Jvm, connectors: Collection[str], until_closed: ExitStack) -> None:
        """Without such a bundle, the tables' files are reached as any path is, with the run's own credentials."""
        loader = jvm.java_class("java.lang.Thread").currentThread().getContextClassLoader()
        settings = jvm.spark.conf.getAll
        catalogs = [key.rpartition(".")[0] for key, value in settings.items() if _sets_up_rest(key, value)]
        if catalogs and not any(map(loader.getResource, BUNDLED)):
            for key in {f"{catalog}.io-impl" for catalog in catalogs} - settings.keys():
                jvm.spark.conf.set(key, "org.apache.iceberg.hadoop.HadoopFileIO")


def _sets_up_rest(key: str, value: str) -> bool:
    is_kind = key.startswith("spark.sql.catalog.") and key.endswith((".type", ".catalog-impl"))
    return is_kind and value.lower() in ("rest", "org.apache.iceberg.rest.restcatalog")
