"""An instrument as its bus sees it, and the in-process connection to one."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class Reply(NamedTuple):
    """What an `Emulator` says when it is read. `end` tells whether that is all of the message."""

    data: bytes
    end: bool  # the last byte carried EOI


class Emulator(ABC):
    """The base class of a simulated instrument, which takes the real one's commands.

    Operations take time on the emulator's clock, with `Clock.wait`.
    """

    @abstractmethod
    def write(self, data: bytes) -> None:
        """Receive one whole message, with its terminator."""

    @abstractmethod
    def read(self, count: int, timeout: float, terminator: bytes | None = None) -> Reply:
        """Talk until `count` bytes, EOI or the terminator, whichever comes first.

        Raises TimeoutError, once `timeout` seconds have passed, if none of them does.
        """

    @abstractmethod
    def clear(self) -> None:
        """Device clear."""

    @abstractmethod
    def status_byte(self) -> int:
        """Serial poll."""

    def hang_up(self) -> None:  # noqa: B027
        """The client closed its link. An instrument keeps its state."""


class InProcessSession:
    """Offers an emulator through the calls of a pyvisa resource that drivers use."""

    _EVERYTHING = 2**31

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self.timeout: float = 2000.0  # milliseconds
        self.read_termination: str | None = None

    def write_raw(self, message: bytes) -> int:
        self.emulator.write(message)
        return len(message)

    def read_raw(self) -> bytes:
        return self.read_bytes(self._EVERYTHING, break_on_termchar=True)

    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes:
        if break_on_termchar:
            terminator = self.read_termination[-1].encode() if self.read_termination else None
            return self.emulator.read(count, self.timeout / 1000, terminator).data
        data = bytearray()
        while len(data) < count:
            data += self.emulator.read(count - len(data), self.timeout / 1000).data
        return bytes(data)

    def clear(self) -> None:
        self.emulator.clear()

    def read_stb(self) -> int:
        return self.emulator.status_byte()

    def close(self) -> None:
        self.emulator.hang_up()
