"""Lets a program finish before Windows logs off or restarts.

A console handler is never told of either in a process that has loaded user32, as labctl's
libraries do. Only a window is, so each `before_log_off` block has a hidden one.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

WINDOW_TITLE = "labctl"

_finishers: list[Callable[[], object]] = []


@contextmanager
def before_log_off(
    finish: Callable[[], object], objection: str = "", *, last: bool = False
) -> Iterator[None]:
    """Windows ends the process only once `finish` has returned, on a thread of its own. Inner
    blocks finish first. On other systems a log-off sends a signal, and this does nothing.

    With an `objection`, Windows shows that and waits, unless it is forced to go on. A process that
    is `last` is ended after the others.
    """
    if sys.platform == "win32":
        _finishers.append(finish)
        try:
            with _HiddenWindow(objection, last):
                yield
        finally:
            with suppress(ValueError):
                _finishers.remove(finish)
    else:
        yield


def _finish_all() -> None:
    while _finishers:
        with suppress(Exception):  # nobody is left to tell, and the next may still succeed
            _finishers.pop()()


if sys.platform == "win32":
    import ctypes
    from ctypes.wintypes import DWORD, HANDLE, HWND, INT, LPARAM, LPCWSTR, MSG, UINT, WPARAM

    _DESTROY, _CLOSE, _QUERY_END_SESSION, _END_SESSION = 0x02, 0x10, 0x11, 0x16
    _PROCEDURE_SLOT = -4
    _FIRST_TO_END, _LAST_TO_END = 0x3FF, 0x100  # the range that is open to applications
    _Procedure = ctypes.WINFUNCTYPE(LPARAM, HWND, UINT, WPARAM, LPARAM)

    # Our own copy, since other libraries declare the functions of `ctypes.windll` their own way.
    _user32 = ctypes.WinDLL("user32")
    _user32.CreateWindowExW.argtypes = [DWORD, LPCWSTR, LPCWSTR, DWORD, *[INT] * 4, *[HANDLE] * 4]
    _user32.CreateWindowExW.restype = HWND
    _user32.SetWindowLongPtrW.argtypes = [HWND, INT, _Procedure]
    _user32.ShutdownBlockReasonCreate.argtypes = [HWND, LPCWSTR]
    _user32.PostMessageW.argtypes = _user32.DefWindowProcW.argtypes = [HWND, UINT, WPARAM, LPARAM]
    _user32.DefWindowProcW.restype = LPARAM

    class _HiddenWindow:
        """Top-level, because a message-only window is not told that the session ends."""

        def __init__(self, objection: str, last: bool) -> None:
            self._objection = objection
            self._handle: int | None = None
            self._made = threading.Event()
            self._thread = threading.Thread(target=self._live, name="log-off", daemon=True)
            order = _LAST_TO_END if last else _FIRST_TO_END
            ctypes.WinDLL("kernel32").SetProcessShutdownParameters(order, 0)

        def __enter__(self) -> None:
            self._thread.start()
            self._made.wait()

        def __exit__(self, *_: object) -> None:
            """Waits for nothing, since the window's thread may be the caller, or wait for it."""
            if self._handle:
                _user32.PostMessageW(self._handle, _CLOSE, 0, 0)

        def _live(self) -> None:
            procedure, message = _Procedure(self._answer), MSG()
            try:
                self._handle = _user32.CreateWindowExW(0, "STATIC", WINDOW_TITLE, *[0] * 9)
                if not self._handle:  # a service has no desktop, and no log-off
                    return
                _user32.SetWindowLongPtrW(self._handle, _PROCEDURE_SLOT, procedure)
                if self._objection:
                    _user32.ShutdownBlockReasonCreate(self._handle, self._objection)
            finally:
                self._made.set()
            while _user32.GetMessageW(ctypes.byref(message), None, 0, 0) > 0:
                _user32.DispatchMessageW(ctypes.byref(message))

        def _answer(self, window: int, message: int, is_ending: int, detail: int) -> int:
            if message == _QUERY_END_SESSION:
                return not self._objection
            if message == _END_SESSION and is_ending:
                _finish_all()
            elif message == _DESTROY:
                _user32.PostQuitMessage(0)
            return int(_user32.DefWindowProcW(window, message, is_ending, detail))
