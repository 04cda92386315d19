"""The way from each channel to the circuit: a cable, a 16440A selector or an RSU."""

from collections.abc import Mapping

from simulated_backends.circuit.sample import Circuit, Drive, PortState

ALL_OPEN, TO_SMU, TO_GENERATOR, GENERATOR_OPENED = range(4)


def port(channel: int) -> str:
    return f"b1500.{channel}"


class SelectorCabling:
    def __init__(self, circuit: Circuit, selectors: Mapping[int, tuple[int, int]]) -> None:
        self.circuit = circuit
        self.routes = dict.fromkeys(range(4), ALL_OPEN)
        self._selectors = dict(selectors)
        self._cut_off = {channel for pair in selectors.values() for channel in pair}
        self._drives: dict[int, Drive | None] = {}

    def reaches(self, channel: int) -> bool:
        return channel not in self._cut_off

    def drive(self, channel: int, drive: Drive | None) -> None:
        self._drives[channel] = drive
        self.circuit.drive(port(channel), drive if self.reaches(channel) else None)

    def route(self, selector: int, state: int) -> None:
        self.routes[selector] = state
        inputs = self._selectors.get(selector, ())
        for channel, path in zip(inputs, (TO_SMU, TO_GENERATOR), strict=False):
            self.cut(channel, state != path)

    def cut(self, channel: int, cut_off: bool) -> None:
        """Open or close the way from a channel, as a selector or an RSU does."""
        if cut_off == self.reaches(channel):
            self._cut_off ^= {channel}
            self.drive(channel, self._drives.get(channel))

    def seen_by(self, channel: int, states: Mapping[str, PortState]) -> PortState:
        """A channel that is cut off sees an open circuit."""
        drive = self._drives.get(channel)
        return states.get(port(channel)) or PortState(drive.voltage if drive else 0.0, 0.0, False)
