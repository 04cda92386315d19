"""Tells of runs that outlived an earlier window, and stops them."""

from labctl.gui.banners import Banner
from labctl.gui.widgets import timer
from labctl.services.unattended import unattended_runs

_LOOK_EVERY = 1000  # milliseconds


def stop_unattended_runs() -> None:
    for run in unattended_runs():
        run.ask_to_stop()


class UnattendedBanner(Banner):
    def __init__(self) -> None:
        super().__init__("notice", "Stop it", stop_unattended_runs)
        timer(self, _LOOK_EVERY, self._look).start()

    def _look(self) -> None:
        files = ", ".join(map(str, unattended_runs().values()))
        self.say(
            files
            and f"A run from an earlier window is still measuring, into {files}. Do not move the "
            "probes. It turns the outputs off when it ends."
        )
