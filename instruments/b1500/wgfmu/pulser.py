"""The WGFMU as a pulser, and what its other roles share with that."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from instruments.b1500.mainframe import B1500
from instruments.b1500.wgfmu.module import Wgfmu, WgfmuValues
from instruments.b1500.wgfmu.programs import WgfmuLoop, loop_of, runs_of
from instruments.b1500.wgfmu.setups import SHORTEST_WIDTH, ChannelSetup, setups_for
from instruments.core.checks import pulsed_channels
from instruments.core.requests import PulseRequest
from instruments.core.wiring import Terminal


class WgfmuPulser:
    shortest_width = SHORTEST_WIDTH

    def __init__(self, b1500: B1500, wgfmu: Wgfmu, terminals: Mapping[str, Terminal]) -> None:
        self.terminals = terminals
        self._b1500 = b1500
        self._wgfmu = wgfmu

    def check(self, request: PulseRequest) -> None:
        self._setups(loop_of(request))

    def fire(self, request: PulseRequest) -> None:
        loop = loop_of(request)
        list(self.play([loop], self._setups(loop)))

    def taking_part(self, driven: Collection[str]) -> dict[str, int]:
        return pulsed_channels(self.terminals, driven, self._b1500.biased)

    def play(
        self, loops: Sequence[WgfmuLoop], setups: Mapping[str, ChannelSetup]
    ) -> Iterator[WgfmuValues]:
        b1500 = self._b1500
        biased = [self.terminals[name] for name in setups if b1500.biased(self.terminals[name])]
        if biased:  # its RSU moves at 0 V, and brings no bias back
            b1500.send(*(line for each in biased for line in b1500.resuming(each.smu or 0)))
        for run in runs_of(loops):
            yield from self._wgfmu.play(run, setups)

    def _setups(self, loop: WgfmuLoop) -> dict[str, ChannelSetup]:
        return setups_for([loop], self.taking_part(loop.levels), {})
