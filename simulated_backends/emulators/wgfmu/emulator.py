"""A B1500A whose link also carries calls of the WGFMU's library, as lines of JSON.

A call is `WGFMU_name [inputs]`, and its reply `WGFMU_name [code, outputs]`. The real instrument
takes no such lines: they stand for the program's calls into wgfmu.dll.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.b1500 import B1500Emulator
from simulated_backends.emulators.b1500.errors import MESSAGES
from simulated_backends.emulators.b1500.output import Message
from simulated_backends.emulators.base import Reply

# Importing a module of functions adds them to the table.
from simulated_backends.emulators.wgfmu import offline, online  # noqa: F401
from simulated_backends.emulators.wgfmu.channels import WgfmuChannel
from simulated_backends.emulators.wgfmu.errors import (
    FIRMWARE,
    NOT_SUPPORTED,
    OUT_OF_CONTEXT,
    OUT_OF_RANGE,
    VISA_ERROR,
    LibraryError,
    expect,
)
from simulated_backends.emulators.wgfmu.library import FUNCTIONS, LibraryState
from simulated_backends.emulators.wgfmu.sequencer import EmulatedSequencer

_PREFIX = "WGFMU_"
# Both are assumed: no figure for either was found.
_CALL_TIME = 1e-3
_BYTES_PER_SECOND = 400e3
_NUMBER_BYTES = 8


class B1500WithWgfmu(B1500Emulator):
    """Where the documents are silent it takes the harsher reading. `CL`, `*RST`, a device clear
    and the end of a session all leave a WGFMU's output on, and `LOP?` does not show it. An entry
    in the mainframe's error queue fails the next call, even though that call has acted.
    """

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        modules: Mapping[int, str],
        rsus: Mapping[int, int],
    ) -> None:
        """`rsus` maps a WGFMU channel to the SMU that is cabled to its RSU."""
        super().__init__(circuit, clock, rng, modules)
        slots = [slot for slot in sorted(modules) if modules[slot] == "B1530A"]
        numbers = [100 * slot + position for slot in slots for position in (1, 2)]
        channels = {n: WgfmuChannel(n, rsus.get(n), self._frame.cabling, rng) for n in numbers}
        self.sequencer = EmulatedSequencer(channels, circuit, clock, rng)
        self._library = LibraryState(self.sequencer, clock, self._carry)
        self._returned: Message | None = None

    def write(self, data: bytes) -> None:
        self._returned = None
        if not data.startswith(_PREFIX.encode()):
            super().write(data)
            return
        name, _, inputs = data.decode("ascii", "replace").strip().partition(" ")
        try:
            outputs = self.call(name.removeprefix(_PREFIX), json.loads(inputs))
        except (json.JSONDecodeError, RecursionError):
            outputs = [OUT_OF_RANGE]
        self._returned = Message(f"{name} {json.dumps(outputs)}\n".encode("ascii", "replace"))

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        if self._returned and self._returned.data:
            reply = self._returned.take(count, terminator)
            assert reply
            return reply
        return super().read(count, timeout, terminator)

    def call(self, name: str, inputs: list[Any]) -> list[Any]:
        """Gives the return code, and then the outputs if the call succeeded."""
        library = self._library
        self._clock.wait(_CALL_TIME)
        self._catch_up()
        try:
            return [0, *(self._act(name, inputs) or ())]
        except LibraryError as error:
            listed = json.dumps(inputs)[1:-1][:200]
            text = f"{error.code}: Error in {_PREFIX}{name}({listed});\n\t{error}\n"
            library.errors.append(text)
            library.summary += text
            return [error.code]

    def hang_up(self) -> None:
        """The library ends with its program. The hardware goes on."""
        self._library = LibraryState(self.sequencer, self._clock, self._carry)
        self._returned = None

    @property
    def outputs_on(self) -> bool:
        return super().outputs_on or any(each.on for each in self.sequencer.channels.values())

    def _act(self, name: str, inputs: list[Any]) -> Any:
        expect(name in FUNCTIONS, NOT_SUPPORTED, "The emulator does not have this function.")
        function, library = FUNCTIONS[name], self._library
        expect(function.takes(inputs), OUT_OF_RANGE, "The arguments are not this function's.")
        expect(library.open or not function.online, OUT_OF_CONTEXT, "No session is open.")
        if function.online or name == "openSession":
            unread = self._queue or self._frame.reply
            expect(not unread, VISA_ERROR, "The mainframe is in the middle of another exchange.")
        if name == "openSession":
            self._expect_no_error()
        outputs = function.act(library, *inputs)
        if function.online:
            self._expect_no_error()
        return outputs

    def _expect_no_error(self) -> None:
        if self._frame.errors:
            code = self._frame.errors.popleft()
            raise LibraryError(FIRMWARE, f"{code}: {MESSAGES.get(code, 'Unknown error.')}")

    def _carry(self, numbers: int) -> None:
        self._clock.wait(numbers * _NUMBER_BYTES / _BYTES_PER_SECOND)
        self._catch_up()
