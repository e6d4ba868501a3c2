"""What both writers of a Delta table share: receipts, and the table's memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from envelope_engine.connectors.delta.snapshots import TableVersion, version_of
from envelope_engine.fs.location import Location
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.tables import MEMORY, Conflict, Table

WORK = "_envelope"
# A receipt ends the commit's `userMetadata`, the one note that both writers can set.
MARK = "; receipt "


def memory_folder(folder: Location) -> Location:
    """Readers and VACUUM pass over a name that starts with an underscore."""
    return folder / f"_{MEMORY}"


class DeltaTableBase(Table):
    keeps_receipts = moves_keys = True
    context: Context
    folder: Location
    snapshot: TableVersion | None
    # Opens the table in another folder with the writer that suits it.
    open_other: Callable[[Location], Table]

    def open_memory(self) -> Table:
        return self.open_other(memory_folder(self.folder))

    def exclusive(self) -> AbstractContextManager[object]:
        return (self.folder / WORK / "memory.lock").locked()

    def check_unchanged(self) -> None:
        now = version_of(self.context.session, self.folder)
        if (now and now.version) != (self.snapshot and self.snapshot.version):
            raise Conflict

    def drop(self) -> None:
        (self.folder / "_delta_log").remove_tree()
        self.folder.remove_tree()

    def was_published(self) -> bool:
        return self.is_published_in(self.snapshot)

    def is_published_in(self, version: TableVersion | None) -> bool:
        return bool(
            version and not self.is_repeatable and version.has_published(self.context.writer, self.number(self.context))
        )

    def commit_note(self) -> str:
        note = self.context.redact(f"envelope: run {self.context.run_id}, step {self.context.step}")
        return f"{note}{MARK}{self.context.writer} {self.receipt}" if self.receipt else note

    def _by_writer(self) -> list[tuple[str, Receipt]]:
        notes = (note.rpartition(MARK) for note in (self.snapshot.commit_notes() if self.snapshot else ()))
        parts = (text.partition(" ") for _, mark, text in notes if mark)
        return [(writer, Receipt.read(text)) for writer, _, text in parts]

    def earlier(self) -> Receipt | None:
        """The table remembers a publish for longer than its log keeps the note."""
        if not (self.snapshot and self.snapshot.has_published(self.context.writer, 0)):
            return None
        return next((receipt for writer, receipt in self._by_writer() if writer == self.context.writer), Receipt())

    def receipts(self) -> list[Receipt]:
        return [receipt for _, receipt in self._by_writer()]
