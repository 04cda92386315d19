"""Runs the window as a program."""

import gc
import signal
import sys
from types import TracebackType

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication

_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


def prepare() -> QApplication:
    """Import all that the window needs. Collecting garbage meanwhile would slow the start, and a
    later collection that walked the libraries would stall the window."""
    gc.disable()
    import labctl.gui.window  # noqa: F401
    from labctl.plugins.procedures import all_procedures

    all_procedures()
    gc.freeze()
    gc.enable()
    application = QApplication(["labctl"])
    application.setStyle("Fusion")
    return application


def launch(bench: str, seed: int | None) -> int:
    """Returns the exit status."""
    application = prepare()
    from labctl.gui.memory import Memory
    from labctl.gui.window import Window
    from labctl.services.process import explain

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
