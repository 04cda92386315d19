"""The steps of setting up, beside the state of the file and the buttons that save and use it."""

from pathlib import Path

from PyQt6.QtCore import QSize
from PyQt6.QtWidgets import QListWidget, QListWidgetItem, QStackedWidget, QWidget

from labctl.benches.setting_up.saving import next_to_give
from labctl.gui.bench.bench_bar import BenchBar
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.setting_up.check_page import CheckPage
from labctl.gui.setting_up.data_folder import DataFolder
from labctl.gui.setting_up.device_page import DevicePage
from labctl.gui.setting_up.editor import Editor
from labctl.gui.setting_up.instruments_page import InstrumentsPage
from labctl.gui.setting_up.page import Page
from labctl.gui.setting_up.start_page import StartPage
from labctl.gui.setting_up.text_page import TextPage
from labctl.gui.setting_up.wiring_page import WiringPage
from labctl.gui.widgets import (
    Line,
    boxed,
    button,
    choose_files,
    column,
    label,
    restyle,
    row,
    scrolled,
    shown_path,
    tip,
)

_SIDE, _WIDEST, _STEP = 270, 1100, 32  # pixels


class Guide(QWidget):
    def __init__(
        self, station: Station, memory: Memory, bench_bar: BenchBar, data_folder: DataFolder
    ) -> None:
        super().__init__()
        self.editor = editor = Editor(self, station, memory)
        self.start = StartPage(editor, memory, data_folder)
        self.instruments, self.wiring = InstrumentsPage(editor), WiringPage(editor)
        self.device, self.check, self.text = DevicePage(editor), CheckPage(editor), TextPage(editor)
        numbered = self.instruments, self.wiring, self.device, self.check
        self._pages: list[Page] = [self.start, *numbered, self.text]
        self.steps, self._stack = QListWidget(), QStackedWidget()
        for number, page in enumerate(self._pages):
            step = QListWidgetItem(
                f"  {number}   {page.title}" if page in numbered else f"  {page.title}"
            )
            step.setSizeHint(QSize(0, _STEP))
            self.steps.addItem(step)
            self._stack.addWidget(page)
        self.steps.setFixedHeight(len(self._pages) * _STEP + 6)
        self._purpose = Line("title")
        self.back = button("Back", lambda: self.steps.setCurrentRow(self.steps.currentRow() - 1))
        self.next = button("Next", lambda: self.steps.setCurrentRow(self.steps.currentRow() + 1))
        top = row(self._purpose, self.back, self.next, grow=self._purpose)
        work = boxed(column(top, self._stack, grow=self._stack))
        work.setMaximumWidth(_WIDEST)
        self.setLayout(layout := row(self._side(), work, grow=work))
        layout.addStretch(0)
        layout.setSpacing(14)
        self.steps.currentRowChanged.connect(self._turn)
        self.start.chosen.connect(lambda: self.go_to(self.instruments))
        editor.saved.connect(bench_bar.offer_saved)
        for signal in (editor.edited, editor.judged, station.changed):
            signal.connect(self._report)
        self.go_to(self.start)
        self._report()

    def go_to(self, page: Page) -> None:
        self.steps.setCurrentRow(self._pages.index(page))

    def _side(self) -> QWidget:
        self._name, self._folder = Line("title"), Line("faint")
        self.verdict, self.advice = label(wrap=True), label(wrap=True)
        self.save = button("Save", self.editor.save)
        self.save_as = button("Save as…", self._choose_name)
        self.connect_button = button("Connect", self._connect, style="primary")
        words = scrolled(boxed(column(self.verdict, self.advice, None)))
        buttons = row(self.save, self.save_as), self.connect_button
        side = boxed(column(self.steps, self._name, self._folder, words, *buttons, grow=words))
        side.setFixedWidth(_SIDE)
        return side

    def _turn(self, number: int) -> None:
        self._stack.setCurrentIndex(number)
        self._purpose.say(self._pages[number].purpose)
        self.back.setEnabled(number > 0)
        self.next.setEnabled(number < self._pages.index(self.check))

    def _choose_name(self) -> None:
        def chosen(paths: list[Path]) -> None:
            self.editor.save(paths[0].resolve())

        now = str(self.editor.draft.path)
        choose_files(self, "Save the bench file", chosen, "Bench files (*.toml)", save_as=now)

    def _connect(self) -> None:
        self.editor.save(then=lambda spec: self.editor.station.connect_to(spec.layout.name))

    def _report(self) -> None:
        editor, draft = self.editor, self.editor.draft
        review, connection = editor.review, editor.station.connection
        is_this = connection is not None and Path(connection.name).resolve() == draft.path
        is_current = is_this and connection and connection.spec.layout.text == draft.text
        self._name.say(draft.path.name + ("" if draft.is_saved else "  (not saved)"))
        self._folder.say(shown_path(draft.path))
        self._folder.setToolTip(tip(str(draft.path)))
        advice = list(review.advice) if review else []
        if is_this and not is_current:
            advice.insert(0, "Runs keep to the earlier settings until you reconnect.")
        if review:
            kind = "a SIMULATED bench" if review.spec.layout.simulated else "real instruments"
            self.verdict.setText(
                f"✓ A valid file, for {kind}.{' It is in use.' * bool(is_current)}"
            )
        else:
            self.verdict.setText(editor.refusal or "Checking…")
        is_wrong = editor.refusal not in ("", next_to_give(draft))
        restyle(self.verdict, "objectName", "good" if review else "problem" if is_wrong else "")
        self.advice.setText("\n\n".join(advice))
        self.save.setEnabled(not (editor.refusal or draft.is_saved))
        self.save_as.setEnabled(not editor.refusal)
        verb = "reconnect" if is_this else "connect"
        self.connect_button.setText(verb.capitalize() if draft.is_saved else f"Save and {verb}")
        self.connect_button.setEnabled(not (editor.refusal or is_current))
