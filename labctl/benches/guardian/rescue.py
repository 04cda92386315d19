"""What the guardian does once its program is gone: turn every output off, and confirm it."""

import pickle
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial

# The slow part of every driver, loaded ahead of need and before there are threads.
import pymeasure.instruments  # noqa: F401
import pyvisa_py  # noqa: F401

from instruments.core.roles import Cost, Roles
from instruments.transport.link import Link
from labctl.benches.bench_file import BenchFile
from labctl.benches.drivers import attach
from labctl.benches.guardian.notes import remove_note, write_note
from labctl.benches.guardian.orders import Orders
from labctl.benches.locks import is_served, is_wanted
from labctl.benches.own_analysers import Driver, register_analyser
from labctl.benches.visa import visa_clock, visa_opener

_PATIENCE = 600.0  # seconds. A try resets the instrument, which by Monday may be someone else's.
_PAUSE = 0.5
_RELAYS_WAIT = 15.0


def rescue(orders: Orders, own_driver: Driver | None, locks: Mapping[str, ExitStack]) -> None:
    """Each instrument has a thread, so that one which is silent holds up no other."""
    file: BenchFile = pickle.loads(orders.bench_file)
    assert file.analyser
    analyser = file.analyser.model
    if own_driver:
        register_analyser(analyser, own_driver)
    deadline = time.monotonic() + _PATIENCE
    analyser_done = threading.Event()

    def insist(name: str, address: str) -> None:
        note = partial(write_note, name, address, orders.served, time.localtime())
        note("It has not answered yet.")  # first, in case this process is killed too
        if name == "matrix":
            # Relays should move with no bias. But if the sources stay on, to open the relays
            # is the only way to take the bias off the sample.
            analyser_done.wait(_RELAYS_WAIT)
        # An emulator that is no longer served has no outputs, and its port may be another's.
        while not orders.served or is_served(address):
            try:
                _make_safe(name, address, file)
                break
            except Exception as error:  # a plug-in's driver may raise anything
                note(str(error) or type(error).__name__)
            time.sleep(_PAUSE)
            if is_wanted(address) or time.monotonic() > deadline:
                return
        remove_note(address)

    def look_after(name: str, address: str) -> None:
        with locks[address]:
            if name != "scope":  # which has no output
                insist(name, address)
        if name == analyser:
            analyser_done.set()

    threads = [
        threading.Thread(target=look_after, args=each, daemon=True)
        for each in file.addresses().items()
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _make_safe(name: str, address: str, file: BenchFile) -> None:
    """As a bench that opens and closes does. Closing sends a heater to rest."""
    with (
        visa_clock(file) as clock,
        closing(Link(address, partial(visa_opener(file), name, address), Cost())) as link,
        closing(attach(name, file, link, clock, Roles())) as instrument,
    ):
        instrument.make_safe()
