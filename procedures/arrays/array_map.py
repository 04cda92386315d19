from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from instruments.core.requests import Request
from instruments.core.roles import Floats, Indices
from procedures.arrays.job import PLACE, ArrayJob
from procedures.arrays.write_verify import LARGEST_BLOCK, NominalPulses, WriteOutcome, WriteVerify
from procedures.framework.parameters import Flag
from procedures.framework.presentation import Presentation
from procedures.framework.streams import SIEMENS, STATUS, Column, Plot

_NUDGE = 0.1  # of the nominal range
_TOLERANCE = 0.02
_ROUNDS = 20
_BLOCKS = 50  # in a map that only reads


class ArrayMap(ArrayJob):
    """Read every cell of an array, and find its yield and defects.

    With `test_stuck`, each cell is then moved a tenth of its range towards the middle and brought
    back to within 2 % of where it was. `response` is 1 if it moved, -1 if not, and 0 if untested.
    """

    name: ClassVar[str] = "array-map"
    presentation = Presentation(
        "Map an array", "Arrays", common=("test_stuck", "only", "rows", "columns")
    )
    analyses = ("array-defects",)
    streams: ClassVar = {
        "cells": {**PLACE, "conductance": SIEMENS, "status": STATUS, "response": Column(dtype="i1")}
    }
    plots = (
        Plot("Conductance", "cells", "column", ("conductance",), "map", log_y=True, split="row"),
        Plot("Defects", "defects", "column", ("defect",), "map", split="row"),
    )

    test_stuck = Flag("Also pulse each cell a little, to find those that are stuck", False)

    def plan(self) -> Iterable[Request]:
        yield from super().plan()
        profile = self.bench.profile
        if self.test_stuck:
            profile.need("conductance")
            yield from NominalPulses.of(profile).requests(profile)

    def usual_read_mode(self) -> str | None:
        """Only an SMU tells an open cell from one that is off."""
        return "smu"

    def acquire(self) -> None:
        cells = self.chosen()
        if self.test_stuck:
            self._writer = self.make_writer(WriteVerify)
            self.work_through({"cell": cells}, self.largest_pulsed_block(), self._writer)
        else:
            self.work_through({"cell": cells}, min(len(cells) // _BLOCKS + 1, LARGEST_BLOCK))

    def handle(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        cells = rows["cell"]
        read, response = self.bench.array.read(cells), np.zeros(len(cells))
        if self.test_stuck and (good := read.status == 0).any():
            response[good] = self._responses(cells[good], read.conductance[good])
        return read._asdict() | {"response": response}

    def _responses(self, cells: Indices, before: Floats) -> NDArray[np.integer]:
        low, high = self.bench.profile.need("conductance")
        nudged = before + np.where(before < (low + high) / 2, _NUDGE, -_NUDGE) * (high - low)
        outcome = self._writer.program(cells, nudged, _NUDGE / 2, _ROUNDS).outcome
        dead = outcome == WriteOutcome.DEAD
        undecided = (outcome == WriteOutcome.MISSED) & (self.bench.array.pulses_left(cells) == 0)
        self._writer.program(cells[~dead], before[~dead], _TOLERANCE, _ROUNDS)
        return np.select([dead, undecided], [-1, 0], 1)
