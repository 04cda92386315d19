"""The 4210-CVU or 4215-CVU, in user mode: one reading for each frequency."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from instruments.core.checks import check_range
from instruments.core.errors import Refused, unknown
from instruments.core.requests import ImpedanceSweep
from instruments.core.roles import Impedances, Status
from instruments.core.wiring import Terminal
from instruments.k4200.kxci import number
from instruments.k4200.mainframe import K4200, TO_CVU
from instruments.k4200.replies import parse_numbers

_OWNER = "the CVU"
_SLOWEST_READING = 2.0


class K4200Cvu:
    def __init__(self, k4200: K4200, terminals: Mapping[str, Terminal]) -> None:
        self._k4200 = k4200
        self._terminals = terminals

    def check(self, request: ImpedanceSweep) -> None:
        if request.terminal not in self._terminals:
            raise unknown("terminal", request.terminal, self._terminals)
        if self._terminals[request.terminal].cmu != "high":
            raise Refused(
                f"Terminal '{request.terminal}' is not on the high side of the CVU. "
                'Give it cmu = "high" in the bench file, or measure the terminal that has.'
            )
        check_range("The number of frequencies", len(request.frequencies), 1, 4096, "", _OWNER)
        for frequency in request.frequencies:
            check_range("The frequency", frequency, 1e3, 10e6, "Hz", _OWNER)
        check_range("The bias", max(request.biases, key=abs), -30, 30, "V", _OWNER)
        check_range("The AC level", request.rms, 0.01, 0.1, "V", _OWNER)
        check_range("The hold time", request.hold, 0, 999, "s", _OWNER)

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]:
        k4200 = self._k4200
        cabled = {name: each for name, each in self._terminals.items() if each.cmu}
        for name, terminal in cabled.items():
            if name != request.terminal and k4200.biased(terminal):
                raise Refused(f"The CVU holds '{name}' at 0 V, so it cannot have a bias too.")
        # These are the 4210's 37 frequencies. It would move any other to one of them unannounced,
        # and *OPT? does not tell it from a 4215.
        frequencies = [float(number(each, 1)) for each in request.frequencies]
        k4200.route(cabled.values(), TO_CVU)
        k4200.send(
            ":CVU:RESET",
            ":CVU:MODE 0",
            ":CVU:MODEL 2",  # parallel capacitance and conductance
            ":CVU:SPEED 1",
            ":CVU:ACZ:RANGE 0",
            f":CVU:ACV {number(request.rms)}",
        )
        for bias in request.biases:
            k4200.send(f":CVU:DCV {number(bias)}")
            if request.hold:
                self._read(frequencies[0])  # the bias may not come on before a reading
                k4200.clock.sleep(request.hold)
            for frequency in frequencies:
                k4200.clock.check_stop()
                yield self._read(frequency)
        k4200.send(":CVU:DCV 0", ":CVU:RESET")

    def _read(self, frequency: float) -> Impedances:
        k4200 = self._k4200
        k4200.command(f":CVU:FREQ {frequency:.0f}")
        time = k4200.clock.now()
        with k4200.link.allowing(_SLOWEST_READING):
            farads, siemens = k4200.fetch(":CVU:MEASZ?", partial(parse_numbers, count=2)).values
        k4200.confirm(f":CVU:FREQ {frequency:.0f}; :CVU:MEASZ?")
        admittance = complex(siemens, 2 * math.pi * frequency * farads)
        measured = abs(admittance) > 0  # false for NaN
        return Impedances(
            np.array([time]),
            np.array([frequency]),
            np.array([1 / admittance if measured else complex(math.nan, math.nan)]),
            np.array([0 if measured else Status.OVERFLOW], np.uint8),
        )
