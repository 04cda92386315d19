"""The outcome of each run of one job, kept on the disk so that a campaign can be resumed."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

Row = dict[str, Any]

WORTH_ANOTHER_TRY = ("failed", "refused")


class Journal:
    def __init__(self, folder: Callable[[], Path], job: int) -> None:
        """`folder` gives the campaign's folder, which may move."""
        self._folder, self._job = folder, job
        self.rows: dict[int, Row] = {}  # the latest of each run, by its number
        with suppress(FileNotFoundError):
            for line in self._file.read_text(encoding="utf-8").splitlines():
                with suppress(ValueError):  # a line that a kill cut short
                    row = json.loads(line)
                    self.rows[row["run"]] = row

    @property
    def stem(self) -> Path:
        """Its file without the ending. A simulated device is kept under the same name."""
        return self._folder() / "progress" / str(self._job)

    @property
    def _file(self) -> Path:
        return self.stem.with_suffix(".jsonl")

    def is_settled(self, run: int) -> bool:
        return run in self.rows and self.rows[run]["status"] not in WORTH_ANOTHER_TRY

    def note(self, row: Row) -> None:
        self.rows[row["run"]] = row
        path = self._file
        new = [row] if path.exists() else self.rows.values()  # the folder may have been deleted
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            # The first line break ends a line that a kill cut short.
            file.writelines(f"\n{json.dumps(each)}\n" for each in new)
            file.flush()
            os.fsync(file.fileno())
