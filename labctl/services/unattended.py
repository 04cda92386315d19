"""Runs that go on after their window has died, and how the next window stops them.

Such a run renews a note several times a second. A file beside the note asks it to stop.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_state_path

_STALE = 5.0  # seconds


@dataclass(frozen=True)
class Unattended:
    note: Path

    @classmethod
    def of_this_process(cls) -> Self:
        return cls(_folder() / f"{os.getpid()}-{time.time_ns()}.run")

    def renew(self, run: Path) -> None:
        with suppress(OSError):  # the run matters more
            self.note.parent.mkdir(parents=True, exist_ok=True)
            if not self.note.exists():
                self.note.write_text(str(run.resolve()), "utf-8")
            self.note.touch()

    def ask_to_stop(self) -> None:
        self._request.touch()

    def is_asked_to_stop(self) -> bool:
        return os.path.lexists(self._request)

    def remove(self) -> None:
        for path in (self.note, self._request):
            with suppress(OSError):
                path.unlink()

    @property
    def _request(self) -> Path:
        return self.note.with_suffix(".stop")


def unattended_runs() -> dict[Unattended, Path]:
    """Each that is still going on, with its file."""
    found = {}
    for note in _folder().glob("*.run"):
        with suppress(OSError):
            if time.time() - note.stat().st_mtime < _STALE:
                found[Unattended(note)] = Path(note.read_text("utf-8"))
    return found


def _folder() -> Path:
    return user_state_path("labctl", appauthor=False) / "unattended"
