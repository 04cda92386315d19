"""The bus side: messages in, one frame out for each, in the clock's time."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.base import Emulator, Reply

# Importing a module of commands adds them to the table.
from simulated_backends.emulators.k4200 import capacitance, common, system, user  # noqa: F401
from simulated_backends.emulators.k4200.cabling import RpmCabling
from simulated_backends.emulators.k4200.errors import (
    TEST_RUNNING,
    UNKNOWN_COMMAND,
    WRONG_PAGE,
    KxciError,
    require,
)
from simulated_backends.emulators.k4200.mainframe import (
    INTERLOCKED_ABOVE,
    PMU_TEST,
    SMU_TEST,
    K4200State,
)
from simulated_backends.emulators.k4200.pmu import commands, source_only  # noqa: F401
from simulated_backends.emulators.k4200.pmu.digitiser import PmuDigitiser
from simulated_backends.emulators.k4200.smu import K4200SmuChannel
from simulated_backends.emulators.k4200.syntax import TABLE, split

_MESSAGE_TIME = 1e-3
_BYTES_PER_SECOND = 400e3
_NUL = b"\0"
_DURING_A_PMU_TEST = {":PMU:TEST:STATUS?", ":PMU:DATA:COUNT?", ":PMU:DATA:GET", ":PMU:ABORT"}


class K4200Emulator(Emulator):
    """A command is answered before `write` returns. Tests run on as the clock advances.

    Where the documents are silent it takes the harsher reading: `SP` clears data-ready, the rest
    of a chain runs after an error, a test leaves outputs on unless `ST` says otherwise, and it
    turns off the SMUs that take no part in it.
    """

    def __init__(
        self,
        circuit: Circuit,
        clock: Clock,
        rng: np.random.Generator,
        *,
        smus: int,
        pulse_cards: int,
        rpms: Mapping[int, int],
        cvu: bool,
        version: str = "1.13",
        ethernet: bool = True,
        terminator: str | None = None,
        delimiter: str = ",",
        preamplifiers: bool = True,
        variants: frozenset[str] = frozenset(),
    ) -> None:
        """`rpms` maps PMU channels to the SMUs that pass through their RPMs.

        `terminator` ends data replies: by default nothing on Ethernet, and CR LF on GPIB.
        `delimiter` goes between readings.
        """
        circuit.catch_up(clock.now())
        cabling = RpmCabling(circuit, rpms)
        self._frame = K4200State(
            circuit,
            clock,
            rng,
            cabling,
            [K4200SmuChannel(n, cabling, preamplifiers, rng) for n in range(1, smus + 1)],
            {n: PmuDigitiser(n, n in rpms, circuit, rng) for n in range(1, 2 * pulse_cards + 1)},
            cvu,
            version,
            delimiter,
            variants,
        )
        self._clock, self._ethernet = clock, ethernet
        self._terminator = ("" if ethernet else "\r\n") if terminator is None else terminator
        self._unfinished = b""
        self._replies: deque[bytes] = deque()
        circuit.players.append(self)

    def write(self, data: bytes) -> None:
        self._transfer(len(data))
        messages = [data]
        if self._ethernet:
            *messages, self._unfinished = (self._unfinished + data).split(_NUL)
        for message in messages:
            self._answer(message.decode("ascii", "replace"))

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        """On Ethernet the NUL stands in for EOI, but only if no terminator is given."""
        replies = self._replies
        if self._ethernet and terminator:
            while len(replies) > 1 and terminator not in replies[0]:
                replies.appendleft(replies.popleft() + replies.popleft())
        waiting = replies[0] if replies else b""
        if terminator and terminator in waiting:
            count = min(count, waiting.index(terminator) + len(terminator))
        elif not replies or (self._ethernet and terminator and count > len(waiting)):
            self._clock.wait(timeout)
            raise TimeoutError(f"The 4200 had nothing to send within {timeout:g} s.")
        replies.popleft()
        if rest := waiting[count:]:
            replies.appendleft(rest)
        self._clock.wait(len(waiting[:count]) / _BYTES_PER_SECOND)
        return Reply(waiting[:count], not rest)

    def clear(self) -> None:
        """Only the buffers are emptied: tests run on and outputs stay as they are."""
        self._transfer(0)
        self._unfinished = b""
        self._replies.clear()

    def hang_up(self) -> None:
        """Unread frames go with the socket. On GPIB they wait for the next client."""
        if self._ethernet:
            self.clear()

    def status_byte(self) -> int:
        if self._ethernet:
            raise TimeoutError("A socket has no serial poll. Send SP instead.")
        self._transfer(0)
        return self._frame.poll()

    def play_until(self, time: float) -> bool:
        return self._frame.play_until(time)

    @property
    def outputs_on(self) -> bool:
        self._frame.catch_up()
        return bool(self._frame.cabling.drives)

    @property
    def interlock_open(self) -> bool:
        return self._frame.interlock_open

    @interlock_open.setter
    def interlock_open(self, opened: bool) -> None:
        frame = self._frame
        frame.catch_up()
        frame.interlock_open = opened
        for smu in frame.smus:
            if opened and smu.output and smu.output.voltage_range_needed > INTERLOCKED_ABOVE:
                frame.stop(SMU_TEST)
                smu.turn_off()

    def queue_error(self, code: int) -> None:
        self._frame.record_error(code)

    def _transfer(self, size: int) -> None:
        self._clock.wait(_MESSAGE_TIME + size / _BYTES_PER_SECOND)
        self._frame.catch_up()

    def _answer(self, message: str) -> None:
        data, acknowledged = None, self._ethernet
        for header, arguments in split(message):
            try:
                if (reply := self._execute(header, arguments)) is not None:
                    data = reply
            except KxciError as rejected:
                self._frame.record_error(rejected.code)
                if rejected.code == TEST_RUNNING and TABLE[header].query:
                    acknowledged = False
        if data is not None:
            self._replies.append((data + self._terminator).encode() + _NUL * self._ethernet)
        elif acknowledged:
            self._replies.append(b"ACK" + _NUL)

    def _execute(self, header: str, arguments: str) -> str | None:
        frame = self._frame
        missing: tuple[str, ...] = () if frame.has_pmu_commands else (":PMU:", ":ERROR:")
        missing += () if frame.cvu_fitted else (":CVU:",)
        require(header in TABLE and not header.startswith(missing), UNKNOWN_COMMAND)
        require(frame.running != PMU_TEST or header in _DURING_A_PMU_TEST, TEST_RUNNING)
        require(TABLE[header].page in (None, frame.page), WRONG_PAGE)
        return TABLE[header].call(frame, arguments)
