"""The status bar: what is running, how far it is, and when the queue will end."""

from PyQt6.QtWidgets import QProgressBar, QStatusBar

from labctl.gui.bench.station import Station
from labctl.gui.durations import time_text
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import label, timer


class ProgressLine(QStatusBar):
    def __init__(self, queue: RunQueue, station: Station) -> None:
        super().__init__()
        self._queue, self._station = queue, station
        self.activity, self.bar = label(), QProgressBar()
        self.bar.setFixedSize(200, self.fontMetrics().height() + 2)
        self.addPermanentWidget(self.activity)
        self.addPermanentWidget(self.bar)
        timer(self, 250, self._update).start()
        self._update()

    def _update(self) -> None:
        job, feed = self._station.job, self._station.feed
        words = [job.kind.name if job else "Idle", feed.progress.activity if feed else ""]
        for state in ("waiting", "paused"):
            if jobs := self._queue.having(state):
                words.append(f"{len(jobs)} {state}")
        if (left := self._queue.time_left()) is not None:
            words.append(f"about {time_text(max(round(left), 1))} left")
        self.activity.setText("  ·  ".join(filter(None, words)) + " ")
        self.bar.setVisible(job is not None)
        self.bar.setValue(round(100 * feed.progress.fraction_done) if feed else 0)
