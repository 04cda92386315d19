import math
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from instruments.errors import Refused
from instruments.requests import Acquisition, Request, Sweep
from procedures.measurement import Measurement
from procedures.parameters import Choice, Count, OptionalQuantity, Quantity
from procedures.streams import AMPERES, INDEX, STATUS, TIME, VOLTS, Plot, Streams


class Iv(Measurement):
    """Current against a voltage staircase.

    `single` goes from start to stop, `double` comes back too, and `bipolar` adds a second
    there-and-back sweep to negative_stop. With no stop it runs the device's own set and reset loop.
    """

    name: ClassVar[str] = "iv"
    roles = ("smu",)
    analyses = ("resistance", "switching")
    plots = (
        Plot("Current", "iv", "voltage", ("current",), split="cycle"),
        Plot("Current magnitude", "iv", "voltage", ("current",), log_y=True, split="cycle"),
    )

    start = Quantity("Where each sweep starts", "V", 0)
    stop = Quantity("Where the sweep turns or ends", "V", profile="set.voltage")
    points = Count("Points from start to stop", 101, minimum=2)
    compliance = Quantity(
        "Current limit",
        "A",
        positive=True,
        profile="set.compliance",
        automatic="device.set.compliance, or device.reset.compliance for a sweep that only resets",
    )
    shape = Choice(
        "Path of one cycle",
        ("single", "double", "bipolar"),
        automatic="single if stop is given without negative_stop, else bipolar",
    )
    negative_stop = OptionalQuantity(
        "Where the second sweep of a bipolar cycle turns",
        "V",
        automatic="minus stop if that is given, else device.reset.voltage",
    )
    negative_compliance = OptionalQuantity(
        "Current limit of the second sweep",
        "A",
        positive=True,
        automatic="compliance if that is given, else the device's own for that polarity",
    )
    cycles = Count("Times to repeat", 1)
    delay = Quantity("Wait at each level before its reading", "s", "10 ms", minimum=0)
    integration = Quantity("Integration time of a reading", "s", "1 ms", positive=True)
    current_range = OptionalQuantity(
        "Fixed current range", "A", positive=True, automatic="autorange"
    )

    def complete(self) -> None:
        given = self.values()
        one_way = given["stop"] is not None and self.negative_stop is None
        self.shape = given["shape"] or ("single" if one_way else "bipolar")
        if given["stop"] is not None:
            self.compliance = given["compliance"] or self._own_compliance(self.stop)
        if self.shape == "bipolar":
            profile, turn = self.bench.profile, self.negative_stop
            if turn is None:
                turn = profile.need("reset.voltage") if given["stop"] is None else -self.stop
            self.negative_stop = turn
            self.negative_compliance = (
                self.negative_compliance
                or given["compliance"]
                or self._own_compliance(turn)
                or profile.need("set.compliance")
            )
        elif self.negative_stop is not None or self.negative_compliance is not None:
            raise Refused(
                f"A {self.shape} sweep has no second half. Give shape=bipolar, or leave out "
                "negative_stop and negative_compliance."
            )

    def _own_compliance(self, stop: float) -> float | None:
        """The reset compliance would overgrow a filament, so no sweep that can set gets it."""
        profile = self.bench.profile
        to_set = profile.set.voltage or profile.set.amplitude or 1.0
        if stop == profile.reset.voltage and stop * to_set > 0 and self.start * to_set <= 0:
            return profile.reset.compliance  # a unipolar cell's own reset sweep
        sign = math.copysign(1, to_set)
        resets_only = sign * stop < 0 and sign * self.start <= abs(profile.read.voltage or 0.0)
        return (profile.reset.compliance if resets_only else None) or profile.set.compliance

    def declare_streams(self) -> Streams:
        columns = {
            "time": TIME,
            "voltage": VOLTS,
            "current": AMPERES,
            "status": STATUS,
            "cycle": INDEX,
        }
        return {"iv": columns | self.bias_columns()}

    def requests(self) -> Iterable[Request]:
        return self._sweeps()

    def measure_device(self) -> None:
        sweeps = self._sweeps()
        done, total = 0, self.cycles * sum(sweep.readings for sweep in sweeps)
        for cycle in range(self.cycles):
            for sweep in sweeps:
                for block in self.bench.smu.sweep(sweep):
                    self.record(
                        "iv",
                        time=block.time - self.start_time,
                        voltage=block.voltage,
                        current=block.current[sweep.terminal],
                        status=block.status,
                        cycle=cycle,
                        **self.bias_currents(block),
                    )
                    done += len(block)
                    self.progress(done / total, f"cycle {cycle + 1} of {self.cycles}")

    def _sweeps(self) -> list[Sweep]:
        first = Sweep(
            self.bench.profile.drive,
            self.start,
            self.stop,
            self.points,
            self.compliance,
            double=self.shape != "single",
            delay=self.delay,
            also=self.biased,
            acquisition=Acquisition(self.current_range, self.integration),
        )
        if self.shape != "bipolar" or self.negative_stop is None:
            return [first]
        compliance = self.negative_compliance or self.compliance
        return [first, replace(first, stop=self.negative_stop, compliance=compliance)]
