"""What the guardian does once its program is gone: turn every output off, and confirm it."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial

# The slow part of every driver, loaded ahead of need and before there are threads.
import pymeasure.instruments  # noqa: F401
import pyvisa_py  # noqa: F401

from instruments.core.roles import Cost
from instruments.transport.link import Link
from labctl.benches.bench_file import BenchFile
from labctl.benches.driver_spec import NamedInstrument
from labctl.benches.guardian.notes import remove_note, write_note
from labctl.benches.locks import is_served, is_wanted
from labctl.benches.visa import visa_clock, visa_opener

_PATIENCE = 600.0  # seconds. A try resets the instrument, which by Monday may be someone else's.
_PAUSE = 0.5
# Each waits for the sources before it, but not for ever: a silent one must not keep a gate on.
# Relays should move with no bias, but to open them may be the only way to take the bias off.
_SOURCES_WAIT, _RELAYS_WAIT = 5.0, 15.0


def rescue(
    file: BenchFile,
    instruments: Sequence[NamedInstrument],
    served: bool,
    locks: Mapping[str, ExitStack],
    words: Mapping[str, bytes],
) -> None:
    """Each instrument has a thread, so that one which is silent holds up no other."""
    start, opener = time.monotonic(), visa_opener(file, instruments)
    deadline = start + _PATIENCE

    def make_safe(instrument: NamedInstrument) -> None:
        """As a bench that opens and closes does. Closing sends a heater to rest."""
        address = instrument.spec.address
        with ExitStack() as held:
            clock = held.enter_context(visa_clock(file))
            link = Link(address, partial(opener, instrument.name, address), Cost())
            link.word_left = words.get(address, b"")
            driver, _ = instrument.attach(held.enter_context(closing(link)), clock, held)
            driver.make_safe()

    def insist(instrument: NamedInstrument, earlier: list[threading.Thread]) -> None:
        name, spec, _ = instrument
        note = partial(write_note, name, spec.address, served, time.localtime())
        note("It has not answered yet.")  # first, in case this process is killed too
        patience = _SOURCES_WAIT if spec.is_source() else _RELAYS_WAIT
        for source in [] if tuple(spec.roles) == ("thermal",) else earlier:
            source.join(start + patience - time.monotonic())
        # An emulator that is no longer served has no outputs, and its port may be another's.
        while not served or is_served(spec.address):
            try:
                make_safe(instrument)
                break
            except Exception as error:  # a plug-in's driver may raise anything
                note(str(error) or type(error).__name__)
            time.sleep(_PAUSE)
            if is_wanted(spec.address) or time.monotonic() > deadline:
                return
        remove_note(spec.address)

    def look_after(instrument: NamedInstrument, earlier: list[threading.Thread]) -> None:
        with locks[instrument.spec.address]:
            if instrument.spec.has_outputs:
                insist(instrument, earlier)

    threads: list[threading.Thread] = []
    sources: list[threading.Thread] = []
    for each in instruments:
        threads.append(threading.Thread(target=look_after, args=[each, [*sources]], daemon=True))
        threads[-1].start()
        if each.spec.is_source():
            sources.append(threads[-1])
    for thread in threads:
        thread.join(deadline - time.monotonic())
