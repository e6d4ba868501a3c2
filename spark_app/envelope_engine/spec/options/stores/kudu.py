"""Options of the `kudu` input and output."""

from envelope_engine.spec.formats.tree import Tree
from envelope_engine.spec.options.base import Model, Name, key
from envelope_engine.spec.options.inputs import InputOptions
from envelope_engine.spec.options.outputs import TableOutputOptions
from envelope_engine.spec.options.planners import Ability, Mutation
from envelope_engine.spec.options.registry import built_in


class KuduLocation(Model):
    refused = dict.fromkeys(("kerberos", "security"), "the run's own login is used; see spark.kerberos")

    masters: Name = key("connection", "The masters, as `host:port` with commas between them.")
    table: Name = key("table.name", "The table, which must exist.")

    def addresses(self) -> list[str]:
        return [f"kudu:/{self.masters}/{self.table}"]

    def connectors(self) -> set[str]:
        return {"kudu"}


@built_in("kudu", "connectors.kudu.input:KuduInput")
class KuduInputOptions(KuduLocation, InputOptions):
    """Reads a Kudu table."""


@built_in("kudu", "connectors.kudu.output:KuduOutput")
class KuduOutputOptions(KuduLocation, TableOutputOptions):
    """Changes a Kudu table, row by row."""

    accepts = frozenset(Mutation) - {Mutation.OVERWRITE}

    ignores_duplicates: bool | None = key(
        "insert.ignore", "An appended row whose key is taken gives only a warning. Unset, so in an Envelope file.", None
    )
    ignores_missing_columns: bool = key(
        "ignore.missing.columns", "Drop the step's columns that the table lacks.", False
    )
    secure: bool | None = key(None, "Has no effect: the client does what the cluster asks for.", None)

    @property
    def abilities(self) -> frozenset[Ability]:
        return frozenset({Ability.REMEMBER, Ability.READ})

    @classmethod
    def envelope_defaults(cls, written: Tree, drops_partitions: bool) -> Tree:
        return {"insert.ignore": True}
