"""The status bar: what is running, when the queue will end, and the buttons that steer it."""

from PyQt6.QtWidgets import QProgressBar, QStatusBar

from labctl.gui.bench.station import Station
from labctl.gui.durations import time_text
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import button, label, timer


class ProgressLine(QStatusBar):
    def __init__(self, queue: RunQueue, station: Station) -> None:
        super().__init__()
        self._queue, self._station = queue, station
        self.activity, self.bar = label(), QProgressBar()
        self.activity.setMinimumWidth(1)  # long words must not widen the window
        self.bar.setFixedSize(140, self.fontMetrics().height() + 2)
        self.resume = button("Start queue", queue.resume, "Start the paused runs (F5)")
        self.pause = button("Pause", queue.pause, "Start no more runs after this one (F6)")
        self.abort = button("Abort", station.abort, "End this run, keep its data, and go on (F8)")
        for part in (self.activity, self.bar, self.resume, self.pause, self.abort):
            self.addPermanentWidget(part)
        self.setSizeGripEnabled(False)
        timer(self, 200, self._update).start()
        self._update()

    def _update(self) -> None:
        job, feed = self._station.job, self._station.feed
        words = [job.title if job else "Idle", feed.progress.activity if feed else ""]
        share = feed.progress.fraction_done if feed else 0.0
        if recipe := self._station.recipe:
            between = "waiting for you" if self._station.operator.question else ""
            words = [recipe.title, recipe.progress, *(words if job else [between])]
            share = (recipe.runs_done + share) / max(recipe.runs_planned, 1)
        waiting, paused = self._queue.having("waiting", "checking"), self._queue.having("paused")
        for state, jobs in (("waiting", waiting), ("paused", paused)):
            if jobs:
                words.append(f"{len(jobs)} {state}")
        if (left := self._queue.time_left()) is not None:
            words.append(f"about {time_text(max(round(left), 1))} left")
        self.activity.setText("  ·  ".join(filter(None, words)) + " ")
        self.bar.setVisible(bool(job or recipe))
        self.bar.setValue(round(100 * share))
        self.resume.setEnabled(bool(paused))
        self.pause.setEnabled(bool(waiting or recipe))
        self.abort.setEnabled(bool(job or recipe))
