"""Instruments that may be on a serial port, which has settings and no device clear."""

import time
from typing import Any

from pyvisa.constants import BufferOperation, Parity
from pyvisa.resources import SerialInstrument

from instruments.transport.link import BusSession, open_visa

_QUIET = 0.1  # seconds in which a reply that is under way ends


def open_port(
    address: str,
    library: str,
    baud: int,
    *,
    data_bits: int = 8,
    odd_parity: bool = False,
    clear_with: bytes = b"",
) -> BusSession:
    """Any other address is opened as usual. `clear_with` is what stands for a device clear."""
    session: Any = open_visa(address, library)

    def clear() -> None:
        if clear_with:
            session.write_raw(clear_with)
        time.sleep(_QUIET)
        session.flush(BufferOperation.discard_read_buffer | BufferOperation.discard_receive_buffer)

    if isinstance(session, SerialInstrument):
        session.baud_rate, session.data_bits = baud, data_bits
        session.parity = Parity.odd if odd_parity else Parity.none
        vars(session)["clear"] = clear
    opened: BusSession = session
    return opened
