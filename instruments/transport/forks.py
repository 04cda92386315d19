"""Closes a bench's connections in a forked child, so that they end when the program does."""

import os
import socket
import sys
from io import IOBase
from typing import TypeVar
from weakref import WeakSet

T = TypeVar("T", bound=socket.socket | IOBase)

_connections: WeakSet[socket.socket | IOBase] = WeakSet()


def kept_from_forks(connection: T) -> T:
    _connections.add(connection)
    return connection


def _close_copies() -> None:
    for connection in list(_connections):
        connection.close()


if sys.platform != "win32":  # which has no fork
    os.register_at_fork(after_in_child=_close_copies)
