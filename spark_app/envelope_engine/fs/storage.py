"""From a path as users write it to a location."""

from pathlib import Path, PurePosixPath

from envelope_engine.fs.hdfs import HdfsLocation
from envelope_engine.fs.local import LocalLocation
from envelope_engine.fs.location import Location
from envelope_engine.fs.objects.location import ObjectLocation
from envelope_engine.fs.objects.stores import ObjectStores, root_and_key
from envelope_engine.spec.model.pipeline import Pipeline
from envelope_engine.spec.options.values import HDFS, REMOTE


class Storage:
    """The file systems as one pipeline reaches them. Nothing can be changed through a read-only one."""

    def __init__(self, pipeline: Pipeline | None = None, is_read_only: bool = False) -> None:
        self.objects = ObjectStores(pipeline.spec.application.spark_conf if pipeline else {})
        self.is_read_only = is_read_only

    def locate(self, path: str) -> Location:
        """`path` is spelt as `any_path` gives it."""
        if path.startswith(HDFS):
            authority, _, within = path.removeprefix(HDFS).partition("/")
            return HdfsLocation(authority, PurePosixPath("/", within), self.is_read_only)
        if path.startswith(REMOTE):
            return ObjectLocation(*root_and_key(path), self.objects, self.is_read_only)
        return LocalLocation(Path(path), self.is_read_only)

    def absolute(self, path: str) -> Location:
        return self.locate(path).resolved()
