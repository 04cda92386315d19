"""Copies a run that was cut off, or what is left of a damaged one, into a file that any HDF5
program opens."""

import io
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused
from labctl.storage.drafts import FailsOnClosing, drafted
from labctl.storage.hdf5 import marks
from labctl.storage.hdf5.create import LIBRARY_VERSIONS, create_bursts
from labctl.storage.hdf5.locks import has_writer
from labctl.storage.hdf5.opening import UNREADABLE, Damaged, FileView
from labctl.storage.layout import TEXTS, text_pieces
from labctl.storage.reader import load, load_bursts

_BLOCK_BYTES = 2**22


def recover(path: Path, out: Path) -> list[str]:
    """Returns what was lost, which the copy's log also tells."""
    if has_writer(path):
        raise Refused(f"{path} is still being written. Wait until its run has ended.")
    try:
        load(path)
        load_bursts(path)
        is_damaged = False
    except Damaged:
        is_damaged = True
    with (
        drafted(out) as draft,
        io.FileIO(path) as raw,
        FailsOnClosing(draft, "x+") as target,
        h5py.File(target, "w", track_order=True, libver=LIBRARY_VERSIONS) as copy,
    ):
        view = FileView(raw)
        salvage = _Salvage(view, _filled_bytes(raw) if is_damaged else view.end)
        try:
            with view.hdf5() as source:
                return salvage.copy(source, copy)
        except UNREADABLE:
            raise Refused(f"{path} is not a run file, or too little is left to recover.") from None


def _filled_bytes(raw: io.FileIO) -> int:
    """The file's length without the zeros at its end."""
    end = raw.seek(0, io.SEEK_END)
    while end:
        start = raw.seek(max(end - _BLOCK_BYTES, 0))
        if filled := len(raw.read(end - start).rstrip(b"\0")):
            return start + filled
        end = start
    return 0


class _Salvage:
    """Bytes past `filled` may be stored zeros or damage, so they count only with a proof."""

    def __init__(self, view: FileView, filled: int) -> None:
        self._view, self._filled = view, filled
        self._losses: list[str] = []

    def copy(self, source: h5py.File, copy: h5py.File) -> list[str]:
        whole, self._view.end = self._view.end, self._filled
        copy.attrs.update({name: source.attrs[name] for name in source.attrs})
        names, bench = list(source), source["bench"]
        for name in ("parameters", "plots", *(f"bench/{each}" for each in bench)):
            copy[name] = source[name][()]
        streams = copy.create_group("streams", track_order=True)
        streams.attrs.update(dict(source["streams"].attrs))
        for name in source["streams"]:
            self._copy_stream(source, name, copy, whole)
        self._view.end = whole
        if "bursts" in names:
            self._copy_bursts(source["bursts"], copy)
        texts = {name: self._lines(source[name]) for name in TEXTS}
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        texts["log"] += "".join(f"{now} Recovered from damage. {x}\n" for x in self._losses)
        status = b"running" if self._losses else source["status"][()]
        copy.create_dataset("status", data=status, dtype="S16")
        # Last in the file and never empty, so that zeros at the copy's own end show.
        texts["cost"] = texts.pop("cost") or "{}\n"
        for name, text in texts.items():
            copy.create_dataset(name, data=text_pieces(text), maxshape=(None,), chunks=(4,))
        return self._losses

    def _copy_stream(self, source: h5py.File, name: str, copy: h5py.File, whole: int) -> None:
        self._view.end = self._filled
        try:
            group = source["streams"][name]
            columns = {f"streams/{name}/{each}": group[each] for each in group}
            if "flags" in list(source) and name in list(source["flags"]):
                columns[f"flags/{name}"] = source["flags"][name]
            labels = {place: dict(each.attrs) for place, each in columns.items()}
            attributes = dict(group.attrs)
        except UNREADABLE:
            self._losses.append(f"The stream {name} is lost.")
            return
        stored = min(map(len, columns.values()), default=0)
        rows = min((self._true_rows(each, whole) for each in columns.values()), default=0)
        if rows < stored:
            self._losses.append(f"The stream {name} keeps {rows:,} of its {stored:,} rows.")
        self._view.end = whole
        copy["streams"].create_group(name, track_order=True).attrs.update(attributes)
        for place, column in columns.items():
            _copy_rows(column, rows, copy, place, labels[place])

    def _true_rows(self, column: h5py.Dataset, whole: int) -> int:
        marked = marks.marked_row(column)
        self._view.end = whole if marked is not None or self._view.missing else self._filled
        with suppress(*UNREADABLE):
            marks.require_true_rows(column)
            return _readable_rows(column)[0]
        self._view.end = self._filled
        rows, last_filled = _readable_rows(column)
        # Zeros in the middle of the file may have replaced part of the last row that has a value.
        return max(last_filled, 0) if marked is not None and marked < rows else rows

    def _copy_bursts(self, bursts: h5py.Dataset, copy: h5py.File) -> None:
        """With the original's checksum, so that a shortened list never passes for the whole."""
        rows = bursts[: _readable_rows(bursts)[0]]
        checksum = bursts.attrs[marks.BURSTS_CHECKSUM]
        if marks.bursts_checksum(rows) != checksum:
            self._losses.append("The list of bursts is not whole.")
        kept = create_bursts(copy)
        kept.resize(len(rows), axis=0)
        kept[:] = rows
        kept.attrs[marks.BURSTS_CHECKSUM] = checksum

    def _lines(self, pieces: h5py.Dataset) -> str:
        rows = _readable_rows(pieces)[0]
        data = b"".join(pieces[:rows])
        if rows < len(pieces) or (rows and not pieces[rows - 1].endswith(b"\n")):
            self._losses.append(f"The end of the {pieces.name.lstrip('/')} is lost.")
        return data[: data.rfind(b"\n") + 1].decode(errors="replace")


def _readable_rows(column: h5py.Dataset) -> tuple[int, int]:
    """How many rows can be read from the start, and the last of them that is not all zeros."""
    size = marks.row_bytes(column)
    done, last_filled, step = 0, -1, max(_BLOCK_BYTES // size, 1)
    while done < len(column) and step:
        try:
            rows: NDArray[Any] = column[done : done + step]
        except UNREADABLE:
            step = min(step, len(column) - done) // 2
            continue
        if filled := marks.nonzero_bytes(rows):
            last_filled = done + (filled - 1) // size
        done += len(rows)
    return done, last_filled


def _copy_rows(
    column: h5py.Dataset, rows: int, copy: h5py.File, place: str, labels: dict[str, Any]
) -> None:
    shape = column.shape[1:]
    growing = {"chunks": column.chunks, "maxshape": (None, *shape)} if column.chunks else {}
    kept = copy.create_dataset(place, (rows, *shape), column.dtype, **growing)
    size, mark = marks.row_bytes(column), 0
    step = max(_BLOCK_BYTES // size, 1)
    for first in range(0, rows, step):
        block = column[first : min(first + step, rows)]
        kept[first : first + len(block)] = block
        if filled := marks.nonzero_bytes(block):
            mark = first * size + filled
    kept.attrs.update(labels | ({marks.MARK: np.int64(mark)} if growing else {}))
