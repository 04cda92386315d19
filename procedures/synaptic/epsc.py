from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.units import format_quantity
from procedures.framework.parameters import Count, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, STATUS, TIME, Plot, Streams
from procedures.synaptic.spiking import SpikeBurst, Spiking

_INTERVAL_TOLERANCE = 1.05


class Epsc(Spiking):
    """Excitatory postsynaptic current: the drain current during and after gate pulses.

    A 4225-PMU times the whole train. On SMUs the instrument times each pulse and the computer
    the gaps; an interval that a trial at 0 V shows to be too short is refused. The stream
    `pulses` has the timing that was achieved.
    """

    name: ClassVar[str] = "epsc"
    presentation = Presentation(
        "Postsynaptic current (EPSC)",
        "Synapses",
        common=("amplitude", "width", "pulses", "interval", "drain_voltage"),
    )
    analyses = ("epsc", "decay")
    plots = (
        Plot("Postsynaptic current", "trace", "time", ("current",), kind="points"),
        Plot("Current at the end of each pulse", "pulses", "pulse", ("peak_current",)),
    )

    pulses = Count("Gate pulses in the train", 1, maximum=100_000)
    interval = Quantity("From the end of one pulse to the next", "s", "50 ms", positive=True)
    tail = Quantity("Time to record after the last pulse", "s", "10 s", positive=True)

    def declare_streams(self) -> Streams:
        pulses = {
            "pulse": INDEX,
            "start": TIME,
            "width": TIME,
            "interval": TIME,
            "peak_current": AMPERES,
            "status": STATUS,
        }
        return {"trace": self.trace_columns(), "pulses": pulses}

    def bursts(self) -> list[SpikeBurst]:
        return [SpikeBurst(self.pulses, self.interval, self.tail)]

    def measure_device(self) -> None:
        if self.pulses > 1 and self.shortest_interval() > self.interval * _INTERVAL_TOLERANCE:
            raise Refused(
                f"This bench's SMUs need {format_quantity(self.shortest_interval(), 's', 2)} "
                "between pulses, so none was applied. Use a longer interval, or a 4225-PMU."
            )
        spikes = self.play(self.bursts()[0], (0, 1))
        self.record(
            "pulses",
            pulse=np.arange(len(spikes.start)) + 1,
            start=spikes.start,
            width=spikes.end - spikes.start,
            interval=np.r_[np.nan, spikes.intervals],
            peak_current=spikes.peak,
            status=spikes.status,
        )
