"""The virtual clock of a bench that `labctl serve` runs in another process."""

import ipaddress
import socket
import struct
import threading
from contextlib import suppress

from instruments.core.clock import Clock
from instruments.core.errors import InstrumentError, Refused
from instruments.transport.forks import kept_from_forks

_GREETING = b"labctl clock 1\n"
_SECONDS = struct.Struct(">d")
_CONNECT_TIMEOUT = 5.0
_REPLY_TIMEOUT = 120.0  # the server may be computing a long measurement for another client


class RemoteClock(Clock):
    """The emulators move the time too, so each look at it is one round trip of eight bytes."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = address
        self._lock = threading.Lock()
        self._received = bytearray()
        self._sent = 0
        endpoint = _loopback_endpoint(address)
        try:
            self._socket = kept_from_forks(socket.create_connection(endpoint, _CONNECT_TIMEOUT))
        except OSError as error:
            raise self._lost(error) from error
        try:
            self._greet()
        except OSError as error:
            self.close()
            raise self._lost(error) from error

    def now(self) -> float:
        return self._advance(0.0)

    def wait(self, seconds: float) -> None:
        if seconds > 0:
            self._advance(seconds)

    def close(self) -> None:
        self._socket.close()

    def _greet(self) -> None:
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_GREETING)
        if self._receive(len(_GREETING)) != _GREETING:
            raise ConnectionError("something else is on that port")
        self._socket.settimeout(_REPLY_TIMEOUT)

    def _advance(self, seconds: float) -> float:
        with self._lock:
            try:
                self._socket.sendall(_SECONDS.pack(seconds))
                self._sent += 1
                # Ctrl-C may have left earlier replies unread.
                replies = self._receive(self._sent * _SECONDS.size)
                self._sent = 0
            except OSError as error:
                raise self._lost(error) from error
        return float(_SECONDS.unpack(replies[-_SECONDS.size :])[0])

    def _receive(self, count: int) -> bytes:
        while len(self._received) < count:
            if not (data := self._socket.recv(count - len(self._received))):
                raise ConnectionError("the connection was closed")
            self._received += data
        received, self._received = self._received, bytearray()
        return bytes(received)

    def _lost(self, error: OSError) -> InstrumentError:
        return InstrumentError(
            f"The served bench's clock at {self._address} does not answer "
            f"({error.strerror or error}). Start `labctl serve`, and use the bench file that it "
            "writes: its ports are new each time."
        )


def _loopback_endpoint(address: str) -> tuple[str, int]:
    """Only a number is accepted as the host, since a name could lead anywhere."""
    host, _, port = address.rpartition(":")
    with suppress(ValueError):
        if ipaddress.IPv4Address(host).is_loopback and 0 < int(port) < 2**16:
            return host, int(port)
    raise Refused(
        f"The clock '{address}' is not a loopback address such as 127.0.0.1:5000. "
        "Use the bench file that `labctl serve` writes."
    )
