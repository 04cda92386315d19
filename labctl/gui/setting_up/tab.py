"""The tab, which builds the guide when it is first shown."""

from functools import cached_property
from typing import TYPE_CHECKING

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from labctl.gui.bench.bench_bar import BenchBar
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.setting_up.data_folder import DataFolder
from labctl.gui.widgets import column

if TYPE_CHECKING:
    from labctl.gui.setting_up.guide import Guide


class SetUpTab(QWidget):
    problem = pyqtSignal(str)

    def __init__(self, station: Station, memory: Memory, bench_bar: BenchBar) -> None:
        super().__init__()
        self._station, self._memory, self._bench_bar = station, memory, bench_bar
        self.data_folder = DataFolder(station, memory)
        self._column = column(margin=6)
        self.setLayout(self._column)

    @cached_property
    def guide(self) -> "Guide":
        from labctl.gui.setting_up.guide import Guide

        guide = Guide(self._station, self._memory, self._bench_bar, self.data_folder)
        guide.editor.problem.connect(self.problem)
        self._column.addWidget(guide)
        return guide

    def showEvent(self, event: object) -> None:  # noqa: N802
        self.guide.show()
        self.guide.editor.catch_up()
