"""Puts the views together, and sees that every way out leaves the outputs off."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from PyQt6.QtGui import QCloseEvent
from PyQt6.QtWidgets import QApplication, QMainWindow, QMenuBar, QTabWidget

from instruments.core.errors import Refused
from labctl.gui import theme
from labctl.gui.array.array_view import ArrayView
from labctl.gui.array.cell_actions import CellActions
from labctl.gui.banners import Banner, BannerStack
from labctl.gui.bench.bench_bar import BenchBar
from labctl.gui.bench.station import Station
from labctl.gui.bench.unattended_banner import UnattendedBanner, stop_unattended_runs
from labctl.gui.browser.view import Browser
from labctl.gui.hands_on.hands_on_tab import HandsOnTab
from labctl.gui.labels.labels_bar import LabelsBar
from labctl.gui.labels.note_field import NoteField
from labctl.gui.measure.procedure_panel import ProcedurePanel
from labctl.gui.memory import Memory
from labctl.gui.menus import menus_of
from labctl.gui.plots.canvas import Canvas
from labctl.gui.plots.results import Results
from labctl.gui.plots.run_view import RunView
from labctl.gui.questions import QuestionBox
from labctl.gui.queue.progress_line import ProgressLine
from labctl.gui.queue.queue_view import QueueView
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.queue.saved_queue import SavedQueue
from labctl.gui.recipes.recipes_tab import RecipesTab
from labctl.gui.setting_up.tab import SetUpTab
from labctl.gui.widgets import add_action, boxed, button, column, row, split
from labctl.plugins.loading import load_plugin
from labctl.plugins.procedures import all_procedures
from labctl.running.migration import current_parameters
from labctl.services.jobs import QueuedRun, typed
from labctl.storage.reader import Run

_BEFORE_THE_FIRST_RUN = "Press Run, and the curves appear here as they are measured."
_MESSAGE_TIME = 15_000  # milliseconds


class Window(QMainWindow):
    def __init__(self, memory: Memory, bench: str = "", seed: int | None = None) -> None:
        """With no `bench` it opens the simulated one used last, and never real instruments."""
        super().__init__()
        self.memory = memory
        self.question: QuestionBox | None = None  # before a live run
        self.closing_question: QuestionBox | None = None
        self.left_unsafe = False
        self._closing = self._closed = self._may_close = self._told_to_end = False
        self.set_dark(memory.get("dark", False))
        self.station = Station(self, seed)
        self.queue = RunQueue(self.station, self._ask)
        self._build()
        self._wire()
        self._wire_recipes()
        for menu in menus_of(self):
            cast(QMenuBar, self.menuBar()).addMenu(menu)
        self.resize(1360, 700)
        memory.restore_layout(self)
        self.station.connect_to(bench or self._last_simulated_bench())
        self.saved_queue = SavedQueue(self.queue, memory)
        self.notice.say(self.saved_queue.restore() or self.notice.message.text())

    def _build(self) -> None:
        station, memory = self.station, self.memory
        self.bench_bar = BenchBar(station, memory, self.outputs_off)
        self.set_up = SetUpTab(station, memory, self.bench_bar)  # which knows the data folder
        self.labels_bar = LabelsBar(memory, NoteField(station, self.queue))
        self.alarm = Banner("alarm", "I have turned them off")
        self.notice = Banner("notice", "Dismiss")
        self.probe_request = Banner("notice", "Start", self.queue.resume)
        self.unattended = UnattendedBanner()
        self.panel = ProcedurePanel(station, memory, self.labels_bar.labels)
        bar = self.labels_bar
        self.hands_on = HandsOnTab(station, self.queue, memory, bar.labels, bar.place)
        self.live = RunView("live", _BEFORE_THE_FIRST_RUN, station.computing)
        self.recipes = RecipesTab(station, self.queue, memory, bar.labels)
        self.queue_view = QueueView(self.queue, station)
        cell_actions = partial(CellActions, station, self.labels_bar.labels, self.panel.jobs)
        self.array = ArrayView(station, cell_actions)
        self.browser = Browser(station)
        self.progress = ProgressLine(self.queue, station)
        form = split("form", (self.panel, 440), (self.panel.preview, 140), down=True, grow=None)
        self.measure = boxed(
            row(split("bench work", (form, 330), (self.live, 1000), grow=1), margin=6)
        )
        self.tabs = QTabWidget()
        self.tabs.setDocumentMode(True)
        self._beside_plots = form, self.browser.finder
        self.large = button("Large plots", lambda: None, "Give the plots the whole tab (F11)")
        self.large.setCheckable(True)
        self.large.toggled.connect(self._enlarge_plots)
        self.tabs.setCornerWidget(self.large)
        self.tabs.addTab(self.hands_on, "Hands-on")
        self.tabs.setCurrentIndex(self.tabs.addTab(self.measure, "Measure and train"))
        self.tabs.addTab(self.recipes, "Recipes")
        self.tabs.addTab(self.array, "Array")
        self.tabs.addTab(self.browser, "Runs")
        self.tabs.addTab(self.queue_view, "Queue")
        self.tabs.addTab(self.set_up, "Set-up")
        self.tabs.currentChanged.connect(self._offer_large_plots)
        page = boxed(column(self.bench_bar, self.labels_bar, self.tabs, grow=self.tabs, margin=5))
        BannerStack(page, self.notice, self.probe_request, self.unattended, self.alarm)
        self.setCentralWidget(page)
        self.progress.insertPermanentWidget(0, self.set_up.data_folder)
        self.setStatusBar(self.progress)
        self.notice.say(self.set_up.data_folder.warning)

    def _wire(self) -> None:
        station = self.station
        note = self.labels_bar.note
        for source in (station, self.queue, self.panel, self.live, self.array, self.browser, note):
            source.problem.connect(self.notice.say)
        self.set_up.problem.connect(self.notice.say)
        self.bench_bar.set_up_asked.connect(lambda: self.tabs.setCurrentWidget(self.set_up))
        station.changed.connect(self._retitle)
        station.unsafe.connect(self._sound_alarm)
        station.made_safe.connect(self._confirm_safe)
        station.started.connect(self.live.follow)
        station.started.connect(self.progress.clearMessage)
        station.ended.connect(self._ended)
        self.queue.held.connect(lambda: self.question and self.question.close())
        for source in (self.panel, self.array, self.browser):
            source.run_asked.connect(self.notice.hide)
            source.run_asked.connect(self.queue.run)
        self.panel.queue_asked.connect(self.queue.add)
        self.queue_view.open_asked.connect(self._reveal)
        self.browser.again_asked.connect(self._set_up_again)
        for teller in (self.live, self.browser, self.array, note):
            teller.told.connect(self.tell)
        self.labels_bar.changed.connect(self.panel.check_again)
        self.queue.changed.connect(self._show_probe_request)
        self.panel.migrated.connect(self.notice.say)
        self.hands_on.problem.connect(self.notice.say)
        self.hands_on.acted.connect(self.notice.hide)
        self.labels_bar.changed.connect(self.hands_on.check_device)
        for field in self.labels_bar.fields.values():
            field.returnPressed.connect(self.hands_on.take_keys)

    def _wire_recipes(self) -> None:
        recipes, tabs, listed = self.recipes, self.tabs, self.queue_view
        save = partial(recipes.save_as_recipe, self.hands_on.jobs)
        self.hands_on.add_button(button("Save as a recipe…", save, "To run on other devices"))
        add_action(self.panel.more, "Add to recipe", partial(recipes.add_steps, self.panel.jobs))
        listed.steps_offered.connect(lambda jobs: recipes.add_steps(lambda: jobs))
        listed.recipe_asked.connect(recipes.show_results)
        listed.retitled.connect(lambda title: tabs.setTabText(tabs.indexOf(listed), title))
        recipes.wants_showing.connect(lambda: tabs.setCurrentWidget(recipes))
        recipes.open_asked.connect(self._reveal)
        recipes.comparison_asked.connect(lambda paths: self._reveal(*paths))
        recipes.problem.connect(self.notice.say)
        recipes.told.connect(self.tell)
        self.labels_bar.changed.connect(recipes.check_again)
        self.queue.recipes.measuring_on.connect(self.labels_bar.turn_to)

    def tell(self, text: str) -> None:
        self.progress.showMessage(text, _MESSAGE_TIME)

    def outputs_off(self) -> None:
        self.station.outputs_off()
        stop_unattended_runs()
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
        if new:
            self.panel.choose(new[0])
        added = f"{path.name} added {', '.join(new) or 'no new procedure'}."
        self.tell(f"{added} {self.saved_queue.restore()}".strip())

    def end(self) -> None:
        """Close for a signal, when nobody may be there to read an alarm."""
        self._told_to_end = self._may_close = True
        self.close()

    def closeEvent(self, event: QCloseEvent | None) -> None:  # noqa: N802
        assert event
        if self._closed:
            self.memory.save_layout(self)
            self.hide()  # a report may still be being written
            self.release()
            return
        event.ignore()
        if (self.station.recipe or self.station.job) and not self._may_close:
            self._ask_to_close()
        elif not self._closing:
            self._closing, self.left_unsafe = True, False
            self.queue.pause()
            self.tell("Turning the outputs off and closing the file…")
            self.tabs.setEnabled(False)
            self.station.close(self._store_note_and_close)

    def release(self) -> None:
        """Waits until the bench is safe and no file is half written."""
        self.panel.stop_rehearsing()
        self.saved_queue.save()
        self.station.end()

    def _ask_to_close(self) -> None:
        def answer(yes: bool) -> None:
            self.closing_question, self._may_close = None, yes
            if yes:
                self.close()

        if (job := self.station.recipe or self.station.job) and not self.closing_question:
            text = (
                f"{job.title} is still running. Closing stops it, and keeps the "
                "readings so far. Runs that are waiting stay in the queue for next time."
            )
            self.closing_question = QuestionBox(
                self, "Stop the run?", text, answer, "Stop and close", "Keep measuring"
            )

    def _store_note_and_close(self) -> None:
        """Files that were asked for are written first too, as the lane works in order."""

        def finish(_: object) -> None:
            self._finish_closing()

        self.labels_bar.note.leave_device()
        self.station.computing.compute(tuple, finish, finish)

    def _show_probe_request(self) -> None:
        self.probe_request.say(self.queue.probe_request)
        self.probe_request.button.setEnabled(self.queue.probes_may_move)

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

        def answered(yes: bool) -> None:
            self.question = None
            answer(yes)

        self.question = QuestionBox(self, "Start a live run?", text, answered, "&Start")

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

    def _offer_large_plots(self) -> None:
        self.large.setVisible(self.tabs.currentWidget() in (self.measure, self.browser))

    def _enlarge_plots(self, large: bool) -> None:
        for part in self._beside_plots:
            part.setVisible(not large)

    def _retitle(self) -> None:
        connection = self.station.connection
        where = f": {connection.name}" if connection else ""
        self.setWindowTitle(f"labctl{where} ({self.bench_bar.badge.text()})")

    def _ended(self, job: QueuedRun) -> None:
        if job.path and not self._closing:
            self.live.finish(job.path, more_to_come=not self.station.idle)
            self.tell(f"{job.state.capitalize()}: {job.path.name}")
            if self.browser.isVisible():
                self.browser.list.note(job.path)

    def _reveal(self, *paths: Path) -> None:
        self.tabs.setCurrentWidget(self.browser)
        self.browser.reveal(*paths)

    def _set_up_again(self, run: Run) -> None:
        if (kind := all_procedures().get(run.procedure)) is None:
            self.notice.say(
                f"There is no procedure '{run.procedure}' to run again. If it is your own, load "
                "its file from the File menu. An import, or a run that a script recorded itself, "
                "cannot be repeated here."
            )
            return
        self.panel.choose(kind.name, typed(kind, current_parameters(run)))
        self.tabs.setCurrentWidget(self.measure)
        self.large.setChecked(False)
        self.panel.run.setFocus()
        self.tell(f"The form holds the settings of {run.path.name}. Press Run.")
