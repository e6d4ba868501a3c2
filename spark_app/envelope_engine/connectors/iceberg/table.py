"""What both writers of an Iceberg table share: receipts."""

from abc import abstractmethod

from envelope_engine.connectors.iceberg.publishes import BATCH, RECEIPT, WRITER, Publish
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.sdk.tables import Table

WORK, PUBLISH_LOCK = "_envelope", "publish.lock"


class IcebergTableBase(Table):
    keeps_receipts = True
    context: Context

    @abstractmethod
    def publishes(self) -> list[Publish]:
        """Of the version that was opened."""

    def is_published_among(self, publishes: list[Publish]) -> bool:
        return bool(self._own(publishes, self.number(self.context)))

    def _own(self, publishes: list[Publish], number: int) -> list[Publish]:
        own = (each for each in publishes if each.writer == self.context.writer and each.batch >= number)
        return [] if self.is_repeatable else list(own)

    def was_published(self) -> bool:
        return self.is_published_among(self.publishes())

    def earlier(self) -> Receipt | None:
        return next((Receipt.read(each.receipt) for each in self._own(self.publishes(), 0)), None)

    def receipts(self) -> list[Receipt]:
        return [Receipt.read(each.receipt) for each in self.publishes() if each.receipt]

    def snapshot_notes(self) -> dict[str, str]:
        notes = {WRITER: self.context.writer, BATCH: str(self.number(self.context))}
        return notes | ({RECEIPT: str(self.receipt)} if self.receipt else {})
