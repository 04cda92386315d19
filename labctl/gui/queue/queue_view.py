"""The queue as a table that can be edited while it runs."""

from pathlib import Path
from typing import Any

from PyQt6.QtCore import QAbstractTableModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QFont, QShortcut
from PyQt6.QtWidgets import QHeaderView, QTreeView, QWidget

from instruments.core.errors import Refused
from labctl.gui import theme
from labctl.gui.bench.station import Station
from labctl.gui.fields_dialog import FieldsDialog
from labctl.gui.measure.form import Form
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import (
    as_table,
    button,
    column,
    label,
    row,
    scrolled,
    shown_path,
    timer,
    tip,
)
from labctl.services.inspection import inspect_jobs
from labctl.services.jobs import QueuedRun, settings_in_words
from labctl.services.queued_recipe import Queued

_HEADINGS = ("State", "Measurement", "Sample", "Device", "Settings")
_SETTINGS = 4
_WIDEST = 45  # letters in a column
_ROOT = QModelIndex()
Role = Qt.ItemDataRole


def _settings(job: Queued) -> str:
    if isinstance(job, QueuedRun):
        return settings_in_words(job.kind, job.values) or "Defaults"
    return job.progress or ("Goes on from where it stopped" if job.resumes else "Not begun")


def _file(job: Queued) -> Path | None:
    return job.path if isinstance(job, QueuedRun) else job.resumes


def _heading(job: Queued) -> str:
    return " on ".join(filter(None, (job.title, job.place)))


def _in_full(job: Queued) -> str:
    file = shown_path(path) if (path := _file(job)) else ""
    return "\n".join(filter(None, (_heading(job), job.problem, _settings(job), file)))


class QueueTable(QAbstractTableModel):
    def __init__(self, queue: RunQueue) -> None:
        super().__init__(queue)
        self.jobs: list[Queued] = []
        self._queue = queue

    def catch_up(self) -> None:
        """Selections follow their jobs, wherever those now stand."""
        jobs, count = list(self._queue.jobs), len(self.jobs)
        if len(jobs) > count:
            self.beginInsertRows(_ROOT, count, len(jobs) - 1)
            self.jobs += jobs[count:]
            self.endInsertRows()
        self.layoutAboutToBeChanged.emit()
        places = {job: place for place, job in enumerate(jobs)}
        for index in self.persistentIndexList():
            place = places.get(self.jobs[index.row()], -1)
            self.changePersistentIndex(index, self.index(place, index.column()))
        self.jobs = jobs
        self.layoutChanged.emit()

    def rowCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return 0 if parent.isValid() else len(self.jobs)

    def columnCount(self, parent: QModelIndex = _ROOT) -> int:  # noqa: N802
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:  # noqa: N802
        return _HEADINGS[section] if role == Role.DisplayRole else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        job = self.jobs[index.row()]
        if role == Role.DisplayRole:
            if index.column() == _SETTINGS:
                return (job.problem or _settings(job))[:300]
            texts = job.state.capitalize(), job.title, job.labels.sample, job.labels.device
            return texts[index.column()]
        if role == Role.ToolTipRole:
            return tip(_in_full(job)[:2000])
        if role == Role.FontRole and job.state == "running":
            font = QFont()
            font.setBold(True)
            return font
        if role == Role.ForegroundRole and index.column() == 0:
            colours = theme.current()
            named = {
                "failed": colours.error,
                "finished": colours.good,
                "running": colours.plots.data[0],
            }
            return QColor(named.get(job.state, colours.text))
        return None


class QueueView(QWidget):
    open_asked = pyqtSignal(Path)
    recipe_asked = pyqtSignal(Path)  # to show the results of one
    steps_offered = pyqtSignal(list)  # runs, to be added to the recipe
    retitled = pyqtSignal(str)

    def __init__(self, queue: RunQueue, station: Station) -> None:
        super().__init__()
        self.dialog: FieldsDialog | None = None
        self._queue, self._station = queue, station
        self.table, self.view = QueueTable(queue), QTreeView()
        as_table(self.view)
        self.view.setObjectName("roomy")
        self.view.setModel(self.table)
        self.view.activated.connect(self._open)
        if header := self.view.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.view.setAlternatingRowColors(True)
        self.details = label(wrap=True)
        self.details.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.details.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        details = scrolled(self.details)
        details.setFixedHeight(5 * self.fontMetrics().lineSpacing())
        delete = QShortcut("Del", self.view)
        delete.setContext(Qt.ShortcutContext.WidgetShortcut)
        delete.activated.connect(self._remove)
        self._for_selection = (
            button("Up", lambda: self._move(-1)),
            button("Down", lambda: self._move(1)),
            button("Remove", self._remove, "Take off the list. No file is deleted."),
            button("Add to recipe", self._offer_as_steps, "Make a step of each chosen run"),
        )
        hint = label(
            "Double-click a waiting run to edit it, or a finished one to open it.", "faint"
        )
        clear = button("Clear finished", lambda: queue.remove(queue.having("finished", "aborted")))
        tools = row(hint, None, *self._for_selection, clear)
        self.setLayout(column(tools, self.view, details, grow=self.view, margin=6))
        self._soon = timer(self, 50, self._catch_up, once=True)
        self._shown_running: Queued | None = None
        queue.changed.connect(lambda: self._soon.isActive() or self._soon.start())
        if selection := self.view.selectionModel():
            selection.selectionChanged.connect(self._enable)
        self._enable()

    def selected(self) -> list[Queued]:
        selection = self.view.selectionModel()
        rows = sorted(index.row() for index in selection.selectedRows()) if selection else []
        return [self.table.jobs[place] for place in rows]

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._shown_running = None
        self._catch_up()
        if not (self._shown_running or self.selected()):
            jobs = self.table.jobs
            place = next((n for n, job in enumerate(jobs) if job.pending), len(jobs) - 1)
            self.view.scrollTo(self.table.index(place, 0), QTreeView.ScrollHint.PositionAtCenter)

    def _catch_up(self) -> None:
        self.table.catch_up()
        to_do = sum(job.pending or job.state == "running" for job in self.table.jobs)
        to_do -= bool(self._station.job and self._station.recipe)
        self.retitled.emit(f"Queue ({to_do:,})" if to_do else "Queue")
        if not self.isVisible():
            return
        self._widen_columns()
        running = self._station.job or self._station.recipe
        if running and running is not self._shown_running:
            index = self.table.index(self.table.jobs.index(running), 0)
            self.view.scrollTo(index, QTreeView.ScrollHint.PositionAtCenter)
        self._shown_running = running
        self._enable()

    def _widen_columns(self) -> None:
        """They never shrink, so that rows stay still as their states change."""
        letter = self.fontMetrics().averageCharWidth()
        for place in range(_SETTINGS):
            wanted = min(self.view.sizeHintForColumn(place) + 3 * letter, _WIDEST * letter)
            self.view.setColumnWidth(place, max(wanted, self.view.columnWidth(place)))

    def _enable(self) -> None:
        chosen = self.selected()
        for each in self._for_selection:
            each.setEnabled(bool(chosen))
        subject = chosen[0] if chosen else self._shown_running
        self.details.setText(_in_full(subject)[:10_000] if subject else "")

    def _offer_as_steps(self) -> None:
        self.steps_offered.emit([job for job in self.selected() if isinstance(job, QueuedRun)])

    def _move(self, step: int) -> None:
        for job in self.selected()[::-step]:
            self._queue.move(job, step)

    def _remove(self) -> None:
        self._queue.remove(self.selected())

    def _open(self, index: QModelIndex) -> None:
        job = self.table.jobs[index.row()]
        if not isinstance(job, QueuedRun):
            if job.resumes:
                self.recipe_asked.emit(job.resumes)
        elif job.pending:
            self._edit(job)
        elif job.path and job.state != "running":
            self.open_asked.emit(job.path)

    def _edit(self, job: QueuedRun) -> None:
        def change() -> None:
            try:
                job.kind(None, **form.values())
            except Refused as error:
                dialog.mistake.setText(form.reworded(str(error)))
                return
            dialog.accept()
            if form.values() != job.values:
                self._queue.edit(job, form.values())

        form = Form(job.kind)
        form.fill(job.values)
        if connection := self._station.connection:
            form.suit(connection.spec)
            self._station.check(
                inspect_jobs, [job], lambda found: form.show_defaults(found.values), lambda _: None
            )
        if self.dialog:
            self.dialog.close()
        text = f"{_heading(job)}. An empty field takes its default."
        self.dialog = dialog = FieldsDialog(self, "Edit a run", text, form, ("Change", change))
