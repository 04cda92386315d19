"""Choosing a procedure and its values, with each change checked against the bench."""

import inspect
import math
from collections.abc import Callable, Mapping
from itertools import pairwise

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QLineEdit, QMenu, QWidget

from instruments.core.errors import LabctlError, Refused
from labctl.gui.bench.station import Station
from labctl.gui.measure.copying import add_copy_actions
from labctl.gui.measure.form import Form
from labctl.gui.measure.picker import ProcedurePicker
from labctl.gui.measure.presets import Presets
from labctl.gui.measure.preview import Preview
from labctl.gui.measure.saved_values import Saved, SavedValues
from labctl.gui.memory import Memory
from labctl.gui.widgets import add_action, button, column, label, restyle, row, scrolled, timer, tip
from labctl.gui.worker import Ticket
from labctl.plugins.procedures import NETWORKS, all_procedures
from labctl.running.descriptions import purpose_of
from labctl.services.inspection import (
    Duration,
    Inspection,
    duration_of_first,
    inspect_jobs,
    outline_of_first,
)
from labctl.services.jobs import QueuedRun, swept
from labctl.services.outlines import Outline
from labctl.storage.labels import Labels

_TYPING_PAUSE = 150  # milliseconds
_SLOW_CHECK = 2000
_MOST_CELLS_REHEARSED = 2**21  # unasked; a copy of a larger array takes gigabytes


class ProcedurePanel(QWidget):
    run_asked = pyqtSignal(list)
    queue_asked = pyqtSignal(list)
    problem = pyqtSignal(str)
    migrated = pyqtSignal(str)

    def __init__(self, station: Station, memory: Memory, labels: Callable[[], Labels]) -> None:
        super().__init__()
        self.preview, self.presets = Preview(), Presets(self._saved, self._present)
        self._station, self._memory, self._labels = station, memory, labels
        self._asked: list[Ticket] = []  # checks and rehearsals of the values in the form
        self._edits = 0  # counts up, so that a late answer is known for one
        self._duration: Duration | None = None
        self._pause = timer(self, _TYPING_PAUSE, self._inspect, once=True)
        self._slow = timer(self, _SLOW_CHECK, self._explain_delay, once=True)
        self._rehearsal: Ticket | None = None
        self._rehearsed = self._is_unchecked = False
        self._is_sound = False  # the values have passed their check
        self._better_bench = ""
        self._old: Saved | None = None  # in the form, and not edited since
        self._unreadable = ""  # why they cannot be used
        self._build()
        self.choose(memory.get("procedure", "iv"))
        self.presets.chosen.connect(self._load_preset)
        station.changed.connect(self._bench_changed)
        station.started.connect(self._make_way)
        station.ended.connect(self._rehearse_if_harmless)

    def _build(self) -> None:
        self.choice, self.sweep, self.sweep_values = ProcedurePicker(), QComboBox(), QLineEdit()
        self.choice.chosen.connect(self.choose)
        self.sweep.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.sweep.setMinimumContentsLength(8)
        self.sweep.currentIndexChanged.connect(self.check_again)
        self.sweep_values.setPlaceholderText("1, 2, 3 or 1:3:5")
        self.sweep_values.setToolTip(
            tip(
                "One run for each value: a list, FIRST:LAST:COUNT or FIRST:LAST:COUNT:log. "
                "Put ; between values that are lists or text."
            )
        )
        self.sweep_values.textChanged.connect(self.check_again)
        self.meaning, self.verdict = label("", "faint", wrap=True), label(wrap=True)
        self._scroll = scrolled(QWidget())
        self.offer = button("", lambda: self._station.connect_to(self._better_bench))
        self.run = button("Run", lambda: self._submit(True), "Ctrl+Enter", "primary")
        self.add = button("Add to queue", lambda: self._submit(False), "Ctrl+Shift+Enter")
        more, menu = button("More", lambda: None), QMenu(self)
        self.more = menu
        add_copy_actions(menu, self.jobs, self._station)
        add_action(menu, "Rehearse for the duration", self._rehearse)
        add_action(menu, "Back to the defaults", lambda: self._load_preset(Saved({})))
        more.setMenu(menu)
        layout = column(
            row(self.choice, self.presets, grow=self.choice),
            self._scroll,
            self.meaning,
            row(label("Vary"), self.sweep, self.sweep_values, grow=self.sweep_values),
            self.verdict,
            self.offer,
            row(self.run, self.add, more, grow=self.run),
            grow=self._scroll,
        )
        self.setLayout(layout)

    def choose(self, name: str, values: Mapping[str, str] | None = None) -> None:
        kinds = all_procedures()
        kind = kinds.get(name, kinds["iv"])
        self.form = Form(kind, with_reasons=False)  # the verdict gives them
        self.form.edited.connect(self._typed)
        self.form.explained.connect(self.meaning.setText)
        self._scroll.setWidget(self.form)
        self.choice.show_kind(kind)
        self.choice.setToolTip(tip(self.form.reworded(inspect.getdoc(kind) or "")))
        self.meaning.setText(self.form.reworded(purpose_of(kind)))
        self._order_tab_key()
        self._suit_bench()
        self._fill(self._saved().last() if values is None else Saved(dict(values)))
        self.sweep.clear()
        self.sweep.addItem("nothing", "")
        for parameter in self.form.fields:
            self.sweep.addItem(self.form.captions[parameter], parameter)
        self._memory.set("procedure", kind.name)

    def jobs(self) -> list[QueuedRun]:
        """Raises Refused if a field cannot be read."""
        if self._old and not self._station.connection:
            raise Refused("These values are from labctl 0.2. Connect a bench to read them.")
        if mistake := self._unreadable or self.form.first_mistake():
            raise Refused(mistake)
        job = QueuedRun(self.form.kind, self.form.values(), self._labels())
        job.expected = self._duration.on_this_bench if self._duration else None
        name = self.sweep.currentData()
        return swept(job, name, self.sweep_values.text()) if name else [job]

    def stop_rehearsing(self) -> None:
        self._edits += 1
        self._pause.stop()
        while self._asked:
            self._asked.pop().stop()

    def _make_way(self) -> None:
        """A rehearsal would take a core from the measurement."""
        if self._rehearsal:
            self._rehearsal.stop()

    def _submit(self, now: bool) -> None:
        try:
            (self.run_asked if now else self.queue_asked).emit(self.jobs())
        except Refused as error:
            self.problem.emit(str(error))

    def _saved(self) -> SavedValues:
        return SavedValues(self._memory, self.form.kind.name)

    def _order_tab_key(self) -> None:
        """A new form would come after every other widget of the window."""
        for before, after in pairwise([self.presets, *self.form.in_tab_order(), self.sweep]):
            QWidget.setTabOrder(before, after)

    def _suit_bench(self) -> None:
        if connection := self._station.connection:
            self.form.suit(connection.spec)

    def _present(self) -> Saved:
        name = self.sweep.currentData()
        return Saved(self.form.values(), sweep=(name, self.sweep_values.text() if name else ""))

    def _load_preset(self, saved: Saved) -> None:
        name, values = saved.sweep
        self.sweep.setCurrentIndex(max(self.sweep.findData(name), 0))
        self.sweep_values.setText(values)
        self._fill(saved)

    def _fill(self, saved: Saved) -> None:
        """What old values applied depends on the device, so each new bench reads them afresh."""
        self._old, self._unreadable = saved if saved.is_old else None, ""
        values, change = saved.values, ""
        if saved.is_old and (connection := self._station.connection):
            try:
                values, change = saved.on(self.form.kind, connection.spec.layout.profile)
            except Refused as error:
                self._unreadable = f"These values are from labctl 0.2. {error}"
        if change and values != self.form.values():
            self.migrated.emit(f"These values were saved earlier. {change}")
        with QSignalBlocker(self.form):
            self.form.fill(values)
        self._saved().keep_last(saved)
        self.check_again()

    def _typed(self) -> None:
        self._old, self._unreadable = None, ""
        self._saved().keep_last(Saved(self.form.values()))
        self.check_again()

    def _bench_changed(self) -> None:
        self._suit_bench()
        if self._old:
            self._fill(self._old)
        else:
            self.check_again()

    def check_again(self) -> None:
        self.stop_rehearsing()
        self._duration, self._rehearsed, self._is_sound = None, False, False
        self.sweep_values.setEnabled(bool(self.sweep.currentData()))
        self._judge(self.form.first_mistake(), "Checking…")
        self._pause.start()

    def showEvent(self, event: object) -> None:  # noqa: N802
        if self._is_unchecked:
            self._pause.start()
        else:
            self._rehearse_if_harmless()

    def _inspect(self) -> None:
        self._is_unchecked = not self.isVisible()
        if self._is_unchecked:  # a rehearsal out of sight would only slow the work in hand
            return
        connection, edits = self._station.connection, self._edits
        try:
            jobs = self.jobs()
        except Refused as error:
            self._judge(str(error))
            return
        if connection is None:
            self._judge("", "Connect a bench to check these values.")
            return

        def done(found: Inspection) -> None:
            if edits == self._edits:
                self._inspected(found, jobs)

        def failed(error: LabctlError) -> None:
            done(Inspection({}, str(error)))

        self._slow.start()
        self._asked.append(self._station.check(inspect_jobs, jobs, done, failed))

    def _explain_delay(self) -> None:
        self.preview.readout.say("Still checking. Data may have to be loaded or downloaded.")

    def _inspected(self, found: Inspection, jobs: list[QueuedRun]) -> None:
        runs = f"{len(jobs)} runs apply" if len(jobs) > 1 else "Applies"
        self._judge(found.problem, f"{runs} {found.exposure}." if found.exposure else "")
        self.form.show_defaults(found.values)
        self._is_sound = found.outline is not None
        if found.outline:
            self._preview(jobs, found.outline)
        self._better_bench = found.better_bench
        self.offer.setText(f"Use {found.better_bench}".replace("&", "&&"))
        self.offer.setVisible(bool(found.better_bench))
        self._rehearse_if_harmless()

    def _preview(self, jobs: list[QueuedRun], declared: Outline) -> None:
        """The declared extremes stand in where the run cannot be tried on the simulated copy."""
        edits = self._edits

        def done(traced: Outline) -> None:
            if edits == self._edits:
                self.preview.present(traced if traced.lines else declared)

        if (
            self._is_harmless()
            and "array" not in self.form.kind.roles
            and jobs[0].kind.name not in NETWORKS
        ):
            asked = self._station.check(
                outline_of_first, jobs, done, lambda _: done(declared), "rehearsals"
            )
            self._asked.append(asked)
        else:
            done(declared)

    def _is_harmless(self) -> bool:
        """A user's own code may reach past the bench, so it runs only when they ask."""
        shape = self._station.connection.array_shape if self._station.connection else None
        is_built_in = self.form.kind.__module__.split(".")[0] in ("procedures", "labctl")
        return is_built_in and math.prod(shape or ()) <= _MOST_CELLS_REHEARSED

    def _rehearse_if_harmless(self) -> None:
        if self._rehearsed or not (self._is_sound and self.isVisible()):
            return
        if self._is_harmless():
            self._rehearse()
        else:
            self.preview.readout.say("For the duration, choose More, then Rehearse.")

    def _rehearse(self) -> None:
        station, edits = self._station, self._edits
        if self._duration or not (station.idle and station.connection and self._is_sound):
            return
        jobs = self.jobs()

        def done(duration: Duration | None) -> None:
            if edits == self._edits:
                self._duration = duration or self._duration
                self._rehearsed = bool(self._duration) or not ticket.stopped
                self.preview.state_duration(self._duration, len(jobs))

        def failed(error: LabctlError) -> None:
            done(None)  # the stand-in device gave up; the real one may not

        self._make_way()
        ticket = station.check(duration_of_first, jobs, done, failed, "rehearsals")
        self._rehearsal = ticket
        self._asked.append(ticket)

    def _judge(self, problem: str, otherwise: str = "") -> None:
        self.verdict.setText(self.form.reworded(problem) or otherwise)
        restyle(self.verdict, "objectName", "problem" if problem else "")
        for each in (self.run, self.add):
            each.setEnabled(not problem)
        self.offer.hide()
        self._slow.stop()
        self.preview.present(None)
        self.preview.readout.say("")
