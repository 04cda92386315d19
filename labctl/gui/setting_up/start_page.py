"""Which bench file to work on, and where the data goes."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QLayout

from labctl.gui.memory import Memory
from labctl.gui.setting_up.data_folder import DataFolder
from labctl.gui.setting_up.editor import Editor
from labctl.gui.setting_up.page import Page, grid, heading, hint
from labctl.gui.widgets import button, choose_files, column, label, row, shown_path


class StartPage(Page):
    title = "Start"
    purpose = "A bench is your instruments, their cables to the device, and the device's limits."
    needs_toml = False
    chosen = pyqtSignal()

    def __init__(self, editor: Editor, memory: Memory, data_folder: DataFolder) -> None:
        super().__init__(editor)
        self._memory, self._data_folder = memory, data_folder
        editor.station.folder_changed.connect(self.rebuild)

    def build(self) -> QLayout:
        self.new = button("Set up a new bench", self._begin, style="primary")
        self.choose_folder = button("Choose…", self._data_folder.choose)
        files = [Path(each) for each in self._memory.get("bench files", [])]
        recent = grid(
            [[button("Edit", partial(self._open, path)), shown_path(path)] for path in files]
        )
        folder = label(shown_path(self.editor.station.folder), wrap=True)
        return column(
            heading("Your instruments"),
            hint(
                "The next four steps lead from an instrument's address to a measured resistor. "
                "Have a resistor of about 10 kΩ at hand. Nothing is applied until you agree."
            ),
            row(self.new, button("Edit a bench file…", self._choose), None),
            recent,
            heading("Data folder"),
            hint("Every new run is stored here, and the Runs tab lists what it holds."),
            row(self.choose_folder, folder, grow=folder),
            heading("No instruments at hand?"),
            hint(
                "Choose simulated ones at the top of the window, and press Run under Measure and "
                "train. They need no set-up."
            ),
            None,
        )

    def _begin(self) -> None:
        self.editor.begin()
        self.chosen.emit()

    def _choose(self) -> None:
        title, pattern = "Edit a bench file", "Bench files (*.toml)"
        choose_files(self, title, lambda paths: self._open(paths[0]), pattern)

    def _open(self, path: Path) -> None:
        self.editor.open(path)
        self.chosen.emit()
