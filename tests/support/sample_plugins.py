"""A plugin of every kind, written only against `envelope_engine.plugin`."""

from pathlib import Path

from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from envelope_engine import plugin


class Numbers(plugin.Input):
    class Options(plugin.InputOptions):
        count: int = plugin.key("how.many", "How many.", ge=1)

    def read(self, context):
        return context.spark.range(self.options.count).selectExpr("string(id) AS text")


class Lines(plugin.Input):
    """Every use reads the file again."""

    def read(self, context):
        return context.spark.read.text(str(Path("lines.txt").absolute()))


class UnchangingLines(Lines):
    class Options(plugin.InputOptions):
        @property
        def consistency(self):
            return "snapshot"


class Rewrite(plugin.Task):
    def run(self, context):
        Path("lines.txt").write_text("new")


class Doubled(plugin.Translator):
    def translate(self, context, parsed):
        return plugin.Translation({"n": parsed.cast("int") * 2}, F.when(parsed == "0", "zero"))


class OnlyN(plugin.Schema):
    def struct(self, context):
        return StructType().add("n", "integer")


class Small(plugin.RowRule):
    def passes(self, context, rows):
        return F.col("n") < 3


class Twice(plugin.Planner):
    class Options(plugin.PlannerOptions):
        emits = frozenset({plugin.Mutation.INSERT})

    def plan(self, context, rows):
        return [plugin.Change(plugin.Mutation.INSERT, rows)] * 2


class Note(plugin.Output):
    def stage(self, context, changes):
        class Counted(plugin.Staged):
            location, rows = "note.txt", sum(change.rows.count() for change in changes)

            def publish(self):
                Path(self.location).write_text(str(self.rows))

            def close(self):
                pass

        return Counted()


class Copy(plugin.Task):
    class Options(plugin.TaskOptions):
        to: str

    def run(self, context):
        Path(self.options.to).write_text(Path("note.txt").read_text())


class Times(plugin.Udf):
    class Options(plugin.UdfOptions):
        factor: int = 1

    return_type = "int"

    def function(self):
        factor = self.options.factor
        return lambda number: number * factor // (number - 7 and 1)


class Finishes(plugin.EventHandler):
    event_types = frozenset({plugin.EventType.PIPELINE_FINISHED})

    def handle(self, event):
        with Path("heard.txt").open("a") as file:
            file.write(event.type)


class Broken(plugin.EventHandler):
    def handle(self, event):
        raise OSError("the pager is down")


class Unfinished(plugin.Deriver):
    pass


class Crashing(plugin.Deriver):
    def derive(self, context):
        return {}["missing"]
