"""Puts the views together, and sees that every way out leaves the outputs off."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtGui import QCloseEvent, QKeyEvent
from PyQt6.QtWidgets import QApplication, QMainWindow, QMenu, QMessageBox, QTabWidget

from instruments.core.errors import Refused
from labctl.gui import theme
from labctl.gui.array.array_view import ArrayView
from labctl.gui.background import Background
from labctl.gui.bench.bench_bar import BenchBar
from labctl.gui.bench.station import Station
from labctl.gui.bench.unattended_banner import UnattendedBanner
from labctl.gui.browser.view import Browser
from labctl.gui.measure.labels_bar import LabelsBar
from labctl.gui.measure.procedure_panel import ProcedurePanel
from labctl.gui.memory import Memory
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.results import Results
from labctl.gui.plots.run_view import RunView
from labctl.gui.queue.progress_line import ProgressLine
from labctl.gui.queue.queue_view import QueueView
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import Banner, add_action, boxed, button, choose_files, column, row, split
from labctl.plugins.loading import load_plugin
from labctl.plugins.procedures import all_procedures
from labctl.running.migration import current_parameters
from labctl.services.jobs import QueuedRun, typed
from labctl.storage.reader import Run

_MESSAGE_TIME = 15_000  # milliseconds


class Window(QMainWindow):
    def __init__(self, memory: Memory, bench: str = "", seed: int | None = None) -> None:
        """With no `bench` it opens the simulated one used last, and never real instruments."""
        super().__init__()
        self.memory = memory
        self.question: QMessageBox | None = None
        self.left_unsafe = False
        self._closing = self._closed = self._told_to_end = False
        self.set_dark(memory.get("dark", False))
        self.station = Station(self, seed)
        self.queue = RunQueue(self.station, self._ask)
        self._build()
        self._wire()
        self._add_menus()
        self.resize(1360, 700)
        memory.restore_layout(self)
        if application := QApplication.instance():
            application.installEventFilter(self)
        self.station.connect_to(bench or self._last_simulated_bench())

    def _add_menus(self) -> None:
        """The menus also hold every keyboard shortcut."""
        bar = self.menuBar()
        assert bar
        file, run, view = menus = [QMenu(title, self) for title in ("&File", "&Run", "&View")]
        for menu in menus:
            bar.addMenu(menu)

        def choose_procedures() -> None:
            choose_files(
                self, "Load your own procedures", lambda p: self.load_procedures(p[0]), "*.py"
            )

        def search() -> None:
            self.tabs.setCurrentWidget(self.browser)
            self.browser.search.setFocus()

        def import_files() -> None:
            self.tabs.setCurrentWidget(self.browser)
            self.browser.choose_imports()

        add_action(file, "Connect to a bench file…", self.bench_bar.choose_file, "Ctrl+B")
        add_action(file, "Load your own procedures…", choose_procedures, "Ctrl+L")
        add_action(file, "Import…", import_files, "Ctrl+I")
        add_action(file, "Quit", self.close, "Ctrl+Q")

        panel = self.panel
        add_action(run, "Run", panel.run.click, "Ctrl+Return")
        add_action(run, "Add to queue", panel.add.click, "Ctrl+Shift+Return")
        add_action(run, "Start the queue", self.queue.resume, "F5")
        add_action(run, "Pause the queue", self.queue.pause, "F6")
        add_action(run, "Abort this run", self.station.abort, "F8")
        add_action(run, "Outputs off\tEsc", self.outputs_off)
        run.addSeparator()
        add_action(run, "Next device", self.labels_bar.step, "Ctrl+N")
        run.addActions(panel.more.actions())

        for place in range(self.tabs.count()):
            show = partial(self.tabs.setCurrentIndex, place)
            add_action(view, self.tabs.tabText(place), show, f"Ctrl+{place + 1}")
        add_action(view, "Search runs", search, "Ctrl+F")
        view.addSeparator()
        add_action(view, "Large plots", self.large.toggle, "F11")
        dark = add_action(view, "Dark theme", lambda: self.set_dark(dark.isChecked()), "Ctrl+D")
        dark.setCheckable(True)
        dark.setChecked(self.memory.get("dark", False))

    def _build(self) -> None:
        station, memory = self.station, self.memory
        self.bench_bar = BenchBar(station, memory, self.outputs_off)
        self.labels_bar = LabelsBar(memory)
        self.alarm = Banner("alarm", "I have turned them off")
        self.notice = Banner("notice", "Dismiss")
        self.unattended = UnattendedBanner()
        self.panel = ProcedurePanel(station, memory, self.labels_bar.labels)
        self.live = RunView("live", "Press Run, and the curves appear here as they are measured.")
        self.queue_view = QueueView(self.queue, station)
        self.array = ArrayView(station, self.labels_bar.labels, self.panel.jobs)
        self.browser = Browser()
        self.progress = ProgressLine(self.queue, station)
        below = split("below", (self.panel.preview, 400), (self.queue_view, 560), grow=1)
        right = split("right", (self.live, 420), (below, 180), down=True)
        measure = split("measure", (self.panel, 330), (right, 1000), grow=1)
        self.tabs = QTabWidget()
        self.tabs.setDocumentMode(True)
        self._beside_plots = self.panel, below
        self.large = button("Large plots", lambda: None, "Hide the form and the queue (F11)")
        self.large.setCheckable(True)
        self.large.toggled.connect(self._enlarge_plots)
        self.tabs.setCornerWidget(self.large)
        self.tabs.addTab(boxed(row(measure, margin=6)), "Measure and train")
        self.tabs.addTab(self.array, "Array")
        self.tabs.addTab(self.browser, "Runs")
        parts = self.bench_bar, self.alarm, self.unattended, self.notice, self.labels_bar, self.tabs
        self.setCentralWidget(boxed(column(*parts, grow=self.tabs, margin=5)))
        self.setStatusBar(self.progress)

    def _wire(self) -> None:
        station = self.station
        for source in (station, self.queue, self.panel, self.live, self.array, self.browser):
            source.problem.connect(self.notice.say)
        station.changed.connect(self._retitle)
        station.unsafe.connect(self._sound_alarm)
        station.made_safe.connect(self._confirm_safe)
        station.started.connect(self.live.follow)
        station.started.connect(self.progress.clearMessage)
        station.ended.connect(self._ended)
        self.queue.held.connect(lambda: self.question and self.question.close())
        for source in (self.panel, self.array):
            source.run_asked.connect(self.notice.hide)
            source.run_asked.connect(self.queue.run)
        self.panel.queue_asked.connect(self.queue.add)
        self.queue_view.open_asked.connect(self._reveal)
        self.browser.again_asked.connect(self._set_up_again)
        self.browser.told.connect(self.tell)
        self.panel.migrated.connect(self.notice.say)

    def tell(self, text: str) -> None:
        self.progress.showMessage(text, _MESSAGE_TIME)

    def outputs_off(self) -> None:
        self.station.outputs_off()
        self.unattended.stop_runs()
        self.queue.pause()
        self.tell("Turning the outputs off…")

    def set_dark(self, dark: bool) -> None:
        self.memory.set("dark", dark)
        theme.apply(theme.DARK if dark else theme.LIGHT)
        self.setStyleSheet(theme.style_sheet())
        for canvas in self.findChildren(Canvas):
            canvas.recolour()
        for results in self.findChildren(Results):
            results.recolour()

    def load_procedures(self, path: Path) -> None:
        before = all_procedures()
        try:
            load_plugin(path)
        except Refused as error:
            self.notice.say(str(error))
            return
        self.station.share_plugins()
        new = [name for name, kind in all_procedures().items() if before.get(name) is not kind]
        self.panel.list_procedures()
        if new:
            self.panel.choose(new[0])
        self.tell(f"{path.name} added {', '.join(new) or 'no new procedure'}.")

    def end(self) -> None:
        """Close for a signal, when nobody may be there to read an alarm."""
        self._told_to_end = True
        self.close()

    def closeEvent(self, event: QCloseEvent | None) -> None:  # noqa: N802
        assert event
        if self._closed:
            self.memory.save_layout(self)
            self.hide()  # a report may still be being written
            self.release()
            return
        event.ignore()
        if not self._closing:
            self._closing, self.left_unsafe = True, False
            self.queue.pause()
            self.tell("Turning the outputs off and closing the file…")
            self.tabs.setEnabled(False)
            self.station.close(self._finish_closing)

    def release(self) -> None:
        """Waits until the bench is safe and no file is half written."""
        if application := QApplication.instance():
            application.removeEventFilter(self)
        self.panel.stop_rehearsing()
        self.station.end()
        for thread in self.findChildren(Background):
            thread.end()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:  # noqa: N802
        """Sees Esc before any dialog, menu or editor can keep it to itself."""
        if (
            isinstance(event, QKeyEvent)
            and event.key() == Qt.Key.Key_Escape
            and event.type() != QEvent.Type.KeyRelease
            and not event.isAutoRepeat()
        ):
            self.outputs_off()
        return False

    def _finish_closing(self) -> None:
        """An alarm keeps the window open, to be read. Closing again then works."""
        self._closed = True
        if self._told_to_end or not self.left_unsafe:
            self.close()
        else:
            self.bench_bar.setEnabled(False)

    def _last_simulated_bench(self) -> str:
        name = str(self.memory.get("simulated bench", ""))
        return name if name.startswith("sim:") else self.panel.form.kind.default_bench

    def _ask(self, text: str, answer: Callable[[bool], None]) -> None:
        if self.question:
            self.question.close()
        buttons = QMessageBox.StandardButton
        box = QMessageBox(QMessageBox.Icon.Warning, "Start a live run?", "", buttons.Cancel, self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(text)
        start = box.addButton("Start", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(buttons.Cancel)
        box.setWindowModality(Qt.WindowModality.NonModal)

        def finished() -> None:
            self.question = None
            box.deleteLater()
            answer(box.clickedButton() is start)

        box.finished.connect(finished)
        self.question = box
        box.show()

    def _sound_alarm(self, text: str) -> None:
        self.left_unsafe = True
        self.progress.clearMessage()
        self.alarm.say(text)
        print(f"labctl: {text}", file=sys.stderr)
        QApplication.beep()
        QApplication.alert(self)

    def _confirm_safe(self, bench: str) -> None:
        if not self.station.unconfirmed:
            self.alarm.hide()
        self.tell(f"All outputs of {bench} are off.")

    def _enlarge_plots(self, large: bool) -> None:
        for part in (*self._beside_plots, self.browser.finder):
            part.setVisible(not large)

    def _retitle(self) -> None:
        connection = self.station.connection
        where = f": {connection.name}" if connection else ""
        self.setWindowTitle(f"labctl{where} ({self.bench_bar.badge.text()})")

    def _ended(self, job: QueuedRun) -> None:
        if job.path and not self._closing:
            self.live.finish(job.path, more_to_come=not self.station.idle)
            self.tell(f"{job.state.capitalize()}: {job.path}")
            if self.browser.isVisible():
                self.browser.list.note(job.path)

    def _reveal(self, path: Path) -> None:
        self.tabs.setCurrentWidget(self.browser)
        self.browser.reveal(path)

    def _set_up_again(self, run: Run) -> None:
        if (kind := all_procedures().get(run.procedure)) is None:
            self.notice.say(
                f"There is no procedure '{run.procedure}' to run again. If it is your own, load "
                "its file from the File menu. An import, or a run that a script recorded itself, "
                "cannot be repeated here."
            )
            return
        self.panel.choose(kind.name, typed(kind, current_parameters(run)))
        self.tabs.setCurrentIndex(0)
        self.large.setChecked(False)
        self.panel.run.setFocus()
        self.tell(f"The form holds the settings of {run.path.name}. Press Run.")
