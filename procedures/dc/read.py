from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.sequences import Sequence, Step, WaitStep
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.sequenced import SequenceMeasurement
from procedures.framework.streams import INDEX, Plot, Streams


class Read(SequenceMeasurement):
    """The state of a device now: a few reads at its read voltage, and nothing else.

    An SMU reads, unless you give read_mode=fast.
    """

    name: ClassVar[str] = "read"
    presentation = Presentation(
        "Read the state", "DC sweeps and reads", common=("read_voltage", "reads")
    )
    default_bench = "sim:b1500:rram"
    roles = ("smu",)
    analyses = ("read",)
    plots = (Plot("Reads", "reads", "time", ("conductance",), "points"),)

    reads = Count("Number of reads", 10, maximum=10_000_000)
    gap = Quantity("Wait at 0 V after each read", "s", 0, minimum=0)

    def usual_read_mode(self) -> str:
        return "smu"

    def declare_streams(self) -> Streams:
        return {"reads": self.read_columns(read=INDEX)}

    def sequences(self) -> Iterable[Sequence]:
        return [Sequence(self._steps(), self.reads)]

    def measure_device(self) -> None:
        done = 0
        for rows in self.play(self._steps(), self.reads):
            count = len(rows["time"])
            self.record("reads", read=done + np.arange(count), **rows)
            done += count
            self.progress(done / self.reads)

    def _steps(self) -> tuple[Step, ...]:
        return (self.read_step(), WaitStep(self.gap)) if self.gap else (self.read_step(),)
