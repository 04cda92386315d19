from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from numpy.typing import ArrayLike, NDArray

from instruments.core.requests import ArrayPulses, Request
from procedures.arrays.job import PLACE, ArrayJob
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import SIEMENS, STATUS, Plot


class PulseCells(ArrayJob):
    """Give each chosen cell of an array one burst of pulses, then read it.

    A resumed run gives no cell a second burst. Cells that were being pulsed when it stopped are
    only read, and listed as `interrupted_cell_numbers`.
    """

    name: ClassVar[str] = "pulse-cells"
    presentation = Presentation(
        "Pulse chosen cells", "Arrays", common=("amplitude", "width", "pulses", "only")
    )
    streams: ClassVar = {"cells": {**PLACE, "conductance": SIEMENS, "status": STATUS}}
    plots = (Plot("After the pulses", "cells", "cell", ("conductance",), "points"),)
    repeatable = False

    amplitude = Quantity("Amplitude of the pulses", "V", profile="set.amplitude")
    width = Quantity("Width of each pulse", "s", positive=True, profile="set.width")
    pulses = Count("Pulses for each cell", 1)

    def plan(self) -> Iterable[Request]:
        yield from super().plan()
        terminal = self.bench.profile.pulse_terminal
        yield ArrayPulses(terminal, self.amplitude, self.width, self.pulses)

    def acquire(self) -> None:
        self.work_through({"cell": self.chosen()}, self.largest_pulsed_block())

    def handle(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        burst = self.amplitude, self.width, self.pulses
        return self.bench.array.pulse_and_read(rows["cell"], *burst, self.settle)._asdict()

    def handle_begun(self, rows: Mapping[str, NDArray[Any]]) -> Mapping[str, ArrayLike]:
        self.bench.clock.sleep(self.settle)
        return self.bench.array.read(rows["cell"])._asdict()

    def summarise(self, rows: Mapping[str, NDArray[Any]]) -> None:
        self.summary["cells"] = len(rows["cell"])
