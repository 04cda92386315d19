"""Where new runs are stored: always on show, one click to change, and remembered."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFileDialog, QPushButton

from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.widgets import choose_files, shown_path, tip

_KEY = "data folder"
_WIDEST = 300  # pixels


class DataFolder(QPushButton):
    def __init__(self, station: Station, memory: Memory) -> None:
        super().__init__()
        self._station, self._memory = station, memory
        self.warning = ""  # for the user, as the window opens
        if isinstance(remembered := memory.get(_KEY, ""), str) and remembered:
            station.folder = Path(remembered)
            if not station.folder.is_dir():
                self.warning = (
                    f"The data folder {remembered} is not there. If it is on a drive that is "
                    "unplugged, plug that in or choose another folder."
                )
        self.setFlat(True)
        self.clicked.connect(self.choose)
        station.folder_changed.connect(self._remember)
        self._show()

    def choose(self) -> None:
        def chosen(paths: list[Path]) -> None:
            self._station.store_in(paths[0])
            self._remember(self._station.folder.resolve())  # also if it was only the default

        mode = QFileDialog.FileMode.Directory
        choose_files(self, "Choose the folder for new runs", chosen, mode=mode)

    def _remember(self, folder: Path) -> None:
        self._memory.set(_KEY, str(folder))
        self._memory.flush()
        self._show()

    def _show(self) -> None:
        whole = str(self._station.folder.absolute())
        short = self.fontMetrics().elidedText(
            shown_path(self._station.folder), Qt.TextElideMode.ElideLeft, _WIDEST
        )
        self.setText(f"Data folder: {short.replace('&', '&&')}")
        self.setToolTip(tip(f"New runs are stored in {whole}. Click to choose another folder."))
