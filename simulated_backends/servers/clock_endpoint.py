"""Lets a client read and advance the emulators' virtual time.

The client sends the seconds to wait, 0 to only look, and gets the time that it then is.
Each is one big-endian double.
"""

import struct

from simulated_backends.servers.listener import HOST, Peer
from simulated_backends.servers.station import ServedClock

_GREETING = b"labctl clock 1\n"
_SECONDS = struct.Struct(">d")
_LONGEST_WAIT = 1e10


def clock_address(port: int) -> str:
    return f"{HOST}:{port}"


def converse_clock(station: ServedClock, peer: Peer) -> None:
    # Any eight stray bytes are a number, so a client must first show that it means this port.
    if peer.take(len(_GREETING)) != _GREETING:
        return
    with station.steered():
        peer.send(_GREETING)
        while 0 <= (seconds := _SECONDS.unpack(peer.take(_SECONDS.size))[0]) <= _LONGEST_WAIT:
            station.settle()
            with station.turn():
                station.wait(seconds)
                now = station.now()
            peer.send(_SECONDS.pack(now))
