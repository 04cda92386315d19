"""A loopback port that gives each connection a thread."""

import logging
import select
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

HOST = "127.0.0.1"
LONGEST_MESSAGE = 2**20

_log = logging.getLogger(__name__)


class Peer:
    """One client's connection. Its calls raise ConnectionError once the client has gone."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._received = bytearray()

    def speaks_within(self, seconds: float | None) -> bool:
        """Whether the client sends something, or hangs up, in this time."""
        return bool(self._received or select.select([self._connection], [], [], seconds)[0])

    def has_room(self) -> bool:
        return bool(select.select([], [self._connection], [], 0)[1])

    def take(self, count: int) -> bytes:
        while len(self._received) < count:
            self._receive()
        taken = bytes(self._received[:count])
        del self._received[:count]
        return taken

    def take_some(self) -> bytes:
        if not self._received:
            self._receive()
        return self.take(len(self._received))

    def send(self, data: bytes) -> None:
        self._connection.sendall(data)

    def _receive(self) -> None:
        if not (data := self._connection.recv(2**16)):
            raise ConnectionResetError("The client has gone.")
        self._received += data
        if sys.platform == "linux":
            # A client with Nagle's algorithm on holds its next message until this one is
            # acknowledged. The option does not last, so it is set after every receive.
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class Listener:
    """Whatever goes wrong in a conversation ends that connection and nothing else."""

    def __init__(self, converse: Callable[[Peer], None]) -> None:
        self._converse = converse
        self._socket = socket.create_server((HOST, 0))
        self.port: int = self._socket.getsockname()[1]
        self._closing = False
        self._conversations: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._closing = True
        socket.create_connection((HOST, self.port)).close()  # wakes the acceptor
        self._acceptor.join()
        self._socket.close()
        for connection, thread in self._conversations.copy().items():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self) -> None:
        while not self._closing:
            with suppress(OSError):
                connection, _ = self._socket.accept()
                thread = threading.Thread(target=self._attend, args=[connection], daemon=True)
                self._conversations[connection] = thread
                thread.start()

    def _attend(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                self._converse(Peer(connection))
        except Exception:
            _log.exception("The connection to port %d was dropped.", self.port)
        finally:
            del self._conversations[connection]
