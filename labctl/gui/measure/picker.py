"""Choosing a procedure from a list that is grouped and can be searched."""

import inspect

from PyQt6.QtCore import QPoint, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import (
    QFrame,
    QHeaderView,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
)

from labctl.gui.widgets import column, label
from labctl.plugins.procedures import all_procedures
from labctl.running.descriptions import grouped_procedures, purpose_of
from procedures.framework.procedure import Procedure

_SIZE = 440, 520  # pixels
_MOVES = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class ProcedurePicker(QPushButton):
    chosen = pyqtSignal(str)  # the procedure's name

    def __init__(self) -> None:
        super().__init__("Choose a procedure  ▾")
        self.setAccessibleName("Procedure")
        self.setObjectName("title")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.list = _ProcedureList(self)
        self._name = ""
        self.clicked.connect(self._drop_down)

    def show_kind(self, kind: type[Procedure]) -> None:
        self._name = kind.name
        self.setText(kind.presented().title.replace("&", "&&") + "  ▾")

    def _drop_down(self) -> None:
        self.list.move(self.mapToGlobal(QPoint(0, self.height())))
        self.list.open_at(self._name)


class _ProcedureList(QFrame):
    """Typing narrows it to those with every word in their title, group, name or help."""

    def __init__(self, picker: ProcedurePicker) -> None:
        super().__init__(picker, Qt.WindowType.Popup)
        self._picker = picker
        self._rows: dict[str, QTreeWidgetItem] = {}
        self.search, self.tree, self.about = QLineEdit(), QTreeWidget(), label(wrap=True)
        self.search.setPlaceholderText("Search, as in “ferroelectric” or “cycles”")
        self.search.textChanged.connect(self._narrow)
        self.tree.setColumnCount(2)
        self.tree.setHeaderHidden(True)
        self.tree.setRootIsDecorated(False)
        self.tree.setItemsExpandable(False)
        self.tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tree.setMouseTracking(True)
        if header := self.tree.header():
            header.setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.tree.itemClicked.connect(self._choose)
        self.tree.itemEntered.connect(self._explain)
        self.tree.currentItemChanged.connect(self._explain)
        self.about.setMinimumHeight(2 * self.fontMetrics().lineSpacing())
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self.setLayout(column(self.search, self.tree, self.about, grow=self.tree, margin=6))
        self.resize(*_SIZE)

    def open_at(self, name: str) -> None:
        """It is listed afresh, since a plug-in may have been loaded."""
        self._rows = {}
        self.search.clear()
        self.tree.clear()
        for group, kinds in grouped_procedures().items():
            heading = QTreeWidgetItem(self.tree, [group])
            heading.setFlags(Qt.ItemFlag.ItemIsEnabled)
            font = heading.font(0)
            font.setBold(True)
            heading.setFont(0, font)
            for kind in kinds:
                entry = QTreeWidgetItem(heading, [kind.presented().title, kind.name])
                entry.setForeground(1, self.palette().placeholderText())
                self._rows[kind.name] = entry
        self.tree.expandAll()
        self.show()
        self.tree.setCurrentItem(self._rows.get(name))
        self.search.setFocus()

    def listed(self) -> list[str]:
        return [name for name, entry in self._rows.items() if not entry.isHidden()]

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        assert event
        if event.key() in _MOVES:
            self.tree.keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose(self.tree.currentItem())
        else:
            super().keyPressEvent(event)

    def _narrow(self, text: str) -> None:
        words, kinds, ranks = _folded(text).split(), all_procedures(), {}
        for name, entry in self._rows.items():
            shown = kinds[name].presented()
            heading = _folded(f"{name} {shown.title}")
            everything = heading + _folded(f" {shown.group} {inspect.getdoc(kinds[name])}")
            entry.setHidden(not all(word in everything for word in words))
            ranks[name] = words != [_folded(name)], not all(word in heading for word in words)
        groups = [self._rows[name].parent() for name in self.listed()]
        for entry in self._rows.values():
            if group := entry.parent():
                group.setHidden(group not in groups)
        best = min(self.listed(), key=ranks.__getitem__, default="")
        self.tree.setCurrentItem(self._rows.get(best))

    def _explain(self, entry: QTreeWidgetItem | None) -> None:
        kind = all_procedures().get(entry.text(1)) if entry else None
        self.about.setText(purpose_of(kind) if kind else "" if entry else "No procedure matches.")

    def _choose(self, entry: QTreeWidgetItem | None) -> None:
        if entry and entry.text(1):
            self.hide()
            self._picker.chosen.emit(entry.text(1))


def _folded(text: str) -> str:
    """So that `pv` finds the P–V loop."""
    return text.casefold().replace("–", "").replace("-", "")
