"""The connection to one instrument: framing, time-outs, counts and clear errors."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, cast

import pyvisa
from pymeasure.adapters import Adapter

from instruments.core.errors import Aborted, InstrumentError
from instruments.core.roles import Cost
from instruments.transport.forks import kept_from_forks

REPLY_TIMEOUT = 5.0
_LONGEST_READ = 2**17  # bytes: few round trips, yet each well within the time-out on slow GPIB


class BusSession(Protocol):
    """The part of a pyvisa resource that drivers use."""

    timeout: float
    read_termination: str | None

    def write_raw(self, message: bytes) -> int: ...
    def read_raw(self) -> bytes: ...
    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes: ...
    def read_stb(self) -> int: ...
    def clear(self) -> None: ...
    def close(self) -> None: ...


class _Socket(socket.socket):
    """pyvisa-py takes a closed connection for a silent one. A read then spins until its
    time-out, which may be an hour, and a device clear spins for ever."""

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if not (data := super().recv(size, flags)) and size:
            raise ConnectionResetError("the instrument closed the connection")
        return data


def open_visa(address: str, library: str = "") -> BusSession:
    """With no `library`, pyvisa takes the vendor's VISA if there is one, and pyvisa-py if not."""
    resource = pyvisa.ResourceManager(library).open_resource(address)
    resource.chunk_size = _LONGEST_READ  # type: ignore[attr-defined]
    backend = getattr(resource.visalib, "sessions", {}).get(resource.session)
    # Where pyvisa-py keeps the connection of a raw socket, and that of VXI-11.
    for owner, name in ((backend, "interface"), (getattr(backend, "interface", None), "sock")):
        if isinstance(plain := getattr(owner, name, None), socket.socket):
            connection = kept_from_forks(_Socket(plain.family, plain.type, fileno=plain.detach()))
            setattr(owner, name, connection)
            # pyvisa-py leaves Nagle's algorithm on, which stalls each write-then-query for
            # 40 ms, and it rejects the VISA attribute that would turn it off.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return cast(BusSession, resource)


class Link(Adapter):
    """A driver's connection to its instrument, with `write(text)` and `read()`.

    It never sends a message twice: what follows a failure is the driver's decision.
    """

    connection: BusSession

    def __init__(self, address: str, opener: Callable[[], BusSession], cost: Cost) -> None:
        super().__init__()
        self.address = address
        self.write_termination = "\n"
        self.read_termination = "\n"
        # What a driver needs to stop its instrument well. If the program dies, the driver that the
        # guardian starts finds the last of it in `word_left`.
        self.leave_word: Callable[[bytes], object] = lambda word: None
        self.word_left = b""
        self._opener = opener
        self._cost = cost
        self._last = ""
        self._timeout = REPLY_TIMEOUT
        self._connect()

    def __del__(self) -> None:
        """The bench closes its links. Doing so inside the garbage collector can crash Python."""

    def reopen(self) -> None:
        self.close()
        self._connect()

    def close(self) -> None:
        with suppress(Exception):  # a link that is already dead needs no closing
            super().close()

    def insist(self, action: Callable[[bool], None]) -> None:
        """Try `action` as things stand, then after a device clear, then on a new connection.

        It is told whether the instrument was cleared. It must be safe to repeat.
        """
        with suppress(InstrumentError):
            return action(False)
        with suppress(InstrumentError):
            self.device_clear()
            return action(True)
        self.reopen()
        self.device_clear()
        return action(True)

    def device_clear(self) -> None:
        """pyvisa-py has none for USB. There the instrument drops an unread reply by itself."""
        with self._explaining("clearing it"):
            try:
                self.connection.clear()
            except pyvisa.VisaIOError as error:
                if error.error_code != pyvisa.constants.StatusCode.error_nonsupported_operation:
                    raise

    def status_byte(self) -> int:
        with self._explaining("polling it"):
            self._cost.bus_messages += 1
            return self.connection.read_stb()

    @contextmanager
    def allowing(self, planned: float) -> Iterator[None]:
        """Give replies the time that the planned operation needs."""
        before, self._timeout = self._timeout, REPLY_TIMEOUT + 1.5 * planned
        try:
            yield
        finally:
            self._timeout = before

    def _connect(self) -> None:
        with self._explaining("connecting"):
            self.connection = self._opener()
        self._applied: tuple[float, str | None] | None = None

    def _write(self, command: str, **kwargs: Any) -> None:
        self._last = command
        self._write_bytes((command + self.write_termination).encode("ascii"))

    def _write_bytes(self, content: bytes, **kwargs: Any) -> None:
        with self._explaining(f"sending '{self._last[:60]}'"):
            self._apply(self.read_termination)
            self._cost.bus_messages += 1
            self.connection.write_raw(content)

    def _read(self, **kwargs: Any) -> str:
        """One reply without its line end. One that lacks the terminator was cut short."""
        reply = self._read_bytes(-1, break_on_termchar=True).decode("latin-1")
        if not reply.endswith(self.read_termination):
            raise self.garbled(reply)
        return reply.removesuffix(self.read_termination).rstrip("\r\n")

    def _read_bytes(self, count: int, break_on_termchar: bool, **kwargs: Any) -> bytes:
        with self._explaining(f"waiting for the reply to '{self._last[:60]}'"):
            self._apply(self.read_termination if break_on_termchar else None)
            self._cost.bus_messages += 1
            if count < 0:
                return self.connection.read_raw()
            return self.connection.read_bytes(count, break_on_termchar=break_on_termchar)

    def _apply(self, terminator: str | None) -> None:
        if self._applied != (self._timeout, terminator):
            self.connection.timeout = self._timeout * 1000
            self.connection.read_termination = terminator
            self._applied = (self._timeout, terminator)

    def garbled(self, reply: str | bytes) -> InstrumentError:
        return InstrumentError(
            f"{self.address} answered '{self._last[:60]}' with {reply[:60]!r}, which is cut short "
            "or out of step. Check the cable, and that no other program is using the instrument."
        )

    @contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Aborted:
            raise
        except Exception as error:  # VISA back ends raise anything, down to a bare Exception
            cause = str(error).rstrip(".") or type(error).__name__
            raise InstrumentError(
                f"{self.address} failed while {doing}: {cause}. "
                "Check that the instrument is on, cabled and at this address."
            ) from error
