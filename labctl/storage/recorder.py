"""The single writer of a run file."""

import errno
import math
import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike, NDArray

from instruments.errors import LabctlError, Refused, unknown
from labctl.storage.create import Header, create, reopen_for_swmr
from labctl.storage.layout import lock_path, text_pieces, to_json
from procedures.streams import Column

_FLUSH_INTERVAL = 0.25
_MOST_WAITING = 64 * 2**20  # bytes, beyond which the caller waits for the disk
_ROW_BYTES = 400  # about what Python holds for one waiting row
# A write that meets a full disk leaves zeros among the rows, and HDF5 then crashes on closing.
# So rows stop while there is still room for the log and the status.
_SPARE_AFTER_ROWS = 8 * 2**20
_SPARE_AFTER_TEXT = 2**18
_DISK_FULL = OSError(errno.ENOSPC, "")

T = TypeVar("T")
Block = dict[str, NDArray[Any]]
Subscriber = Callable[[str, Block], None]


class FileTaken(Refused):
    """The path already holds a file, and a run never overwrites one."""


class StorageError(LabctlError):
    """Data could not be written."""


class Recorder:
    """Rows wait in memory, and a thread of its own takes them to disk four times a second.

    Subscribers get each block on that thread once it is stored. They must return at once.
    """

    def __init__(self, path: Path, header: Header, transcript: deque[str] | None = None) -> None:
        _check_names(header)
        self.path = path
        self._folder = path.absolute().parent
        self.subscribers: list[Subscriber] = []
        self._streams = header.streams
        self._waiting: dict[str, deque[Block | list[Any]]] = {
            name: deque() for name in header.streams
        }
        self._waiting_bytes = 0
        self._bounds = {name: _integer_bounds(columns) for name, columns in header.streams.items()}
        self._lines = {
            "log": deque[str](),
            "transcript": deque() if transcript is None else transcript,
        }
        self._writing = threading.RLock()
        self._failure: BaseException | None = None
        self._full = False
        self._overdue_at = time.monotonic() + 1.5 * _FLUSH_INTERVAL
        self._unsynced = True
        self._closing = threading.Event()
        with ExitStack() as opened:
            self._open(header, opened)
            self._opened = opened.pop_all()
        # A busy disk can hold up fsync for seconds. Rows must reach the system meanwhile.
        self._threads = [
            threading.Thread(target=self._repeat, args=(job,), name="recorder", daemon=True)
            for job in (self._flush, self.sync)
        ]
        for thread in self._threads:
            thread.start()

    def _open(self, header: Header, opened: ExitStack) -> None:
        path, taken = self.path, FileTaken(f"{self.path} already exists. Choose another name.")
        # The file gets its name only when it is complete, so whatever has that name opens.
        draft = path.parent / f".{path.name}.new"
        try:
            if os.path.lexists(path):
                raise taken
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self._has_room(_SPARE_AFTER_ROWS):
                raise _DISK_FULL
            self._lock = FileLock(lock_path(path), timeout=0, thread_local=False)
            self._lock.acquire()
            opened.callback(self._unlock)
            opened.callback(draft.unlink, missing_ok=True)
            create(draft, header)
            if os.path.lexists(path):
                raise taken
            draft.rename(path)
            self._file = opened.enter_context(reopen_for_swmr(path))
            self._descriptor = opened.enter_context(path.open("r+b")).fileno()
        except Timeout:
            raise taken from None
        except OSError as error:
            raise Refused(
                f"{path} cannot be written: {_cause(error)}. Choose another folder."
            ) from None
        self._datasets = {name: dict(group) for name, group in self._file["streams"].items()}

    def _unlock(self) -> None:
        self._lock.release()
        with suppress(OSError):  # on Windows a reader may have it open
            lock_path(self.path).unlink()

    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        """Append a block of rows. A single value is repeated down its column."""
        declared = self._declared(stream, columns)
        arrays = {name: _as_rows(columns[name], column) for name, column in declared.items()}
        lengths = {len(array) for array in arrays.values()}
        rows = min(lengths - {1}, default=1)
        if lengths - {1, rows}:
            raise Refused(f"The columns given for '{stream}' differ in length: {sorted(lengths)}.")
        block = {
            name: a if len(a) == rows else a.repeat(rows, axis=0) for name, a in arrays.items()
        }
        self._waiting[stream].append(block)
        self._accepted(sum(array.nbytes for array in block.values()) + 3 * _ROW_BYTES)

    def record_row(self, stream: str, /, **values: float) -> None:
        """Append one row of plain numbers. Several times faster than `record` for that."""
        declared = self._declared(stream, values)
        try:
            # Checked now, so that one bad value cannot spoil the rows that wait with it.
            math.fsum(row := [values[name] for name in declared])
        except (TypeError, ValueError, OverflowError):
            return self.record(stream, **values)
        for name, lowest, highest in self._bounds[stream]:
            if not lowest <= values[name] <= highest:
                return self.record(stream, **values)
        self._waiting[stream].append(row)
        return self._accepted(_ROW_BYTES)

    def log(self, message: str) -> None:
        self._lines["log"].append(
            f"{datetime.now().astimezone().isoformat(timespec='seconds')} {message}\n"
        )

    def conclude(self, status: str, summary: Mapping[str, Any], cost: Mapping[str, Any]) -> None:
        """Store the outcome. The status goes last, so that it vouches for the rest."""
        with self._writing:
            self._write_waiting()
            with self.explaining():
                for name, value in (("summary", summary), ("cost", cost)):
                    # SWMR readers cannot follow a dataset that shrinks, so the last line counts.
                    self._append_text(name, to_json(dict(value)) + "\n")
                self._file.flush()
                self._file["status"][()] = b"failed" if self._full else status.encode()
            self._flush_file()

    def flush(self) -> None:
        """Hand the waiting rows to the system, where they outlive this process."""
        if threading.current_thread() is threading.main_thread():
            # Ctrl-C can raise anywhere in this thread, and would leave the columns out of step.
            with ThreadPoolExecutor(1) as writer:
                writer.submit(self._flush).result()
        else:
            self._flush()

    def sync(self) -> None:
        """Have the system put them on the disk, where they outlive a power cut."""
        if self._unsynced:
            self._unsynced = False
            with self.explaining():
                os.fsync(self._descriptor)

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()
        with self.explaining(), self._opened:
            self._flush()
            self.sync()

    def _declared(self, stream: str, given: Mapping[str, object]) -> Mapping[str, Column]:
        if (declared := self._streams.get(stream)) is None:
            raise unknown("stream", stream, self._streams)
        if given.keys() != declared.keys():
            raise Refused(f"Stream '{stream}' takes {', '.join(declared)}, not {', '.join(given)}.")
        return declared

    def _accepted(self, size: int) -> None:
        self._waiting_bytes += size
        if self._failure:
            raise self._failure
        # A busy caller can starve the flushing thread of the interpreter, and then does its work.
        if self._waiting_bytes > _MOST_WAITING or time.monotonic() > self._overdue_at:
            self.flush()

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._closing.wait(_FLUSH_INTERVAL):
            try:
                job()
            except Exception as error:
                self._failure = error
                return

    def _flush(self) -> None:
        with self._writing:
            if self._write_waiting():
                self._flush_file()
            self._overdue_at = time.monotonic() + 1.5 * _FLUSH_INTERVAL
        if self._full:
            raise self._unwritten(_DISK_FULL)

    def _write_waiting(self) -> bool:
        self._waiting_bytes = 0
        blocks = {name: self._take(name) for name, waiting in self._waiting.items() if waiting}
        texts = {name: "".join(_drained(lines)) for name, lines in self._lines.items() if lines}
        size = sum(rows.nbytes for block in blocks.values() for rows in block.values())
        with self.explaining():
            if blocks and (self._full or not self._has_room(size + _SPARE_AFTER_ROWS)):
                self._full, blocks = True, {}
            for stream, block in blocks.items():
                for name, rows in block.items():
                    _append(self._datasets[stream][name], rows)
            for name, text in texts.items():
                self._append_text(name, text)
        for stream, block in blocks.items():
            for subscriber in self.subscribers:
                subscriber(stream, block)
        return bool(blocks or texts)

    def _append_text(self, name: str, text: str) -> None:
        if self._has_room((pieces := text_pieces(text)).nbytes + _SPARE_AFTER_TEXT):
            _append(self._file[name], pieces)
        else:
            self._full = True

    def _has_room(self, size: int) -> bool:
        try:
            disk = shutil.disk_usage(self._folder)
        except OSError:
            return True  # the folder has been renamed, which the open file survives
        return disk.free >= size or disk.total == 0  # some network drives give no sizes

    def _take(self, stream: str) -> Block:
        declared = self._streams[stream]
        blocks: list[Any] = []
        for kind, group in groupby(_drained(self._waiting[stream]), type):
            if kind is list:
                blocks.append(dict(zip(declared, zip(*group, strict=True), strict=True)))
            else:
                blocks.extend(group)
        return {
            name: np.concatenate([np.asarray(block[name], column.dtype) for block in blocks])
            for name, column in declared.items()
        }

    def _flush_file(self) -> None:
        with self.explaining():
            self._file.flush()
        self._unsynced = True

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise self._unwritten(error) from error

    def _unwritten(self, error: Exception) -> StorageError:
        return StorageError(
            f"Writing {self.path} failed: {_cause(error)}. Earlier rows are kept. "
            "Free some space, or record to another disk."
        )


def _check_names(header: Header) -> None:
    """HDF5 would take `dI/dV` for a path, and the finished file could not be loaded."""
    for stream, columns in header.streams.items():
        for name in (stream, *columns):
            if name in ("", ".") or "/" in name:
                raise Refused(f"'{name}' cannot name a stream or column. Use a word with no '/'.")


def _integer_bounds(columns: Mapping[str, Column]) -> list[tuple[str, int, int]]:
    kinds = {name: np.dtype(column.dtype) for name, column in columns.items()}
    return [(n, np.iinfo(k).min, np.iinfo(k).max) for n, k in kinds.items() if k.kind in "iu"]


def _drained(queue: deque[T]) -> list[T]:
    """Safe while another thread appends."""
    return [queue.popleft() for _ in range(len(queue))]


def _cause(error: Exception) -> str:
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else str(error)


def _as_rows(values: ArrayLike, column: Column) -> NDArray[Any]:
    """A copy, since the caller may reuse its array before it is written."""
    try:
        array = np.array(values, column.dtype, ndmin=1 + len(column.shape))
    except (TypeError, ValueError, OverflowError) as error:
        raise Refused(f"A value does not fit a column of type {column.dtype}: {error}.") from None
    if array.shape[1:] != column.shape:
        raise Refused(
            f"Rows of shape {array.shape[1:]} do not fit a column of shape {column.shape}."
        )
    return array


def _append(dataset: h5py.Dataset, rows: NDArray[Any]) -> None:
    length = len(dataset)
    dataset.resize(length + len(rows), axis=0)
    dataset[length:] = rows
