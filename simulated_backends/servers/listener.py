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
    """One client's connection. Its calls raise ConnectionError once the client has gone, or
    `closing` has become readable. On Windows nothing else can wake a thread that waits for it."""

    def __init__(self, connection: socket.socket, closing: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection, self._closing = connection, closing
        self._received = bytearray()

    def speaks_within(self, seconds: float | None) -> bool:
        """Whether the client sends something, or either side hangs up, in this time."""
        watched = [self._connection, self._closing]
        return bool(self._received or select.select(watched, [], [], seconds)[0])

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
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._connection.send(unsent) :]
            except BlockingIOError:
                self._wait([], [self._connection])

    def _wait(self, to_read: list[socket.socket], to_write: list[socket.socket]) -> None:
        if self._closing in select.select([self._closing, *to_read], to_write, [])[0]:
            raise ConnectionAbortedError("The server is closing.")

    def _receive(self) -> None:
        self._wait([self._connection], [])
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
        self._socket.setblocking(False)
        self._closing, self._still_open = socket.socketpair()
        self._conversations: set[threading.Thread] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._still_open.close()
        self._acceptor.join()
        self._socket.close()
        for thread in self._conversations.copy():
            thread.join()
        self._closing.close()

    def _accept(self) -> None:
        while self._closing not in select.select([self._closing, self._socket], [], [])[0]:
            with suppress(OSError):
                connection, _ = self._socket.accept()
                thread = threading.Thread(target=self._attend, args=[connection], daemon=True)
                self._conversations.add(thread)
                thread.start()

    def _attend(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                self._converse(Peer(connection, self._closing))
        except Exception:
            _log.exception("The connection to port %d was dropped.", self.port)
        finally:
            self._conversations.remove(threading.current_thread())
