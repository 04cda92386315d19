import math
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import ImpedanceSweep, Request
from procedures.dc.impedance import ProbedCapacitance
from procedures.framework.parameters import Count, OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.streams import INDEX, SIEMENS, STATUS, TIME, VOLTS, Column, Plot

_MOST_POINTS = 100_000


class Cv(ProbedCapacitance):
    """Small-signal capacitance against bias, there and back: a ferroelectric's butterfly.

    The bias first rises to `highest`, which presets the film. That is cycle 0. Each further cycle
    falls to `lowest` and rises again, without leaving the staircase.

    Probes and cables have a capacitance of their own, which is taken off every result. To find it,
    lift the probes and run with open_capacitance=0.
    """

    name: ClassVar[str] = "cv"
    presentation = Presentation(
        "C–V butterfly",
        "Ferroelectrics",
        common=("highest", "lowest", "step", "frequency", "rms"),
        captions={"rms": "Signal, RMS"},
    )
    default_bench = "sim:k4200:fe-capacitor"
    roles = ("impedance",)
    analyses = ("cv",)
    streams: ClassVar = {
        "cv": {
            "time": TIME,
            "cycle": INDEX,
            "bias": VOLTS,
            "capacitance": Column("F"),
            "parallel_conductance": SIEMENS,
            "status": STATUS,
        }
    }
    plots = (
        Plot("Capacitance", "cv", "bias", ("capacitance",), split="cycle"),
        Plot("Loss", "cv", "bias", ("parallel_conductance",), split="cycle"),
    )

    highest = Quantity("Highest bias", "V", automatic="the device's positive sweep voltage")
    lowest = Quantity(
        "Lowest bias",
        "V",
        automatic="minus highest if that is given, else the device's negative sweep voltage",
    )
    step = Quantity("Step of the bias", "V", minimum=1e-3, automatic="1/100 of the span")
    cycles = Count("Times to go down and up again", 1, maximum=1000)
    frequency = Quantity("Frequency of the signal", "Hz", "100 kHz", positive=True)
    rms = Quantity("Size of the signal", "V", "30 mV", positive=True)
    delay = Quantity("Wait at each bias before its reading", "s", 0, minimum=0)
    compliance = OptionalQuantity(
        "Most direct current that may flow",
        "A",
        positive=True,
        profile="read.compliance",
    )

    def complete(self) -> None:
        super().complete()
        given = self.values()
        if given["highest"] is None:
            ends = (self.bench.profile.need(f"{kind}.voltage") for kind in ("set", "reset"))
            lowest, self.highest = sorted(ends)
        else:
            lowest = -self.highest
        if given["lowest"] is None:
            self.lowest = lowest
        if self.lowest >= self.highest:
            raise Refused("lowest must be below highest. Give both, as in lowest=-2V highest=2V.")
        self.step = self.step or max(round((self.highest - self.lowest) / 100, 3), 1e-3)

    def requests(self) -> Iterable[Request]:
        return [self._sweep()]

    def measure_device(self) -> None:
        points, done = self._staircase(), 0
        for block in self.bench.impedance.measure(self._sweep()):
            cycle, bias = np.transpose(points[done : done + len(block.time)])
            admittance = self.own_admittance(block)
            self.record(
                "cv",
                time=block.time - self.start_time,
                cycle=cycle.astype(int),
                bias=bias,
                capacitance=admittance.imag / (2 * math.pi * block.frequency),
                parallel_conductance=admittance.real,
                status=block.status,
            )
            done += len(block.time)
            self.progress(done / len(points))
        if done < len(points):
            raise InstrumentError(
                "The capacitance unit's driver stopped before the last bias. It must go through "
                "all of ImpedanceSweep.biases."
            )

    def _staircase(self) -> list[tuple[int, float]]:
        """The cycle and the bias of each point."""
        steps = max(math.ceil((self.highest - self.lowest) / self.step - 1e-9), 1)
        if 2 * steps * self.cycles > _MOST_POINTS:
            raise Refused(f"That is over {_MOST_POINTS:,} points. Use fewer cycles or steps.")
        rising = np.linspace(self.lowest, self.highest, steps + 1).round(3).tolist()
        preset = [(0, bias) for bias in rising if bias >= min(self.highest, 0)]
        loop = rising[-2::-1] + rising[1:]
        return preset + [(cycle + 1, bias) for cycle in range(self.cycles) for bias in loop]

    def _sweep(self) -> ImpedanceSweep:
        first, *others = (bias for _, bias in self._staircase())
        settings = first, self.rms, self.delay, self.compliance, tuple(others)
        return ImpedanceSweep(self.high_terminal, (self.frequency,), *settings)
