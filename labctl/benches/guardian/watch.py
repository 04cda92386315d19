"""The guardian's life: take the locks, and wait to be dismissed or for the program's death."""

import importlib
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import BinaryIO

from labctl.benches.guardian.orders import ARM, DISMISS, READY, WORD, Orders
from labctl.benches.locks import guarding
from labctl.benches.log_off import before_log_off

_RESCUE = "labctl.benches.guardian.rescue"
_PRELOAD_AFTER = 2.0  # seconds, so that a bench which is open for less costs no imports
_LOG_OFF_WAIT = 30.0  # seconds, for which a log-off is held up unless this process ends sooner


def main() -> None:
    # It ends with its program. A signal to every Python process must not end it sooner.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    program = sys.stdin.buffer
    orders: Orders = pickle.load(program)
    locks = {address: guarding(path, address) for address, path in orders.locks.items()}
    # The user's code is loaded now, while a failure can still keep the bench from opening.
    bench = pickle.loads(orders.bench) if orders.plugged_in else None
    _report_ready()
    preload = threading.Timer(_PRELOAD_AFTER, importlib.import_module, [_RESCUE])
    preload.start()
    try:
        with before_log_off(lambda: time.sleep(_LOG_OFF_WAIT), last=True):
            if program.read(1) == ARM and (words := _last_words(program)) is not None:
                preload.cancel()
                preload.join()
                from labctl.benches.guardian.rescue import rescue

                file, instruments = bench or pickle.loads(orders.bench)
                rescue(file, instruments, orders.served, locks, words)
    finally:
        for lock in locks.values():
            lock.close()
        os._exit(0)  # waits for no import, and for no driver that hangs


def _last_words(program: BinaryIO) -> dict[str, bytes] | None:
    """Wait for the program's death, and give what each driver left. None if dismissed."""
    words: dict[str, bytes] = {}
    with suppress(EOFError, pickle.UnpicklingError):  # it died in the middle of one
        while (order := program.read(1)) == WORD:
            words.update([pickle.load(program)])
    return None if order == DISMISS else words


def _report_ready() -> None:
    """Then fall silent, since to print to a dead program's pipe would be an error."""
    print(READY.decode(), flush=True)
    os.dup(1)  # open until this process ends, which is how the program sees that it has
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
