"""An instrument's own TCP port, on which each reply is sent without waiting for a read."""

import threading
from collections.abc import Callable
from contextlib import suppress

from simulated_backends.servers.listener import HOST, LONGEST_MESSAGE, Peer
from simulated_backends.servers.station import SharedEmulator

_LEAVING_TIME = 2.0  # seconds; a client that has just hung up may still be being attended to


def socket_address(port: int) -> str:
    return f"TCPIP::{HOST}::{port}::SOCKET"


def one_at_a_time(converse: Callable[[Peer], None]) -> Callable[[Peer], None]:
    """Hang up on a client, unheard, while another is connected."""
    line = threading.Lock()

    def converse_alone(peer: Peer) -> None:
        if line.acquire(timeout=_LEAVING_TIME):
            try:
                converse(peer)
            finally:
                line.release()

    return converse_alone


def converse_raw(instrument: SharedEmulator, terminator: bytes, peer: Peer) -> None:
    working, rest = False, b""

    def has_unread() -> bool:
        """A client that does not take its replies is not waited for."""
        with suppress(OSError, ValueError):  # the connection has just closed
            return (peer.speaks_within(0) or working) and peer.has_room()
        return False

    instrument.station.unread.append(has_unread)
    try:
        with instrument.attending(peer):
            while len(rest) <= LONGEST_MESSAGE:
                peer.speaks_within(None)
                working = True
                *messages, rest = (rest + peer.take_some()).split(terminator)
                for message in messages:
                    if replies := instrument.exchange(message + terminator):
                        peer.send(replies)
                working = False
    finally:
        instrument.station.unread.remove(has_unread)
