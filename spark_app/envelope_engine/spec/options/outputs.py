"""Options of outputs."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.options.base import Model, Name, key
from envelope_engine.spec.options.planners import Ability, Mutation
from envelope_engine.spec.options.registry import Options


class OutputOptions(Options):
    kind = "output"
    accepts: ClassVar[frozenset[Mutation]] = frozenset(Mutation)
    # If the output is on the native runtime's allow-list.
    accepts_natively: ClassVar[frozenset[Mutation]] = frozenset(Mutation)
    # What the folders in `files()` are: files that an overwrite replaces, or a table, in which nothing else may lie.
    folder_holds: ClassVar[Literal["files", "table"] | None] = None
    writes_to_the_log: ClassVar[bool] = False

    @property
    def mutations(self) -> frozenset[Mutation]:
        """What it accepts with these options."""
        return self.accepts

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset()

    def lost_with_a_pod(self, spark_conf: Mapping[str, str], has_hadoop_conf: bool) -> str | None:
        """What it keeps on the driver's own disk, besides its `files()`, and the cure."""
        return None

    @classmethod
    def envelope_defaults(cls, written: Tree, drops_partitions: bool) -> Tree:
        """The keys that give a manifest the meaning that an Envelope file has without them."""
        has_folder = issubclass(cls, Partitioning) and cls.folder_holds
        return {"overwrite.partitions": "all"} if has_folder and drops_partitions else {}


class TableOutputOptions(OutputOptions):
    """An output whose rows a planner can read."""


class WarehouseOptions(TableOutputOptions):
    """A table that can do all that a nightly load asks."""

    evolves: bool = key("evolve", "Add the step's new columns and nested fields, and widen types without loss.", False)

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset(Ability)


class Partitioning(Model):
    partition_by: list[Name] = key("partition.by", "The columns to partition by.", [])
    overwrites: Literal["all", "touched"] | None = key(
        "overwrite.partitions",
        "Which partitions `overwrite` replaces. Unset, dropping one is refused; in Hive, or if Spark's overwrite mode "
        "is dynamic, touched.",
        None,
    )


BY_KEY = frozenset({Mutation.UPSERT, Mutation.DELETE})
