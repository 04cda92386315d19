"""The pulse channels' sources, as a playback drives them."""

from simulated_backends.circuit.sample import Drive
from simulated_backends.emulators.k4200.cabling import pmu_port
from simulated_backends.emulators.k4200.mainframe import K4200State

SOURCE_RESISTANCE = 50.0


def hold(frame: K4200State, channel: int, level: float | None) -> None:
    drive = None if level is None else Drive(level, resistance=SOURCE_RESISTANCE)
    frame.cabling.drive(pmu_port(channel), drive)


class PmuOutputs:
    def __init__(self, frame: K4200State) -> None:
        self.circuit = frame.circuit
        self._frame = frame

    def port(self, channel: int) -> str:
        return pmu_port(channel)

    def reaches(self, port: str) -> bool:
        return self._frame.cabling.reaches(port)

    def hold(self, channel: int, level: float | None) -> None:
        hold(self._frame, channel, level)
