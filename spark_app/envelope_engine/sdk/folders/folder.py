"""Publishing files into a folder, so that a crash or a retry never loses or repeats rows.

Work happens in `.<name>.envelope`, beside the folder and so on its filesystem:

    <key>.staging/   files being written, by the process that holds <key>.lock
    commit.json      the moves and removals of a publish that is decided, but perhaps not yet carried out
    previous/        the old folder, between the two renames of an overwrite that cannot be an exchange
    publish.lock     held while the folder changes

`<key>` stands for the publish, and is part of every published file's name. The folder's `_SUCCESS` holds the latest
batch runs' receipts by key, which outlive the files. The folder and its partitions hold `_PUBLISHING` while only some
of a commit's changes to them may be made, for a reader that has no rights beside them.
"""

import ctypes
import errno
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import ValidationError

from envelope_engine.core.errors import RunError
from envelope_engine.core.stored_model import StoredModel
from envelope_engine.fs.location import Location, abandoned
from envelope_engine.fs.parallel import in_parallel
from envelope_engine.sdk.receipts import Receipt

AT_FDCWD, RENAME_EXCHANGE = -100, 2
SUCCESS, PUBLISHING, MAX_RECEIPTS = "_SUCCESS", "_PUBLISHING", 5000
# Which of the folder's files a publish replaces: none, those of the partitions that get new ones, or all.
Replacing = Literal["none", "touched", "all"]


class FolderCommit(StoredModel):
    format_version: Literal[1]
    # From the work folder into the folder.
    moves: dict[str, str]
    removals: list[str]


class Receipts(StoredModel):
    format_version: Literal[1]
    by_key: dict[str, str]


class Folder:
    """An output's folder, with the work folder beside it."""

    def __init__(self, path: Location) -> None:
        self.path = path.resolved()
        self.work = self.path.parent / f".{self.path.name}.envelope"
        self.commit = self.work / "commit.json"
        self.previous = self.work / "previous"

    def files(self) -> list[str]:
        return [path.within(self.path) for path in self.path.sizes_under()]

    def receipts(self) -> dict[str, str]:
        with suppress(FileNotFoundError, ValidationError):  # Spark's is empty, or a committer's own account.
            return Receipts.model_validate_json((self.path / SUCCESS).read_bytes()).by_key
        return {}

    def receipt_of(self, key: str, present: list[str]) -> Receipt | None:
        text = self.receipts().get(key) if SUCCESS in present else None
        return Receipt.read(text) if text or any(f"part-{key}-" in name for name in present) else None

    def repair(self) -> None:
        if self.work.is_dir():
            self._clean_up()

    def _clean_up(self) -> None:
        with self.changing():
            keys = {name.partition(".")[0] for name in self.work.names() if name.endswith((".staging", ".lock"))}
            for lock in abandoned(self.work / f"{key}.lock" for key in keys - {"publish"}):
                lock.with_suffix(".staging").remove_tree()

    def settle(self) -> bool:
        """For a reader: wait for a publish that is under way, or complete one that was cut short. True if there was."""
        try:
            if not (self.commit.exists() or self._is_between_renames()):
                return False
            may_complete = not self.path.is_read_only
        except OSError as error:
            # A reader may have no rights beside the folder. But a store that faltered may hold half a publish.
            if self.path.is_a_falter(error) and self.path.exists():
                raise
            if not self._shows_publishing():
                return False
            may_complete = False
        if not may_complete:
            raise RunError(
                f"a publish to {self.path} is under way or was cut short; "
                f"`envelope run` completes it, if it may write to {self.work}"
            )
        self._clean_up()
        return True

    def _shows_publishing(self) -> bool:
        try:
            return PUBLISHING in self.path.names()
        except OSError as error:
            if self.path.is_a_falter(error):
                raise
            return False

    @contextmanager
    def changing(self) -> Iterator[Callable[[], None]]:
        """Keeps other runs out, and first completes what a killed one had committed."""
        with (self.work / "publish.lock").locked() as confirm:
            self._complete(may_have_begun=True)
            yield confirm
            self._complete(may_have_begun=False)

    def _is_between_renames(self) -> bool:
        return self.path.local is not None and self.previous.exists()

    def _complete(self, may_have_begun: bool) -> None:
        if self._is_between_renames():
            if self.path.exists():
                self.previous.remove_tree()
            else:
                self.previous.move_to(self.path)
        if self.commit.exists():
            commit = FolderCommit.model_validate_json(self.commit.read_bytes())
            move_in = partial(self._move_in, may_be_done=may_have_begun)
            arrivals = [move for move in commit.moves.items() if move[1] != SUCCESS]
            marks = _marks([*(name for _, name in arrivals), *commit.removals])
            in_parallel(lambda name: (self.path / name).write_whole(b""), marks)
            in_parallel(move_in, arrivals)
            in_parallel(lambda name: (self.path / name).remove(), set(commit.removals) - marks)
            for move in (move for move in commit.moves.items() if move[1] == SUCCESS):
                move_in(move)
            in_parallel(lambda name: (self.path / name).remove(), marks)
            for folder in {(self.path / name).parent for name in (*commit.moves.values(), *marks)}:
                folder.flush()
            for name in sorted(_folders_of(commit.removals) - _folders_of(commit.moves.values()), reverse=True):
                (self.path / name).remove_if_empty()
            self.commit.remove()

    def _move_in(self, move: tuple[str, str], may_be_done: bool) -> None:
        source, destination = self.work / move[0], self.path / move[1]
        if not may_be_done or source.exists() or not destination.exists():
            source.move_to(destination)

    def check_usable(self) -> None:
        if not self.path.name:
            raise RunError(f"{self.path} is a whole bucket or disk; write to a folder in it")
        if self.path.is_file():
            raise RunError(f"{self.path} is a file, and an output's path is a folder of files; choose another path")
        if self.path.local and self.path.local.is_mount():
            raise RunError(f"{self.path} is a mount point, which cannot be replaced safely; write to a folder in it")


class FolderTransaction:
    """One step's files for one folder."""

    def __init__(self, folder: Folder, key: str) -> None:
        folder.check_usable()
        self.folder = folder
        self.key = key
        self.staging = folder.work / f"{key}.staging"
        self._held = ExitStack()
        try:
            self._confirm = self._held.enter_context(self.staging.with_suffix(".lock").locked(wait=False))
        except BlockingIOError:
            raise RunError(f"another process is writing {folder.path} under the same run id") from None
        # Where each staged file goes, within the folder.
        self._moves: dict[Location, str] = {}
        # Partitions that are replaced although they get no new files.
        self.emptied: set[str] = set()
        self._is_half_done = False
        if self.staging.exists():
            with folder.changing():
                self.staging.remove_tree()
        self.staging.make_folder()
        self._has_same_rights = self.staging.take_rights(folder.path)

    @property
    def partitions(self) -> set[str]:
        return {posixpath.dirname(name) for name in self._moves.values()}

    def add(self, written: Location) -> None:
        """Take the data files from a folder in `staging` that a runtime has written, keeping their order."""
        for file in written.sizes_under():
            if not file.name.startswith(("_", ".")):
                kept = [part for part in file.name.split(".")[1:] if not part.startswith("c0")]
                name = ".".join([f"part-{self.key}-{len(self._moves):05}", *kept])
                self._moves[file] = posixpath.join(posixpath.dirname(file.within(written)), name)
                file.flush()

    def publish(
        self,
        replacing: Replacing,
        check: Callable[[list[str]], None] = lambda _: None,
        may_repeat: bool = True,
        receipt: Receipt | None = None,
    ) -> bool:
        """False if it was published before. `check` sees the folder's files while no other run can change them."""
        with self.folder.changing() as confirm:
            # A stream adds to its folder for ever, and must not list it for each batch.
            present = self.folder.files() if may_repeat or replacing != "none" else []
            earlier = self.folder.receipt_of(self.key, present)
            if earlier and earlier.replacements >= (receipt.replacements if receipt else 0):
                return False
            check(present)
            path = self.folder.path
            if path.local and ((replacing == "all" and self._has_same_rights) or not path.exists()):
                self._swap(path, self._success(receipt))
                return True
            moves = {file.within(self.folder.work): name for file, name in self._moves.items()}
            if receipt or (may_repeat and SUCCESS not in present):
                (self.staging / SUCCESS).write_whole(self._success(receipt))
                moves[(self.staging / SUCCESS).within(self.folder.work)] = SUCCESS
            touched, kept = (
                self.partitions | self.emptied if replacing == "touched" else set(),
                {SUCCESS, *moves.values()},
            )
            removals = [
                name
                for name in present
                if name not in kept
                and (replacing == "all" or posixpath.dirname(name) in touched or name == f".{SUCCESS}.crc")
            ]
            confirm()
            self._confirm()
            self._is_half_done = True
            commit = FolderCommit(format_version=1, moves=moves, removals=removals)
            self.folder.commit.write_whole(commit.model_dump_json().encode())
            self.folder.work.flush()
        self._is_half_done = False
        return True

    def _success(self, receipt: Receipt | None) -> bytes:
        by_key = self.folder.receipts() | ({self.key: str(receipt)} if receipt else {})
        latest = dict(list(by_key.items())[-MAX_RECEIPTS:])
        return Receipts(format_version=1, by_key=latest).model_dump_json().encode() if latest else b""

    def _swap(self, path: Location, success: bytes) -> None:
        """On this machine's disks, one rename publishes a whole folder."""
        whole = self.staging / "whole"
        whole.make_folder()
        whole.take_rights(path)
        for file, name in self._moves.items():
            file.move_to(whole / name)
        (whole / SUCCESS).write_whole(success)
        whole.flush()
        if not path.exists():
            whole.move_to(path)
        elif not _exchange(Path(str(whole)), Path(str(path))):
            path.move_to(self.folder.previous)
            whole.move_to(path)
        path.parent.flush()

    def close(self) -> None:
        with self._held:
            # The next run needs the files of a commit that this one could not carry out.
            if not self._is_half_done:
                with suppress(OSError):
                    self.staging.remove_tree()


def _marks(changed: Iterable[str]) -> set[str]:
    """One for each folder that passes through a state that is neither the old one nor the new."""
    changes = Counter(parent for name in changed for parent in PurePosixPath(name).parents)
    return {str(folder / PUBLISHING) for folder, count in changes.items() if count > 1}


def _folders_of(files: Iterable[str]) -> set[str]:
    return {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system cannot, as on macOS and NFS."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return False
    raise OSError(code, os.strerror(code), str(other))
