"""The queue as a table that can be edited while it runs."""

from pathlib import Path
from typing import Any

from PyQt6.QtCore import QAbstractTableModel, QModelIndex, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QShortcut
from PyQt6.QtWidgets import QHeaderView, QLineEdit, QStyledItemDelegate, QTreeView, QWidget

from instruments.core.errors import Refused
from labctl.gui import theme
from labctl.gui.bench.station import Station
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import as_table, button, column, label, row, timer, tip
from labctl.services.jobs import QueuedRun, read_assignments

_HEADINGS = ("State", "Procedure", "Sample", "Device", "Settings")
_SETTINGS = 4
_ROOT = QModelIndex()
Role = Qt.ItemDataRole


class QueueTable(QAbstractTableModel):
    def __init__(self, queue: RunQueue) -> None:
        super().__init__(queue)
        self.jobs: list[QueuedRun] = []
        self._queue = queue

    def catch_up(self) -> None:
        """Selections and an open editor follow their jobs, wherever those now stand."""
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

    def flags(self, index: QModelIndex) -> Qt.ItemFlag:
        editable = index.column() == _SETTINGS and self.jobs[index.row()].pending
        return super().flags(index) | (Qt.ItemFlag.ItemIsEditable if editable else Qt.ItemFlag(0))

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        job = self.jobs[index.row()]
        if role == Role.DisplayRole:
            if index.column() == _SETTINGS:
                return job.settings_text()[:300] or "defaults"
            return (job.state, job.kind.name, job.labels.sample, job.labels.device)[index.column()]
        if role == Role.EditRole:
            return job.settings_text()
        if role == Role.ToolTipRole:
            return tip(
                "\n".join(filter(None, (job.settings_text(), job.problem, str(job.path or ""))))
            )
        if role == Role.ForegroundRole and index.column() == 0:
            colours = theme.current()
            named = {
                "failed": colours.error,
                "finished": colours.good,
                "running": colours.plots.data[0],
            }
            return QColor(named.get(job.state, colours.text))
        return None

    def setData(self, index: QModelIndex, value: Any, role: int = 2) -> bool:  # noqa: N802
        job = self.jobs[index.row()]
        try:
            values = read_assignments(value)
            job.kind(None, **values)
        except Refused as error:
            self._queue.problem.emit(f"{error} The run was not changed.")
            return False
        if values != job.values:
            self._queue.edit(job, values)
        return True


class _LongEditor(QStyledItemDelegate):
    def setEditorData(self, editor: QWidget | None, index: QModelIndex) -> None:  # noqa: N802
        if isinstance(editor, QLineEdit) and not editor.isModified():
            editor.setMaxLength(2**31 - 1)
            editor.setText(index.data(Role.EditRole))


class QueueView(QWidget):
    open_asked = pyqtSignal(Path)

    def __init__(self, queue: RunQueue, station: Station) -> None:
        super().__init__()
        self._queue, self._station = queue, station
        self.table, self.view = QueueTable(queue), QTreeView()
        as_table(self.view)
        self.view.setModel(self.table)
        self.view.setItemDelegate(_LongEditor(self))
        self.view.doubleClicked.connect(self._open)
        if header := self.view.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
            header.setDefaultSectionSize(20 * self.fontMetrics().averageCharWidth())
        delete = QShortcut("Del", self.view)
        delete.setContext(Qt.ShortcutContext.WidgetShortcut)
        delete.activated.connect(self._remove)
        self._for_selection = (
            button("Up", lambda: self._move(-1)),
            button("Down", lambda: self._move(1)),
            button("Remove", self._remove, "Take off the list. No file is deleted."),
        )
        hint = label(
            "Double-click a run's settings to edit them, or a stored run to open it.", "faint"
        )
        self.setLayout(column(row(hint, None, *self._for_selection), self.view, margin=6))
        self._soon = timer(self, 50, self._catch_up, once=True)
        self._shown_running: QueuedRun | None = None
        queue.changed.connect(lambda: self._soon.isActive() or self._soon.start())
        if selection := self.view.selectionModel():
            selection.selectionChanged.connect(self._enable)
        self._enable()

    def selected(self) -> list[QueuedRun]:
        selection = self.view.selectionModel()
        rows = sorted(index.row() for index in selection.selectedRows()) if selection else []
        return [self.table.jobs[place] for place in rows]

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._shown_running = None
        self._catch_up()

    def _catch_up(self) -> None:
        self.table.catch_up()
        running = self._station.job
        is_editing = self.view.state() == QTreeView.State.EditingState
        if running and running is not self._shown_running and not is_editing:
            self.view.scrollTo(self.table.index(self.table.jobs.index(running), 0))
        self._shown_running = running
        self._enable()

    def _enable(self) -> None:
        for each in self._for_selection:
            each.setEnabled(bool(self.selected()))

    def _move(self, step: int) -> None:
        for job in self.selected()[::-step]:
            self._queue.move(job, step)

    def _remove(self) -> None:
        self._queue.remove(self.selected())

    def _open(self, index: QModelIndex) -> None:
        job = self.table.jobs[index.row()]
        if job.path and job.state != "running":
            self.open_asked.emit(job.path)
