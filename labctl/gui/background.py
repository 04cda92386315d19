"""Work that must not hold up the window."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from instruments.errors import LabctlError

T = TypeVar("T")


def explain(error: BaseException) -> str:
    """An expected error is already a sentence. Any other also goes to the console in full."""
    if isinstance(error, LabctlError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


class Background(QObject):
    """One thread that does its tasks in order. Their outcomes arrive on the window's thread."""

    _posted = pyqtSignal(object)

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, name)
        self._ended = False
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def submit(
        self,
        task: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[BaseException], object],
    ) -> None:
        def work() -> None:
            try:
                self.post(partial(done, task()))
            except BaseException as error:  # a user's procedure may even call sys.exit
                self.post(partial(failed, error))

        if not self._ended:
            self._thread.submit(work)

    def post(self, call: Callable[[], object]) -> None:
        """Have the window's thread make this call."""
        self._posted.emit(call)

    def end(self) -> None:
        """Wait for the task under way, and drop the others."""
        self._ended = True
        self._thread.shutdown(cancel_futures=True)

    def _deliver(self, call: Callable[[], object]) -> None:
        if not self._ended:
            call()
