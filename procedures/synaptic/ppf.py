from typing import ClassVar

from procedures.framework.parameters import OptionalQuantity, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import AMPERES, INDEX, NUMBER, STATUS, TIME, Plot, Streams
from procedures.synaptic.spiking import SpikeBurst, Spiking

_TAIL = 0.1
_HEADROOM = 2.0


class Ppf(Spiking):
    """Paired-pulse facilitation: the second of two gate pulses' response over the first's.

    Responses count from the current before the pair. On SMUs an interval that is too short for
    the bench comes out longer; the stream `ppf` has the intervals that were achieved.
    """

    name: ClassVar[str] = "ppf"
    presentation = Presentation(
        "Paired-pulse facilitation (PPF)",
        "Synapses",
        common=("amplitude", "width", "intervals", "drain_voltage"),
    )
    analyses = ("ppf",)
    plots = (
        Plot("Facilitation", "ppf", "interval", ("facilitation",), kind="points", log_x=True),
        Plot("Postsynaptic current", "trace", "burst_time", ("current",), "points", split="pair"),
    )

    amplitude = Quantity("Amplitude of the gate pulses", "V", profile="disturb_limit")
    width = Quantity("Width of each pulse", "s", "10 ms", positive=True)
    current_range = OptionalQuantity(
        "Fixed range for the drain current",
        "A",
        positive=True,
        automatic="from a trial pair, which is stored as pair 0",
    )
    intervals = Quantities(
        "From the end of the first pulse to the second", "s", "10ms:2s:30:log", positive=True
    )
    rest = Quantity("Wait before each pair, for the last to fade", "s", "10 s", minimum=0)

    def declare_streams(self) -> Streams:
        pairs = {
            "pair": INDEX,
            "interval": TIME,
            "baseline": AMPERES,
            "first_peak": AMPERES,
            "second_peak": AMPERES,
            "facilitation": NUMBER,
            "status": STATUS,
        }
        return {"ppf": pairs, "trace": self.trace_columns(pair=INDEX)}

    def bursts(self) -> list[SpikeBurst]:
        """A trial of the shortest interval comes first, if there is a range to find."""
        trial = () if self.current_range else (min(self.intervals),)
        return [SpikeBurst(2, interval, _TAIL) for interval in (*trial, *self.intervals)]

    def measure_device(self) -> None:
        bursts = self.bursts()
        if self.current_range is None:
            trial = self.play(bursts.pop(0), (0, 0), pair=0)
            if not trial.status.any():
                self.current_range = min(_HEADROOM * abs(trial.peak).max(), self.compliance)
        for pair, burst in enumerate(bursts, 1):
            self.bench.clock.sleep(self.rest)
            spikes = self.play(burst, ((pair - 1) / len(bursts), pair / len(bursts)), pair=pair)
            first, second = spikes.peak
            self.record(
                "ppf",
                pair=pair,
                interval=spikes.intervals,
                baseline=spikes.baseline,
                first_peak=first,
                second_peak=second,
                facilitation=(second - spikes.baseline) / (first - spikes.baseline),
                status=spikes.status[0] | spikes.status[1],
            )
