"""Makes one thing go wrong with an emulated instrument, at a chosen message."""

from contextlib import suppress
from typing import Any, Literal, get_args

from instruments.core.clock import Clock
from simulated_backends.emulators.base import Emulator, Reply

Fault = Literal[
    "time-out",  # a write is lost, or a reply is
    "late reply",  # the call times out, though the write arrives or the reply still waits
    "cut reply",  # only the first half of a reply comes
    "dropped link",  # the call takes effect, then all fail until the client connects again
    "unplugged",  # the same, for good
    "queued error",
    "open interlock",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
_SIDE_DOORS = {"queued error": "queue_error", "open interlock": "interlock_open"}


class Faulty(Emulator):
    """Stands in for an emulator. Writes and reads are counted together, from 0."""

    def __init__(self, emulator: Emulator, clock: Clock, error_code: int = 100) -> None:
        self.emulator: Any = emulator  # errors and the interlock are set through its side doors
        self.messages = 0
        self.struck = False
        self._clock = clock
        self._error_code = error_code
        self._fault: Fault | None = None
        self._position = 0
        self._link_down = False

    def inject(self, fault: Fault, after: int = 0) -> None:
        """Let `after` more messages pass, then strike. A cut waits for the next reply."""
        if (door := _SIDE_DOORS.get(fault)) and not hasattr(self.emulator, door):
            raise ValueError(f"For the fault '{fault}', the emulator needs `{door}`.")
        self._fault, self._position, self.struck = fault, self.messages + after, False

    def write(self, data: bytes) -> None:
        fault = self._next(reading=False)
        if fault != "time-out":
            self.emulator.write(data)
        self._fail_if(fault, 0.0)

    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        fault = self._next(reading=True)
        if fault == "time-out":
            with suppress(TimeoutError):
                self.emulator.read(count, timeout, terminator)
        self._fail_if(fault, timeout)
        reply: Reply = self.emulator.read(count, timeout, terminator)
        return Reply(reply.data[: len(reply.data) // 2], True) if fault == "cut reply" else reply

    def clear(self) -> None:
        self._need_link()
        self.emulator.clear()

    def status_byte(self) -> int:
        self._need_link()
        return int(self.emulator.status_byte())

    def hang_up(self) -> None:
        self._link_down = self._link_down and self._fault == "unplugged"
        self.emulator.hang_up()

    def _next(self, reading: bool) -> Fault | None:
        self._need_link()
        self.messages += 1
        waiting_for_reply = self._fault == "cut reply" and not reading
        if (
            self._fault is None
            or self.struck
            or self.messages <= self._position
            or waiting_for_reply
        ):
            return None
        self.struck = True
        if self._fault == "queued error":
            self.emulator.queue_error(self._error_code)
        elif self._fault == "open interlock":
            self.emulator.interlock_open = True
        return self._fault

    def _fail_if(self, fault: Fault | None, timeout: float) -> None:
        if fault in ("time-out", "late reply"):
            self._clock.wait(timeout)
            raise TimeoutError("timed out")
        self._link_down = fault in ("dropped link", "unplugged")
        self._need_link()

    def _need_link(self) -> None:
        if self._link_down:
            raise ConnectionResetError("the connection was lost")
