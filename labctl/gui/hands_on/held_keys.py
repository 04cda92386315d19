"""Tells a key that is pressed from one that is being held down."""

from PyQt6.QtGui import QKeyEvent

_FASTEST_FINGER = 25  # milliseconds from letting a key go to pressing it again


class HeldKeys:
    """X11 repeats a key as a release and a press at one moment. Qt marks most such presses as
    repeats, but misses some on a busy computer."""

    def __init__(self) -> None:
        self._released: dict[int, int] = {}  # time stamps, by key

    def note_release(self, event: QKeyEvent) -> None:
        if event.timestamp():  # a key that a program sends has none
            self._released[event.key()] = event.timestamp()

    def is_repeat(self, event: QKeyEvent) -> bool:
        released = self._released.get(event.key())
        is_at_once = released is not None and 0 <= event.timestamp() - released < _FASTEST_FINGER
        return event.isAutoRepeat() or is_at_once
