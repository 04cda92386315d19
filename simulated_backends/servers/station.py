"""The time that served emulators share, and their turns on the one circuit."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from instruments.core.clock import Clock, never
from simulated_backends.emulators.base import Emulator, Reply
from simulated_backends.servers.listener import Peer

_EVERYTHING = 2**31
_POLL = 0.002
_LONGEST_SLEEP = 0.05
_LONGEST_SETTLING = 1.0


class _Cleared(Exception):
    """A device clear has cut an emulator's wait short."""


class ServedClock(Clock):
    """The emulators' clock. During a turn it moves only when an emulator waits.

    In real time a wait lasts as long on the wall clock, and others take turns meanwhile.
    Otherwise it is a jump. Between turns the clock follows the wall, unless a client steers it.
    """

    def __init__(self, realtime: bool) -> None:
        super().__init__()
        self.realtime = realtime
        self.unread: list[Callable[[], bool]] = []  # whether a raw socket has a message waiting
        self._lock = threading.Lock()
        self._closed = False
        self._steerers = 0
        self._cleared: Callable[[], bool] = never  # of the turn in progress
        self._now = 0.0
        self._origin = time.perf_counter()  # the wall time at which the clock would have shown 0

    def now(self) -> float:
        return self._now

    def wait(self, seconds: float) -> None:
        end, cleared = self._now + max(seconds, 0.0), self._cleared
        while self.realtime and (left := end - self._wall()) > 0:
            if self._closed:
                raise ConnectionAbortedError("The server is closing.")
            if cleared():
                raise _Cleared
            self._lock.release()
            try:
                time.sleep(min(left, _LONGEST_SLEEP))
            finally:
                self._lock.acquire()
                self._cleared = cleared
        self._now = max(self._now, end)

    @contextmanager
    def turn(self, cleared: Callable[[], bool] = never) -> Iterator[None]:
        """Sole use of the circuit and the clock."""
        with self._lock:
            self._cleared = cleared
            if not self._steerers:
                self._now = max(self._now, self._wall())
            try:
                yield
            finally:
                if not self.realtime:
                    self._origin = time.perf_counter() - self._now

    @contextmanager
    def steered(self) -> Iterator[None]:
        """Keep the wall clock out, for a client that says when time passes."""
        with self.turn():
            self._steerers += 1
        try:
            yield
        finally:
            with self.turn():
                self._steerers -= 1

    def settle(self) -> None:
        """Let messages that were sent, with no reply to confirm them, arrive before time moves."""
        deadline = time.perf_counter() + _LONGEST_SETTLING
        while any(waiting() for waiting in self.unread.copy()) and time.perf_counter() < deadline:
            time.sleep(_POLL / 20)

    def close(self) -> None:
        self._closed = True

    def _wall(self) -> float:
        return time.perf_counter() - self._origin


class SharedEmulator:
    """An emulator that several clients use, one call at a time."""

    def __init__(self, emulator: Emulator, station: ServedClock) -> None:
        self.station = station
        self._emulator = emulator
        self._lock = threading.Lock()
        self._clearing = threading.Event()
        self._clients: set[Peer] = set()

    @contextmanager
    def attending(self, peer: Peer) -> Iterator[None]:
        self._clients.add(peer)
        try:
            yield
        finally:
            with self._lock, self.station.turn():
                self._clients.remove(peer)
                if not self._clients:
                    self._emulator.hang_up()

    def write(self, message: bytes) -> None:
        with suppress(_Cleared), self._lock, self.station.turn(self._clearing.is_set):
            self._emulator.write(message)

    def read(
        self, peer: Peer, count: int, timeout: float, terminator: bytes | None = None
    ) -> Reply | None:
        """None after a time-out, or when the client gives up by speaking again or leaving.

        In real time it looks again and again, so that it holds nobody up while it waits.
        """
        realtime = self.station.realtime
        deadline = time.perf_counter() + timeout
        while True:
            with suppress(TimeoutError), self._lock, self.station.turn():
                if realtime and peer.speaks_within(0):  # it must not take another client's reply
                    return None
                return self._emulator.read(count, 0.0 if realtime else timeout, terminator)
            if not realtime or time.perf_counter() >= deadline or peer.speaks_within(_POLL):
                return None

    def exchange(self, message: bytes) -> bytes:
        """A message and what it brings, in one turn, so that no other client gets the reply."""
        replies = b""
        with suppress(TimeoutError), self._lock, self.station.turn():
            self._emulator.write(message)
            while True:
                replies += self._emulator.read(_EVERYTHING, 0.0).data
        return replies

    def status_byte(self) -> int:
        with self._lock, self.station.turn():
            return self._emulator.status_byte()

    def clear(self) -> None:
        self._clearing.set()
        with self._lock, self.station.turn():
            self._clearing.clear()
            self._emulator.clear()
