"""The way from each channel to the circuit: a cable, or a 4225-RPM."""

from collections.abc import Mapping

from simulated_backends.circuit.sample import Circuit, Drive, PortState

TO_PULSE, TO_CV_2_WIRE, TO_SMU, TO_CV_4_WIRE = ROUTES = range(4)
CVU_HIGH, CVU_LOW = "k4200.cvu.high", "k4200.cvu.low"


def smu_port(number: int) -> str:
    return f"k4200.smu{number}"


def pmu_port(channel: int) -> str:
    return f"k4200.pmu{channel}"


class RpmCabling:
    def __init__(self, circuit: Circuit, rpms: Mapping[int, int]) -> None:
        self.circuit = circuit
        self.routes = dict.fromkeys(rpms, TO_PULSE)
        self.drives: dict[str, Drive] = {}  # every output that is on, wherever it leads
        self._rpms = dict(rpms)

    def reaches(self, port: str) -> bool:
        wiring = self.circuit.wiring
        for channel, smu in self._rpms.items():
            route = self.routes[channel]
            if port in (pmu_port(channel), smu_port(smu)):
                return route == (TO_PULSE if port == pmu_port(channel) else TO_SMU)
            if port in (CVU_HIGH, CVU_LOW) and wiring.get(port, -1) in (
                wiring.get(pmu_port(channel)),
                wiring.get(smu_port(smu)),
            ):
                return route in (TO_CV_2_WIRE, TO_CV_4_WIRE)
        return True

    def drive(self, port: str, drive: Drive | None) -> None:
        if drive is None:
            self.drives.pop(port, None)
        else:
            self.drives[port] = drive
        self.circuit.drive(port, drive if self.reaches(port) else None)

    def route(self, channel: int, route: int) -> None:
        self.routes[channel] = route
        for port, drive in list(self.drives.items()):
            self.drive(port, drive)

    def seen_by(self, port: str, states: Mapping[str, PortState]) -> PortState:
        """A channel that is cut off sees an open circuit."""
        drive = self.drives.get(port)
        return states.get(port) or PortState(drive.voltage if drive else 0.0, 0.0, False)
