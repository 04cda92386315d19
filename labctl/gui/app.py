"""Runs the window as a program."""

import gc
import signal
import sys
from types import TracebackType

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication

from labctl.gui.memory import Memory
from labctl.gui.window import Window
from labctl.services.process import explain

_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


def prepare() -> QApplication:
    application = QApplication(["labctl"])
    application.setStyle("Fusion")
    gc.freeze()  # a collection that walks the imported libraries stalls the window
    return application


def launch(bench: str, seed: int | None) -> int:
    """Returns the exit status."""
    application = prepare()
    window = Window(Memory(), bench, seed)
    signalled = False

    def end(number: int, frame: object) -> None:
        nonlocal signalled
        signalled = True
        window.station.abort()
        QTimer.singleShot(0, window.end)

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        """Without this, PyQt would end the process at once."""
        window.notice.say(explain(error))

    sys.excepthook = report
    for name in _ENDINGS:
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, end)
    try:
        window.show()
        application.exec()
    finally:
        sys.excepthook = sys.__excepthook__
        window.release()
    return 1 if window.left_unsafe else 130 if signalled else 0
