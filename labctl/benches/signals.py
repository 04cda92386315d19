"""Turns Ctrl-C, SIGTERM, SIGQUIT, a closing console and a log-off into an orderly stop."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from instruments.bench import Bench
from instruments.core.errors import Terminated
from labctl.benches.log_off import before_log_off

_GRACE = 0.5
_LAST_MOMENTS = 4.5  # seconds; Windows allows 5
_OWN_CLOSING = 1.0  # seconds for a program whose run was stopped to close its bench itself
_ENDINGS = [
    getattr(signal, name)
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
    if hasattr(signal, name)
]


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[[int], None]) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay ignored."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    previous = signal.signal(number, lambda received, _: handler(received))
                    restore.callback(_restore, number, previous)
        yield


def _restore(number: signal.Signals, previous: Callable[..., object] | int | None) -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(number, previous)


@contextmanager
def _console_close(stop: Callable[[], None]) -> Iterator[None]:
    """Windows ends a process as soon as its console handler returns, so this one waits."""
    if sys.platform == "win32":
        import ctypes

        done = threading.Event()

        def closing(event: int) -> bool:
            if event in (2, 5, 6):  # window closed, log-off, shutdown
                stop()
                done.wait(_LAST_MOMENTS)
            return False

        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(closing)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            done.set()
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
    else:
        yield


@contextmanager
def _stopping_at_log_off(stop: threading.Event, objection: str) -> Iterator[None]:
    done = threading.Event()

    def finish() -> None:
        stop.set()
        done.wait(_LAST_MOMENTS)

    with before_log_off(finish, objection):
        try:
            yield
        finally:
            done.set()


@contextmanager
def stopping_on_signals(stop: threading.Event, bench: Bench) -> Iterator[list[int]]:
    """During a run a signal asks for a stop, so that no message is cut in half. Code that does
    not notice in time, such as a `time.sleep`, is interrupted. Yields the signals received."""
    received: list[int] = []
    reminder = threading.Timer(_GRACE, _interrupt_main_thread, [received])

    def note(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            stop.set()
            reminder.start()
        else:
            bench.clock.check_stop()  # does nothing once the bench is being made safe

    with (
        _handling([signal.SIGINT, *_ENDINGS], note),
        _console_close(stop.set),
        _stopping_at_log_off(stop, "" if bench.simulated else "labctl is measuring a sample."),
    ):
        try:
            yield received
        finally:
            reminder.cancel()
            if reminder.is_alive():
                reminder.join()


def _interrupt_main_thread(received: list[int]) -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)  # no other signal ends a sleep there
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, received[0])


def _terminate(number: int) -> None:
    raise Terminated(number)


def exiting_on_signals() -> AbstractContextManager[None]:
    """Let SIGTERM unwind the program, unless the program handles it itself."""
    unhandled = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    return _handling(unhandled, _terminate)


def _not_suspended() -> AbstractContextManager[None]:
    """Ctrl-Z would freeze the program with the sample biased. Windows has no such key."""

    def decline(number: int) -> None:
        with suppress(OSError):
            os.write(2, b"\nlabctl: Ctrl-Z is ignored while a bench is open. Ctrl-C stops.\n")

    key = getattr(signal, "SIGTSTP", None)
    return _handling([key] if key and signal.getsignal(key) == signal.SIG_DFL else [], decline)


@contextmanager
def closed_at_exit(bench: Bench) -> Iterator[None]:
    """Between runs too, the end of the program closes a bench that was left open."""
    owner = os.getpid()

    def close() -> None:
        if os.getpid() == owner:  # a forked child's end is not the program's
            bench.close()

    def close_at_log_off() -> None:
        time.sleep(_OWN_CLOSING)
        bench.close()

    atexit.register(close)
    try:
        with (
            exiting_on_signals(),
            _not_suspended(),
            _console_close(bench.make_safe),
            before_log_off(close_at_log_off),
        ):
            yield
    finally:
        atexit.unregister(close)
