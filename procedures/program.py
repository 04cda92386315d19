from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.errors import Refused
from instruments.requests import Request
from instruments.roles import Floats
from instruments.units import format_quantity
from procedures.base import Procedure
from procedures.parameters import Count, OptionalQuantity, Quantity
from procedures.streams import SIEMENS, STATUS, Column, Plot
from procedures.write_verify import NominalPulses, Outcome, WriteVerify, growing_blocks


class Program(Procedure):
    """Write-verify: pulse and read cells until each holds its target conductance.

    The outcome is 0 on target, 1 missed, 2 dead, or 3 left alone because its read was flagged.
    """

    name: ClassVar[str] = "program"
    default_bench = "sim:array:fe-diode"
    roles = ("array",)
    streams: ClassVar = {
        "cells": {
            "cell": Column(dtype="i4"),
            "target": SIEMENS,
            "conductance": SIEMENS,
            "status": STATUS,
            "outcome": Column(dtype="u1"),
            "rounds": Column(dtype="i2"),
            "pulses": Column(dtype="i4"),
        }
    }
    plots = (Plot("Programmed against target", "cells", "target", ("conductance",), "points"),)

    cells = Count("How many cells to program, from cell 0", automatic="all")
    target = OptionalQuantity(
        "Conductance for every cell", "S", positive=True, automatic="random, from low to high"
    )
    low = Quantity(
        "Lowest random target, as a share of the nominal range", "", 0.1, minimum=0, maximum=1
    )
    high = Quantity("Highest random target", "", 0.7, minimum=0, maximum=1)
    tolerance = Quantity(
        "Allowed error, as a share of the nominal range", "", 0.02, positive=True, maximum=1
    )
    max_rounds = Count("Bursts after which a cell is given up", 20, maximum=10000)

    def complete(self) -> None:
        self.cells = self.cells or self.bench.array.size

    def plan(self) -> Iterable[Request]:
        profile, size = self.bench.profile, self.bench.array.size
        lowest, highest = profile.need("conductance")
        if self.cells > size:
            raise Refused(f"cells is {self.cells:,}, but this array has {size:,}.")
        if self.low > self.high:
            raise Refused("low is above high. Swap them.")
        if self.target is not None and not lowest <= self.target <= highest:
            span = " to ".join(format_quantity(each, "S") for each in (lowest, highest))
            raise Refused(
                f"target is {format_quantity(self.target, 'S')}, but the device covers {span}."
            )
        return NominalPulses.of(profile).requests(profile)

    def acquire(self) -> None:
        profile = self.bench.profile
        writer = WriteVerify(
            self.bench.array, NominalPulses.of(profile), *profile.need("conductance")
        )
        outcomes, rounds = np.zeros(len(Outcome), int), 0
        for cells in growing_blocks(self.cells):
            targets = self._targets(len(cells))
            result = writer.program(cells, targets, self.tolerance, self.max_rounds)
            self.record("cells", cell=cells, target=targets, **result._asdict())
            done = int(cells[-1]) + 1
            outcomes += np.bincount(result.outcome, minlength=len(Outcome))
            rounds += int(result.rounds[result.outcome != Outcome.DEAD].sum())
            responding = done - int(outcomes[Outcome.DEAD])
            self.summary |= {
                "cells": done,
                "yield": int(outcomes[Outcome.ON_TARGET]) / responding if responding else None,
                "dead_cells": done - responding,
                "mean_verify_rounds": rounds / responding if responding else None,
            }
            self.progress(done / self.cells)

    def _targets(self, count: int) -> Floats:
        if self.target is not None:
            return np.full(count, self.target)
        lowest, highest = self.bench.profile.need("conductance")
        targets: Floats = lowest + (highest - lowest) * self.rng.uniform(self.low, self.high, count)
        return targets
