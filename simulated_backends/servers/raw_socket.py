"""An instrument's own TCP port, on which replies are sent as soon as they are ready."""

from contextlib import suppress
from typing import NamedTuple

from simulated_backends.servers.listener import HOST, LONGEST_MESSAGE, Peer
from simulated_backends.servers.station import SharedEmulator

_EVERYTHING = 2**31
_PATIENCE = 10.0  # how far virtual time jumps for a reply; after that it goes at the wall's pace
_LATER_POLL = 0.02


class Framing(NamedTuple):
    terminator: bytes
    acknowledged: bool  # every message gets one reply, however long that takes


KXCI = Framing(b"\0", acknowledged=True)
LINES = Framing(b"\n", acknowledged=False)


def socket_address(port: int) -> str:
    return f"TCPIP::{HOST}::{port}::SOCKET"


def converse_raw(instrument: SharedEmulator, framing: Framing, peer: Peer) -> None:
    _Conversation(instrument, framing, peer).run()


class _Conversation:
    def __init__(self, instrument: SharedEmulator, framing: Framing, peer: Peer) -> None:
        self._instrument = instrument
        self._framing = framing
        self._peer = peer
        self._working = False

    def run(self) -> None:
        station = self._instrument.station
        station.settle()  # a client that has just left takes its unread reply with it
        station.unread.append(self._has_unread)
        try:
            with self._instrument.attending(self._peer):
                self._pass_messages()
        finally:
            station.unread.remove(self._has_unread)

    def _has_unread(self) -> bool:
        """A client that does not take its replies is not waited for."""
        with suppress(OSError, ValueError):  # the connection has just closed
            return (self._peer.speaks_within(0) or self._working) and self._peer.has_room()
        return False

    def _pass_messages(self) -> None:
        terminator, rest = self._framing.terminator, b""
        while len(rest) <= LONGEST_MESSAGE:
            self._working = False
            self._peer.speaks_within(None)
            self._working = True
            *messages, rest = (rest + self._peer.take_some()).split(terminator)
            for message in messages:
                self._instrument.write(message + terminator)
                if self._framing.acknowledged:
                    self._await_reply()
                while reply := self._instrument.read(self._peer, _EVERYTHING, 0.0):
                    self._peer.send(reply.data)

    def _await_reply(self) -> None:
        timeout = _PATIENCE
        while not (reply := self._instrument.read(self._peer, _EVERYTHING, timeout)):
            if self._peer.speaks_within(_LATER_POLL):
                return
            timeout = _LATER_POLL
        self._peer.send(reply.data)
