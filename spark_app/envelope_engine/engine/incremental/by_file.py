"""An incremental input that takes new files."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from envelope_engine.core.errors import RunError
from envelope_engine.engine.incremental.state import Cursor, TakenFile
from envelope_engine.fs.location import Location
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.fs.stamps import content_mark, listed_mark, statuses_of
from envelope_engine.sdk.context import Context, Translated
from envelope_engine.sdk.inputs import FilesInput
from envelope_engine.spec.options.inputs import Incremental

Rows = DataFrame | Translated


@dataclass
class NewFiles:
    context: Context
    source: FilesInput
    options: Incremental
    before: Cursor

    def __post_init__(self) -> None:
        self._listing = self.source.files(self.context)
        self._paths = {_name_of(path): path for path in self._listing.paths}
        self.is_empty = True

    def take(self) -> tuple[Rows, Cursor]:
        statuses, known = statuses_of(self._listing.paths), self.before.files
        listed = {name: listed_mark(statuses[path]) for name, path in self._paths.items()}
        unsure = [name for name in listed if name not in known or known[name].listed != listed[name]]
        files, new = dict(known), []
        for name, content in zip(
            unsure, in_parallel(lambda name: content_mark(self._paths[name]), unsure), strict=True
        ):
            is_same = name in known and known[name].content == content
            if name in known and not is_same and self.options.changed == "fail":
                raise RunError(
                    f"{name} has changed since the run of {known[name].date} took it; "
                    "to take all of it again, rename it or set incremental.changed to take"
                )
            files[name] = TakenFile(
                listed=listed[name], content=content, date=known[name].date if is_same else self.context.run.date
            )
            new += [] if is_same else [name]
        rows = self._read(new)
        columns = rows.schema.json() if new and not isinstance(rows, Translated) else self.before.columns
        return rows, self.before.model_copy(update={"files": files, "columns": columns})

    def repeat(self, after: Cursor) -> Rows:
        known = self.before.files
        names = [name for name, file in after.files.items() if name not in known or known[name].content != file.content]
        for name in names:
            if name not in self._paths or content_mark(self._paths[name]) != after.files[name].content:
                raise RunError(
                    f"{name} has changed or gone since a run began to publish its rows; "
                    "put it back, or see to the outputs and run `envelope state --abandon`"
                )
        return self._read(names)

    def redo(self) -> Rows:
        """As the files are now."""
        names = [name for name, file in self.before.files.items() if file.date == self.context.run.date]
        if gone := [name for name in names if name not in self._paths]:
            raise RunError(f"the run of {self.context.run.date} took {gone[0]}, which is gone")
        if not names:
            self.context.warn(f"step '{self.context.step}': no run took a file on {self.context.run.date}")
        return self._read(names)

    def nothing(self) -> Rows:
        return self._read([])

    def _read(self, names: list[str]) -> Rows:
        self.is_empty = not names
        if names or not self.before.columns:
            return self.source.read_files(self.context, replace(self._listing, paths=[self._paths[n] for n in names]))
        self.context.versions.of_inputs[self.context.step] = "no files"
        return self.context.session.transfer.from_batches(StructType.fromJson(json.loads(self.before.columns)), [])


def _name_of(path: Location) -> str:
    """So that a project may be moved with its files and its state."""
    here = Path.cwd()
    return str(path.local.relative_to(here)) if path.local and path.local.is_relative_to(here) else str(path)
