"""Work that must not hold up the window."""

import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from instruments.core.errors import LabctlError

T = TypeVar("T")

_PATIENCE = 1.0  # seconds


def explain(error: BaseException) -> str:
    """An expected error is already a sentence. Any other also goes to the console in full."""
    if isinstance(error, LabctlError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


class Background(QObject):
    """One thread that does its tasks in order. Their outcomes arrive on the window's thread."""

    _posted = pyqtSignal(object)

    def __init__(self, name: str, parent: QObject, must_finish: bool = False) -> None:
        """Tasks that drive a bench or write a file `must_finish` before the program ends."""
        super().__init__(parent)
        self.ended = False
        self._must_finish = must_finish
        self._thread = ThreadPoolExecutor(1, name)
        self._unfinished: set[Future[None]] = set()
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

        if not self.ended:
            self._unfinished.add(future := self._thread.submit(work))
            future.add_done_callback(self._unfinished.discard)

    @property
    def busy(self) -> bool:
        return bool(self._unfinished)

    def post(self, call: Callable[[], object]) -> None:
        """Have the window's thread make this call."""
        self._posted.emit(call)

    def end(self) -> None:
        """Drop the tasks that have not begun, and wait for the one under way, or for a moment."""
        patience, self.ended = 0 if self.ended else _PATIENCE, True
        self._thread.shutdown(wait=self._must_finish, cancel_futures=True)
        wait(self._unfinished.copy(), patience)

    def _deliver(self, call: Callable[[], object]) -> None:
        if not self.ended:
            call()
