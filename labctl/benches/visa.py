"""The connections and the clock of a bench whose instruments are outside this process."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext

from instruments.core.clock import Clock, WallClock
from instruments.transport.link import BusSession, open_visa
from instruments.transport.remote_clock import RemoteClock
from labctl.benches.bench_file import BenchFile
from labctl.benches.driver_spec import NamedInstrument
from labctl.benches.locks import is_served

Opener = Callable[[str, str], BusSession]
"""Opens a session, given an instrument's name and its address."""


def visa_opener(file: BenchFile, instruments: Iterable[NamedInstrument]) -> Opener:
    owner, units = os.getpid(), {each.name: each.spec for each in instruments}

    def open_session(name: str, address: str) -> BusSession:
        if os.getpid() != owner:
            raise ConnectionError("a forked process cannot use its parent's bench")
        if not file.simulated:
            return units[name].open_session(file.visa_library)
        if not is_served(address):  # a link may be opened again long after the bench was
            raise ConnectionError("`labctl serve` has ended")
        # Another VISA could read the port in a served address as something else.
        return open_visa(address, "@py")

    return open_session


def visa_clock(file: BenchFile) -> AbstractContextManager[Clock]:
    return closing(RemoteClock(file.clock)) if file.clock else nullcontext(WallClock())
