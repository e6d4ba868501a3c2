"""A Delta commit's receipt. It ends the commit's `userMetadata`, the one note that both writers can set."""

from envelope_engine.connectors.delta.snapshots import TableVersion
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.tables import Table

MARK = "; receipt "


class WithDeltaReceipts(Table):
    keeps_receipts = True
    context: Context
    snapshot: TableVersion | None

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
