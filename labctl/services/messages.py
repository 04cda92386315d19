"""What goes through the pipe between the window and a process that works for it."""

from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import LabctlError

MAIN_LANE = ""
"""Its tasks run on the process's main thread, and the one in hand is never cut short."""


class Order(NamedTuple):
    """Tasks of one lane are done in order, and lanes work side by side."""

    number: int
    lane: str
    plugins: list[Path]
    task: bytes  # pickled apart, as it can be read only once the plug-ins are loaded


class Stop(NamedTuple):
    number: int


class OperatorAnswer(NamedTuple):
    """To the question that the operator was asked last."""

    text: str


class Dismissal(NamedTuple):
    """The window is closing. One that crashed just leaves the pipe closed."""


class Outcome(NamedTuple):
    number: int
    value: bytes = b""  # pickled apart, so that one which cannot be read fails only its own task
    error: LabctlError | None = None


class Farewell(NamedTuple):
    """The process ends in good order. One that died sends none."""

    error: LabctlError | None = None
