"""What jobs that visit an array's cells share: the choice of cells, temperature and resuming."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.requests import Request, Spot
from instruments.core.roles import Indices
from instruments.safety.guarded_array import SHARED_WAIT
from procedures.arrays.write_verify import LARGEST_BLOCK, NominalPulses, Writer, growing_blocks
from procedures.framework.parameters import Count, OptionalChoice, Parameter
from procedures.framework.settling import AtTemperature, ReadsAfterPulses
from procedures.framework.streams import Column

PLACE = dict.fromkeys(("cell", "row", "column"), Column(dtype="i4"))

_LARGEST_WIRED = 1024  # cells; a switch matrix reaches no more
_PULSING_A_BLOCK = 20.0  # seconds for one pulse to each cell, so that none drifts while it waits


class Ranges(Parameter[str | None]):
    """Whole numbers such as `3,7,10-19`."""

    optional = True

    def parse(self, value: object) -> str:
        listed = isinstance(value, Iterable) and not isinstance(value, str)
        text = ",".join(map(str, np.ravel(np.array(value)))) if listed else str(value)
        text = text.strip("[] ")
        if not all(re.fullmatch(r" *[0-9]+( *- *[0-9]+)? *", part) for part in text.split(",")):
            raise Refused(f"'{text}' is not a list of whole numbers, such as 3,7,10-19.")
        return text


def among(name: str, ranges: str | None, count: int) -> NDArray[np.bool_]:
    chosen = np.full(count, ranges is None)
    for part in ranges.split(",") if ranges else ():
        ends = [int(end) for end in part.split("-")]
        if max(ends) >= count:
            raise Refused(f"{name} names {max(ends)}, but on this array they are 0 to {count - 1}.")
        chosen[min(ends) : max(ends) + 1] = True
    return chosen


class ArrayJob(ReadsAfterPulses, AtTemperature):
    """Works through cells block by block, into the stream `cells`.

    A resumed run starts with the earlier rows, so its file holds the whole job.
    """

    default_bench = "sim:array:fe-diode"
    roles = ("array",)
    resumes_after_pulses = True
    repeatable: ClassVar[bool] = True  # a block can be done again without harm

    cells = Count("How many cells to take, from cell 0", automatic="all")
    only = Ranges("Only these cells, such as 3,7,10-19", automatic="any")
    rows = Ranges("Only these rows", automatic="any")
    columns = Ranges("Only these columns", automatic="any")

    read_mode = OptionalChoice(
        "Whether the pulse unit or an SMU reads wired cells",
        ("fast", "smu"),
        automatic="fast where that resolves the device, but smu for a map",
    )

    def __init__(self, bench: Bench | None = None, /, **values: object) -> None:
        if "cell" in values:  # the nearest name, cells, would take all the cells before it too
            raise Refused(
                f"{self.name} has no parameter cell. Name cells by their numbers, as in only=7, "
                "or by their lines, as in rows=2 columns=5."
            )
        super().__init__(bench, **values)

    def complete(self) -> None:
        super().complete()
        self.cells = self.cells or self.bench.array.size

    def plan(self) -> Iterable[Request]:
        super().plan()
        self.chosen()
        if not self.bench.has("smu"):
            self.refuse_unused("the array is simulated in bulk", "read_mode")
            return ()
        profile = self.bench.profile
        return [Spot(profile.drive, profile.need("read.voltage"), profile.need("read.compliance"))]

    def usual_read_mode(self) -> str | None:
        """None leaves the choice to the bench."""
        return None

    def perform(self) -> None:
        context = self.bench.context
        if self.bench.has("smu"):
            context.read_mode = context.read_mode or self.read_mode or self.usual_read_mode()
        super().perform()

    def chosen(self) -> Indices:
        size, (rows, columns) = self.bench.array.size, self.bench.array.shape
        if self.cells > size:
            raise Refused(f"cells is {self.cells:,}, but this array has {size:,}.")
        lines = np.outer(among("rows", self.rows, rows), among("columns", self.columns, columns))
        cells = np.flatnonzero((lines.ravel() & among("only", self.only, size))[: self.cells])
        if cells.size == 0:
            raise Refused("No cell is in all of cells, only, rows and columns. Give fewer of them.")
        return cells

    def make_writer(self, kind: type[Writer]) -> Writer:
        low, high = self.bench.profile.need("conductance")
        pulses = NominalPulses.of(self.bench.profile)
        return kind(self.bench.array, pulses, low, high, self.settle)

    def largest_pulsed_block(self) -> int:
        """A small array may be behind relays, where it is best to finish each cell in turn."""
        if self.bench.array.size <= _LARGEST_WIRED and self.settle < SHARED_WAIT:
            return 1
        pulses = NominalPulses.of(self.bench.profile)
        return int(
            np.clip(_PULSING_A_BLOCK / (pulses.width * pulses.burst).max(), 1, LARGEST_BLOCK)
        )

    def handle(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        """Deal with one block, of which the given columns are known. Returns the others."""
        raise NotImplementedError

    def handle_begun(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        """`handle`, for the block in which a job that is not `repeatable` was interrupted."""
        raise NotImplementedError

    def summarise(self, rows: Mapping[str, NDArray[Any]]) -> None:
        """Fill in the summary from the rows done, even if the run ends early."""

    def work_through(
        self, known: Mapping[str, ArrayLike], largest_block: int, writer: Writer | None = None
    ) -> dict[str, NDArray[Any]]:
        """`known` holds `cell` and any other columns that are decided beforehand.

        Returns the whole stream.
        """
        self.reach_temperature()
        state = self.resumption.state if self.resumption else self._blank(known)
        table = {name: state[name] for name in self.streams["cells"]}
        done, count = int(state.get("done", 0)), len(table["cell"])
        if done:
            self.record("cells", **{name: values[:done] for name, values in table.items()})
        if writer and self.resumption:
            writer.restore(state)

        in_doubt = np.asarray(state.get("in_doubt", ()), np.intp).tolist()

        def save(*, begun: bool) -> None:
            learnt = writer.state() if writer else {}
            self.checkpoint(done=done, begun=begun, in_doubt=in_doubt, **learnt, **table)

        once_only = not (self.repeatable or self.bench.rewinds)
        begun = bool(state.get("begun", False))
        try:
            for block in growing_blocks(count, largest_block, done):
                if once_only or self.checkpoint_is_due():
                    save(begun=once_only)
                rows, pulses = {name: table[name][block] for name in known}, self.bench.cost.pulses
                try:
                    found = self.handle_begun(rows) if begun else self.handle(rows)
                except BaseException:
                    if once_only and not begun and self.bench.cost.pulses == pulses:
                        save(begun=False)
                    raise
                in_doubt += rows["cell"].tolist() if begun else []
                begun = False
                for name, values in found.items():
                    table[name][block] = values
                self.record("cells", **{name: values[block] for name, values in table.items()})
                done += len(block)
                self.progress(done / count)
        finally:
            self.summary |= {"interrupted_cell_numbers": in_doubt} if in_doubt else {}
            self.summarise({name: values[:done] for name, values in table.items()})
        return table

    def _blank(self, known: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        row, column = np.divmod(known["cell"], self.bench.array.shape[1])
        given = {"row": row, "column": column, **known}
        return {
            name: np.full(len(row), given.get(name, 0), declared.dtype)
            for name, declared in self.streams["cells"].items()
        }
