"""The core channel of VXI-11, which carries what GPIB does: END, serial poll and device clear."""

import itertools
from contextlib import suppress

from pyvisa_py.protocols import rpc, vxi11, xdrlib
from pyvisa_py.protocols.vxi11 import ErrorCodes

from simulated_backends.servers.listener import HOST, LONGEST_MESSAGE, Peer
from simulated_backends.servers.station import SharedEmulator

_LAST_FRAGMENT = 2**31
_LONGEST_RECORD = LONGEST_MESSAGE + 1024  # with its headers
_NO_ABORT_PORT = 0


def vxi11_address(port: int) -> str:
    """With the port in the address, pyvisa-py needs no port mapper."""
    return f"TCPIP::{HOST},{port}::inst0::INSTR"


def converse_vxi11(instrument: SharedEmulator, peer: Peer) -> None:
    channel = _CoreChannel(instrument, peer)
    with instrument.attending(peer), suppress(EOFError, xdrlib.Error):  # what is not RPC ends it
        while reply := channel.handle(_next_record(peer)):  # type: ignore[no-untyped-call]
            peer.send((_LAST_FRAGMENT + len(reply)).to_bytes(4) + reply)


def _next_record(peer: Peer) -> bytes:
    """pyvisa-py's own reader has no limit on size, and spins when the other side has gone."""
    record, last = bytearray(), 0
    while not last:
        last, size = divmod(int.from_bytes(peer.take(4)), _LAST_FRAGMENT)
        if len(record) + size > _LONGEST_RECORD:
            raise ConnectionAbortedError("The record is too long.")
        record += peer.take(size)
    return bytes(record)


class _CoreChannel(rpc.Server):
    """One connection's links. `rpc.Server` calls `handle_N` for procedure N."""

    def __init__(self, instrument: SharedEmulator, peer: Peer) -> None:
        super().__init__(HOST, vxi11.DEVICE_CORE_PROG, vxi11.DEVICE_CORE_VERS, 0)  # type: ignore[no-untyped-call]
        self._instrument = instrument
        self._peer = peer
        self._link_numbers = itertools.count(1)
        self._links: dict[int, bytearray] = {}  # each with the message that awaits its END

    def _create_link(self) -> None:
        _client, lock, _lock_timeout = self._words(3)
        self.unpacker.unpack_string()
        if lock:
            self._answer(ErrorCodes.operation_not_supported, 0, _NO_ABORT_PORT, 0)
            return
        link = next(self._link_numbers)
        self._links[link] = bytearray()
        self._answer(ErrorCodes.no_error, link, _NO_ABORT_PORT, LONGEST_MESSAGE)

    def _destroy_link(self) -> None:
        (link,) = self._words(1)
        self._answer(self._verdict(link))
        self._links.pop(link, None)

    def _write(self) -> None:
        link, _timeout, _lock_timeout, flags = self._words(4)
        data = self.unpacker.unpack_opaque()
        if error := self._verdict(link):
            self._answer(error, 0)
            return
        message, self._links[link] = self._links[link] + data, bytearray()
        if len(message) > LONGEST_MESSAGE:
            self._answer(ErrorCodes.out_of_resources, 0)
            return
        if flags & vxi11.OP_FLAG_END:
            self._instrument.write(bytes(message))
        else:
            self._links[link] = message
        self._answer(ErrorCodes.no_error, len(data))

    def _read(self) -> None:
        link, count, milliseconds, _lock_timeout, flags, character = self._words(6)
        terminator = bytes([character % 256]) if flags & vxi11.OP_FLAG_TERMCHAR_SET else None
        error, reason, data = self._verdict(link), 0, b""
        if not error:
            if reply := self._instrument.read(self._peer, count, milliseconds / 1000, terminator):
                data = reply.data
                reason = (
                    vxi11.RX_REQCNT * (len(data) == count)
                    | vxi11.RX_CHR * (data[-1:] == terminator)
                    | vxi11.RX_END * reply.end
                )
            else:
                error = ErrorCodes.io_timeout
        self._answer(error, reason)
        self.packer.pack_opaque(data)

    def _serial_poll(self) -> None:
        error = self._verdict(self._words(4)[0])
        self._answer(error, 0 if error else self._instrument.status_byte())

    def _clear(self) -> None:
        link = self._words(4)[0]
        if not (error := self._verdict(link)):
            self._links[link].clear()
            self._instrument.clear()
        self._answer(error)

    def _remote_or_local(self) -> None:
        self._answer(self._verdict(self._words(4)[0]))

    def _unsupported(self) -> None:
        self.unpacker.set_position(len(self.unpacker.get_buffer()))
        self._answer(ErrorCodes.operation_not_supported)

    handle_10 = _create_link
    handle_11 = _write
    handle_12 = _read
    handle_13 = _serial_poll
    handle_15 = _clear
    handle_16 = handle_17 = _remote_or_local
    handle_23 = _destroy_link
    # Trigger, lock, unlock, and service requests with their channel.
    handle_14 = handle_18 = handle_19 = handle_20 = handle_25 = handle_26 = _unsupported

    def _words(self, count: int) -> list[int]:
        return [self.unpacker.unpack_uint() for _ in range(count)]

    def _verdict(self, link: int) -> ErrorCodes:
        return ErrorCodes.no_error if link in self._links else ErrorCodes.invalid_link_identifier

    def _answer(self, *words: int) -> None:
        self.turn_around()  # type: ignore[no-untyped-call]
        for word in words:
            self.packer.pack_uint(word)
