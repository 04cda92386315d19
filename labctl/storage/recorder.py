"""The single writer of a run file."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from instruments.core.errors import LabctlError, Refused, unknown
from labctl.storage.checkpoints import LastCheckpoint, checkpoint_path, save_checkpoint
from labctl.storage.drafts import cause_of, unwritable
from labctl.storage.file_names import unused
from labctl.storage.hdf5.create import Header, create
from labctl.storage.hdf5.growing import GrowingFile
from labctl.storage.hdf5.moved_files import leads_to, rescue_folders
from labctl.storage.hdf5.row_buffer import Block, WaitingRows, drained
from labctl.storage.layout import to_json
from labctl.terminal import printable

_FLUSH_INTERVAL = 0.25
_MOST_WAITING = 4 * 2**20  # bytes, beyond which the caller waits for the disk

Subscriber = Callable[[str, Block], None]


class StorageError(LabctlError):
    """Data could not be written."""


class Recorder:
    """Rows wait in memory, and a thread of its own takes them to disk four times a second.

    Subscribers get each block on that thread once it is stored. They must return at once.

    That thread also follows the file when it is moved, and saves it elsewhere when it is deleted.
    Rows that the file has no room for go to a second one, and the run ends.
    """

    def __init__(self, path: Path, header: Header, transcript: deque[str] | None = None) -> None:
        self._given = path
        self._header = header
        self.subscribers: list[Subscriber] = []
        self._waiting = {name: WaitingRows(name, each) for name, each in header.streams.items()}
        self._waiting_bytes = 0
        self._lines = {
            "log": deque[str](),
            "transcript": deque() if transcript is None else transcript,
        }
        try:
            self._file = GrowingFile(path, lambda draft: create(draft, header))
        except OSError as error:
            raise unwritable(path, error) from None
        self._checkpoint = LastCheckpoint()
        self._is_open = True
        self._telling: threading.Thread | None = None
        self._writing = threading.RLock()
        self._failure: Exception | None = None
        self._rows_lost = False
        self._overflow: GrowingFile | None = None
        self._overdue_at = time.monotonic() + 1.5 * _FLUSH_INTERVAL
        self._written = threading.Event()
        self._closing = threading.Event()
        # A busy disk can hold up fsync for seconds. Rows must reach the system meanwhile.
        self._threads = [
            threading.Thread(target=job, name="recorder", daemon=True)
            for job in (self._keep_writing, self._keep_syncing)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def path(self) -> Path:
        """Where the file is now. It is the path as given for as long as that leads there."""
        if leads_to(self._given, self._file.identity):
            return self._given
        return self._place()

    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        """Append a block of rows. A single value is repeated down its column."""
        if stream not in self._waiting:
            raise unknown("stream", stream, self._waiting)
        self._accepted(self._waiting[stream].add_block(columns))

    def record_row(self, stream: str, /, **values: float) -> None:
        """Append one row of plain numbers. Several times faster than `record` for that."""
        if stream not in self._waiting:
            raise unknown("stream", stream, self._waiting)
        self._accepted(self._waiting[stream].add_row(values))

    def log(self, message: str) -> None:
        self._lines["log"].append(
            f"{datetime.now().astimezone().isoformat(timespec='seconds')} {message}\n"
        )

    def note_burst(self, cell: int, pulses: int) -> None:
        """Put on the disk that a cell is about to get these pulses. Raises if that fails."""

        def write() -> None:
            with self._writing, self._noting_failure():
                self._follow()
                self._file.append_burst(cell, pulses)

        self._off_the_main_thread(write)
        self.sync()

    def checkpoint(self, parts: Mapping[str, Mapping[str, ArrayLike]]) -> None:
        """Save a checkpoint beside the file, once the rows so far are on the disk."""
        self.flush()
        self.sync()
        while True:
            place, failure = self._place(), None
            try:
                save_checkpoint(place, parts)
                with self._writing:
                    self._checkpoint.hold(place)
            except OSError as error:
                failure = unwritten(checkpoint_path(place), error)
            if self._place() == place:  # or else the file moved meanwhile
                break
            if not place.exists():
                with suppress(OSError):
                    checkpoint_path(place).unlink()
        self._raise_failure()
        if failure:
            raise failure

    def conclude(self, status: str, summary: Mapping[str, Any], cost: Mapping[str, Any]) -> None:
        """Store the outcome. The status goes last, so that it vouches for the rest."""
        self._off_the_main_thread(self._write_waiting)
        with self._writing:
            for name, value in (("summary", summary), ("cost", cost)):
                with self._noting_failure():
                    # SWMR readers cannot follow a dataset that shrinks, so the last line counts.
                    self._file.append_text(name, to_json(dict(value)) + "\n")
            with self._noting_failure():
                self._file.set_status("failed" if self._failure else status)

    def flush(self) -> None:
        """Hand the waiting rows to the system, where they outlive this process."""
        self._off_the_main_thread(self._write_waiting)
        self._raise_failure()

    def sync(self) -> None:
        """Have the system put them on the disk, where they outlive a power cut."""
        self._sync()
        self._raise_failure()

    def close(self) -> None:
        if not self._is_open:
            return
        self._closing.set()
        self._written.set()
        for thread in self._threads:
            thread.join()
        with self._writing, closing(self._checkpoint):
            self._write_waiting()
            self._is_open = False
            with self._noting_failure():
                self._file.close()
            if self._overflow:
                with self._noting_failure(), closing(self._overflow):
                    self._overflow.set_status("failed")
                    self._overflow.append_text("log", f"{self._failure}\n")
        if self._telling:
            self._telling.join(timeout=1)
        self._raise_failure()

    def _place(self) -> Path:
        """The file's absolute path, after following it."""
        if self._is_open and not leads_to(self._file.path, self._file.identity):
            self._off_the_main_thread(self._follow)
        return self._file.path

    def _follow(self) -> None:
        with self._writing, self._noting_failure():
            if not self._is_open:
                return
            old = self._file.path
            if is_deleted := not self._file.follow():
                self._rescue()
            elif self._file.path == old:
                return
            new = self._file.path
            try:
                self._checkpoint.follow(old, new)
            except OSError as error:
                self.log(f"The last checkpoint could not follow: {cause_of(error)}.")
            if is_deleted:
                self._tell(
                    f"{old} was deleted during the run. All its rows are saved, and recording "
                    f"goes on, in {new}"
                )
            else:
                self.log(f"This run was moved from {old} to {new}.")

    def _rescue(self) -> None:
        """A deleted file can be read for as long as it is open, so a copy takes over."""
        lost, cause = self._file, ""
        for folder in rescue_folders(lost.path.parent):
            try:
                self._file = GrowingFile(unused(folder / lost.path.name), lost.copy_to)
            except (OSError, Refused) as error:
                cause = f"{folder}: {cause_of(error)}"
            else:
                with suppress(OSError, RuntimeError):
                    lost.close()
                return
        raise StorageError(
            f"{lost.path} was deleted during the run, and its rows could not be saved "
            f"elsewhere ({cause}). Make room there before the next run."
        )

    def _tell(self, message: str) -> None:
        """In the log first, since whoever reads the terminal may kill the run at once."""
        self.log(message)
        self._write_lines()
        # On a thread of its own, since a console that is blocked must not hold up the rows.
        warn = logging.getLogger("labctl").warning
        self._telling = threading.Thread(target=warn, args=(printable(message),), daemon=True)
        self._telling.start()

    def _accepted(self, size: int) -> None:
        self._waiting_bytes += size
        # A busy caller can starve the flushing thread of the interpreter, and then does its work.
        if (
            self._failure
            or self._waiting_bytes > _MOST_WAITING
            or time.monotonic() > self._overdue_at
        ):
            self.flush()

    def _keep_writing(self) -> None:
        while not self._closing.wait(_FLUSH_INTERVAL):
            with self._noting_failure():
                self._write_waiting()

    def _keep_syncing(self) -> None:
        while not self._closing.is_set() and self._written.wait():
            self._written.clear()
            self._sync()

    @staticmethod
    def _off_the_main_thread(job: Callable[[], None]) -> None:
        """Ctrl-C can raise anywhere in that thread, and would leave the columns out of step."""
        if threading.current_thread() is threading.main_thread():
            with ThreadPoolExecutor(1) as writer:
                writer.submit(job).result()
        else:
            job()

    def _write_waiting(self) -> None:
        with self._writing:
            self._follow()
            self._waiting_bytes = 0
            blocks = {name: block for name, rows in self._waiting.items() if (block := rows.take())}
            # Rows after lost ones would follow a gap that nothing marks.
            if blocks and not self._rows_lost:
                with self._noting_failure():
                    self._store(blocks)
            self._write_lines()
            self._overdue_at = time.monotonic() + 1.5 * _FLUSH_INTERVAL

    def _write_lines(self) -> None:
        for name, lines in self._lines.items():
            if lines:
                with self._noting_failure():
                    self._file.append_text(name, "".join(drained(lines)))
                    self._written.set()

    def _store(self, blocks: Mapping[str, Block]) -> None:
        self._rows_lost = True
        try:
            (self._overflow or self._file).append_rows(blocks)
        except (OSError, RuntimeError) as error:
            if self._overflow or not (overflow := self._overflow_with(blocks)):
                raise
            self._overflow = overflow
            self._failure = StorageError(
                f"{unwritten(self._file.path, error)} The rows that did not fit are in "
                f"{overflow.path}"
            )
            self.log(str(self._failure))
        self._rows_lost = False
        self._written.set()
        for stream, block in blocks.items():
            for subscriber in self.subscribers:
                subscriber(stream, block)
        self._file.require_room()

    def _overflow_with(self, blocks: Mapping[str, Block]) -> GrowingFile | None:
        """Beside the run, which does for a limit on one file's size, or else on another disk."""
        full = self._file.path
        header = replace(self._header, parent=str(full))
        for folder in (full.parent, *rescue_folders(full.parent)):
            with suppress(OSError, RuntimeError, Refused), ExitStack() as unless_stored:
                path = unused(folder / f"{full.stem}_overflow.h5")
                file = GrowingFile(path, lambda draft: create(draft, header))
                unless_stored.callback(path.unlink)
                unless_stored.callback(file.close)
                file.append_rows(blocks)
                file.sync()
                unless_stored.pop_all()
                return file
        return None

    def _sync(self) -> None:
        with self._noting_failure():
            self._file.sync()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """The first one is raised by the caller's next call."""
        try:
            yield
        except (OSError, RuntimeError) as error:  # h5py raises both
            self._failure = self._failure or unwritten(self._file.path, error)
        except Exception as error:
            self._failure = self._failure or error

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure


def unwritten(path: Path, error: Exception) -> StorageError:
    denied = isinstance(error, PermissionError)
    remedy = "Keep virus scanners and backups off this folder" if denied else "Free some space"
    return StorageError(
        f"Writing {path} failed: {cause_of(error)}. Earlier rows are kept. "
        f"{remedy}, or record to another disk."
    )
