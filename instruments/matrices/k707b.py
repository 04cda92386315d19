"""Keithley 707B and 708B with 8 × 12 cards, over TSP."""

import re
from typing import ClassVar

from instruments.matrices.base import Crosspoints, SwitchMatrix
from instruments.transport.scpi import tsp_error, whole

_ROWS = "ABCDEFGH"
_COLUMNS = 12


def _channels(reply: str) -> Crosspoints:
    closed = set()
    for channel in [] if reply == "nil" else re.split("[;,]", reply.rstrip(";,")):
        if (match := re.fullmatch(r"([1-6])([A-H])(0[1-9]|1[0-2])", channel.strip())) is None:
            raise ValueError(reply)
        closed.add((_ROWS.index(match[2]) + 1, (int(match[1]) - 1) * _COLUMNS + int(match[3])))
    return closed


def _channel(source: int, output: int) -> str:
    slot, column = divmod(output - 1, _COLUMNS)
    return f"{slot + 1}{_ROWS[source - 1]}{column + 1:02d}"


class Keithley707B(SwitchMatrix):
    """Inputs 1 to 8 are rows A to H. Outputs are columns, counted on from slot to slot."""

    title: ClassVar[str] = "Keithley 707B switch matrix"
    identity_pattern: ClassVar[str] = r"KEITHLEY.*\b70[78]B\b"
    inputs: ClassVar[int] = len(_ROWS)
    outputs: ClassVar[int] = 6 * _COLUMNS

    def closed(self) -> Crosspoints:
        return self.query('print(channel.getclose("allslots"))', _channels)

    def _switch(self, relays: list[tuple[int, int]], close: bool) -> None:
        channels = ",".join(_channel(*relay) for relay in relays)
        self.send(f'channel.{"close" if close else "open"}("{channels}")')

    def _open_all(self) -> None:
        self.send('channel.open("allslots")')

    def _next_error(self) -> tuple[int, str]:
        if self.query("print(errorqueue.count)", whole) == 0:
            return 0, ""
        return self.query("print(errorqueue.next())", tsp_error)

    def _forget_errors(self) -> None:
        self.send("errorqueue.clear()")
