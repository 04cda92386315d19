"""Asks the computing process for what a view shows."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from labctl.gui.worker import Failed, Ticket, Worker
from labctl.services.process import Call, without_call

T = TypeVar("T")


class LatestRequest:
    """A new request replaces the one before, whose answer is then dropped."""

    def __init__(self, computing: Worker, lane: str, failed: Callable[[str], object]) -> None:
        self._computing, self._lane = computing, lane
        self._failed: Failed = lambda error: failed(str(error))
        self._ticket: Ticket | None = None

    @property
    def busy(self) -> bool:
        return self._ticket is not None

    def submit(self, task: Callable[[Call], T], done: Callable[[T], object]) -> None:
        def if_wanted(then: Callable[..., object], outcome: object) -> None:
            if ticket is self._ticket:
                self._ticket = None
                then(outcome)

        self.withdraw()
        self._ticket = ticket = self._computing.submit(
            task, partial(if_wanted, done), partial(if_wanted, self._failed), self._lane
        )

    def compute(self, function: Callable[[], T], done: Callable[[T], object]) -> None:
        self.submit(partial(without_call, function), done)

    def withdraw(self) -> None:
        if self._ticket:
            self._ticket.stop()
            self._ticket = None
