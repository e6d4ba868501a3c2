"""A step's files, staged beside the folder that they will be published in."""

import posixpath
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic

from envelope_engine.fs.location import Location
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.folders import ownership, slices
from envelope_engine.sdk.folders.folder import Folder, FolderTransaction, Replacing
from envelope_engine.sdk.outputs import OptionsT, Replaces, Staged, refuse_lost_update, replaced_by
from envelope_engine.sdk.partitions import may_drop_partitions, refuse_dropping, what_it_replaces
from envelope_engine.sdk.planners import Change
from envelope_engine.sdk.receipts import Receipt
from envelope_engine.spec.options.outputs import Partitioning

REPLACING: dict[Replaces, Replacing] = {"nothing": "none", "slice": "touched", "partitions": "touched", "all": "all"}


class StagedFiles(Staged, Generic[OptionsT]):
    keeps_receipts = True
    # A pattern for the names of its data files.
    own_files: str

    def __init__(
        self, context: Context, options: OptionsT, folder: Folder, changes: Sequence[Change], only_touched: bool
    ) -> None:
        self.context, self.options, self.folder = context, options, folder
        self.replaces = replaced_by(changes, only_touched)
        self.replacing = REPLACING[self.replaces]
        self._slice = next((change for change in changes if change.where), None)
        if self._slice and isinstance(options, Partitioning):
            slices.check_columns(self._slice, options.partition_by)
        folder.check_usable()
        if context.attempt.may_repeat:
            ownership.refuse_inside_a_table(folder.path)
        self.transaction = FolderTransaction(folder, f"{context.writer}{context.attempt.batch or ''}")

    def describe(self, location: str, partition_by: Sequence[str]) -> None:
        says_which = partition_by and self.replacing != "none" and not self._slice
        self.location = location + (what_it_replaces(self.replacing == "touched") if says_which else "")

    @contextmanager
    def writing(self) -> Iterator[Location]:
        """A new folder for the runtime to write in."""
        written = self.transaction.staging / secrets.token_hex(4)
        try:
            yield written
            self.transaction.add(written)
        except BaseException:
            self.close()
            raise

    def earlier(self) -> Receipt | None:
        return self.folder.receipt_of(self.transaction.key, self.folder.files())

    def receipts(self) -> list[Receipt]:
        return list(map(Receipt.read, self.folder.receipts().values()))

    def verify(self) -> None:
        if self.replacing != "none":
            self._check(self.folder.files())

    def partitions_of_slice(self, present: list[str]) -> set[str]:
        assert isinstance(self.options, Partitioning)
        return (
            slices.partitions_in(self.context, self._slice, self.options.partition_by, present)
            if self._slice
            else set()
        )

    def _check(self, present: list[str]) -> None:
        if self.replacing == "none":
            return
        self.transaction.emptied = self.partitions_of_slice(present)
        written = self.transaction.partitions | self.transaction.emptied
        if self.replacing == "all":
            ownership.refuse_foreign(self.folder.path, present, self.own_files)
        else:
            touched = (name for name in present if posixpath.dirname(name) in written)
            ownership.refuse_foreign_files(self.folder.path, touched, self.own_files)
        assert isinstance(self.options, Partitioning)
        if self.replacing == "all" and not may_drop_partitions(self.context, self.options):
            refuse_dropping(ownership.dropped_partitions(present, written))
        refuse_lost_update(self.context, self.options, lambda: present)

    def publish(self) -> None:
        self.is_repeat = not self.transaction.publish(
            self.replacing, self._check, self.context.attempt.may_repeat, self.receipt
        )

    def close(self) -> None:
        self.transaction.close()
