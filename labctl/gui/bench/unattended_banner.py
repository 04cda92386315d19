"""Tells of runs that outlived an earlier window, and stops them."""

from PyQt6.QtWidgets import QFrame

from labctl.gui.widgets import button, label, row, timer
from labctl.services.unattended import unattended_runs

_LOOK_EVERY = 1000  # milliseconds


class UnattendedBanner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.message, self.stop = label(wrap=True), button("Stop it", self.stop_runs)
        self.setLayout(row(self.message, self.stop, grow=self.message, margin=6))
        self.hide()
        timer(self, _LOOK_EVERY, self._look).start()

    def stop_runs(self) -> None:
        for run in unattended_runs():
            run.ask_to_stop()

    def _look(self) -> None:
        files = ", ".join(map(str, unattended_runs().values()))
        self.message.setText(
            f"A run from an earlier window is still measuring, into {files}. Do not move the "
            "probes. It turns the outputs off when it ends."
        )
        self.setVisible(bool(files))
