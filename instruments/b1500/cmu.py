"""The B1500A's multi-frequency capacitance unit."""

from collections.abc import Iterator, Mapping

import numpy as np

from instruments.b1500.mainframe import B1500, TO_SMU, number
from instruments.b1500.replies import ELEMENT_BYTES, parse_elements
from instruments.b1500.transfer import LeastTime, fetch_points
from instruments.core.checks import check_range
from instruments.core.errors import Refused
from instruments.core.requests import ImpedanceSweep
from instruments.core.roles import Impedances, Status
from instruments.core.wiring import Terminal

_OWNER = "the MFCMU"


class B1500ImpedanceMeter:
    def __init__(self, b1500: B1500, slot: int, terminals: Mapping[str, Terminal]) -> None:
        self._b1500 = b1500
        self._slot = slot
        self._terminals = {name: each for name, each in terminals.items() if each.cmu}

    def check(self, request: ImpedanceSweep) -> None:
        terminal = self._terminals.get(request.terminal)
        if terminal is None or terminal.cmu != "high":
            raise Refused(f"""Terminal '{request.terminal}' is not wired with cmu = "high".""")
        for frequency in request.frequencies:
            check_range("The frequency", frequency, 1e3, 5e6, "Hz", _OWNER)
        check_range("The signal", request.rms, 0.01, 0.25, "V", _OWNER)
        check_range("The bias", max(request.biases, key=abs), -25, 25, "V", _OWNER)

    def measure(self, request: ImpedanceSweep) -> Iterator[Impedances]:
        b1500, slot = self._b1500, self._slot
        for name, terminal in self._terminals.items():
            if name != request.terminal and b1500.biased(terminal):
                raise Refused(f"The MFCMU holds '{name}' at 0 V, so it cannot have a bias too.")
        terminals = list(self._terminals.values())
        # SMUs on the same two terminals step aside, and come back at 0 V.
        smus = [each.smu for each in terminals if each.smu and each.smu in b1500.enabled]
        direct = [each.pulser for each in terminals if each.pulser and each.selector is None]
        b1500.route(terminals, TO_SMU)
        b1500.send(
            *(f"DV {smu},0,0" for smu in smus),
            *(command for channel in (*smus, *direct) for command in b1500.disabling(channel)),
            *b1500.enabling(slot),
            "IMP 1",
            "LMN 0",
            "TSC 0",
            f"ACV {slot},{number(round(request.rms, 3))}",
        )
        for bias in request.biases:
            b1500.send(f"DCV {slot},{number(round(bias, 3))}")
            b1500.clock.sleep(request.hold)
            for frequency in request.frequencies:
                b1500.send(f"FC {slot},{number(frequency)}")
                yield self._reading(frequency)
        b1500.send(
            f"DCV {slot},0",
            f"ACV {slot},0",
            *b1500.disabling(slot),
            *(command for smu in smus for command in b1500.resuming(smu)),
        )

    def _reading(self, frequency: float) -> Impedances:
        b1500 = self._b1500
        time = b1500.clock.now()
        b1500.write(f"TC {self._slot},0")
        (data,) = fetch_points(b1500, 1, 2 * ELEMENT_BYTES, LeastTime(0.0, 0.0, steady=True))
        try:
            elements = parse_elements(data, 2)
            flagged = elements.status(0) | elements.status(1)
        except ValueError:
            raise b1500.link.garbled(data) from None
        impedance = elements.values[:, 0] + 1j * elements.values[:, 1]
        # The CMU's own flags mean unbalanced or saturated.
        status = np.where(np.isnan(impedance), Status.OVERFLOW, (flagged > 0) * Status.UNSETTLED)
        return Impedances(
            np.array([time]), np.array([frequency]), impedance, status.astype(np.uint8)
        )
