"""A recipe's steps, with the buttons that add, order and repeat them."""

from PyQt6.QtCore import QModelIndex, QSignalBlocker, QSize, Qt, pyqtSignal
from PyQt6.QtGui import QFont, QPainter, QShortcut
from PyQt6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from instruments.core.errors import Refused
from labctl.campaigns.plan_draft import Block, PlanDraft
from labctl.gui.measure.picker import ProcedurePicker
from labctl.gui.widgets import button, column, row, tip
from labctl.services.recipe_file import new_step, step_in_words

_PADDING, _INDENT = 5, 16  # pixels
_IN_A_LOOP = Qt.ItemDataRole.UserRole


class _TwoLines(QStyledItemDelegate):
    """A bold title over its settings. A bar marks the steps of a loop."""

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex) -> QSize:  # noqa: N802
        return QSize(0, 2 * (option.fontMetrics.height() + _PADDING))

    def paint(
        self, painter: QPainter | None, option: QStyleOptionViewItem, index: QModelIndex
    ) -> None:
        assert painter
        colours, area = option.palette, option.rect
        inks = colours.text(), colours.placeholderText()
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(area, colours.highlight())
            inks = colours.highlightedText(), colours.highlightedText()
        if index.data(_IN_A_LOOP):
            painter.fillRect(area.left() + 2 * _PADDING, area.top(), 2, area.height(), inks[1])
            area = area.adjusted(_INDENT, 0, 0, 0)
        area = area.adjusted(_PADDING, _PADDING, -_PADDING, 0)
        for place, text in enumerate(index.data().split("\n", 1)):
            font = QFont(option.font)
            font.setBold(not place)
            painter.setFont(font)
            painter.setPen(inks[place].color())
            fitting = painter.fontMetrics().elidedText(text, option.textElideMode, area.width())
            line = area.adjusted(0, place * option.fontMetrics.height(), 0, 0)
            painter.drawText(line, Qt.TextFlag.TextSingleLine, fitting)
        painter.restore()


class StepList(QWidget):
    edited = pyqtSignal()
    chosen = pyqtSignal()
    problem = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self._draft, self._blocks = PlanDraft(), list[Block]()
        self.list, self.picker = QListWidget(), ProcedurePicker()
        self.list.setAccessibleName("Steps")
        self.list.setItemDelegate(_TwoLines(self))
        self.list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.itemSelectionChanged.connect(self._choose)
        self.picker.setText("Add a step  ▾")
        self.picker.chosen.connect(lambda name: self.add([new_step(name)], self.current()))
        self.up = button("Up", lambda: self._move(-1), "Also into a loop, and out of it")
        self.down = button("Down", lambda: self._move(1), "Also into a loop, and out of it")
        self.copy = button("Copy", self._copy)
        self.loop = button("Loop", self._loop, "Repeat the chosen steps in turn")
        self.remove = button("Remove", self._remove, "Removing a loop keeps its steps")
        self._tools = self.up, self.down, self.copy, self.loop, self.remove
        for each in self._tools:
            each.setMinimumWidth(self.fontMetrics().horizontalAdvance(each.text()) + 14)
        delete = QShortcut("Del", self.list)
        delete.setContext(Qt.ShortcutContext.WidgetShortcut)
        delete.activated.connect(self._remove)
        self.setLayout(column(self.picker, self.list, row(*self._tools), grow=self.list, margin=4))

    def present(self, draft: PlanDraft) -> None:
        self._draft = draft
        self._fill(draft.top.steps[:1])

    def selected(self) -> list[Block]:
        rows = sorted(index.row() for index in self.list.selectedIndexes())
        return [self._blocks[place] for place in rows]

    def current(self) -> Block | None:
        return next(reversed(self.selected()), None)

    def add(self, steps: list[Block], after: Block | None = None) -> None:
        for step in steps:
            self._draft.add(step, after)
            after = step
        self._changed(steps[-1:])

    def reword(self) -> None:
        numbers = {step: f"{n}  " for n, step in enumerate(self._draft.procedure_steps(), 1)}
        for place, step in enumerate(self._blocks):
            title, settings = step_in_words(step)
            if item := self.list.item(place):
                item.setText(f"{numbers.get(step, '')}{title}\n{settings}")
                item.setToolTip(tip(item.text().replace(" · ", "\n")))

    def _fill(self, chosen: list[Block]) -> None:
        top = self._draft.top.steps
        with QSignalBlocker(self.list):
            self.list.clear()
            self._blocks = [each for step in top for each in (step, *step.steps)]
            for step in self._blocks:
                item = QListWidgetItem("\n", self.list)
                item.setData(_IN_A_LOOP, step not in top)
                if step in chosen[:1]:
                    self.list.setCurrentItem(item)
                item.setSelected(step in chosen)
        self.reword()
        self._choose()

    def _changed(self, chosen: list[Block]) -> None:
        self._fill(chosen)
        self.edited.emit()

    def _choose(self) -> None:
        for each in self._tools:
            each.setEnabled(bool(self.selected()))
        self.chosen.emit()

    def _outermost(self) -> list[Block]:
        """A chosen loop takes its steps along."""
        chosen = self.selected()
        return [step for step in chosen if self._draft.holder_of(step) not in chosen]

    def _move(self, by: int) -> None:
        steps, top = self._outermost()[::-by], self._draft.top.steps
        if steps and steps[0] is not top[0 if by < 0 else -1]:
            for step in steps:
                self._draft.move(step, by)
            self._changed(self.selected())

    def _copy(self) -> None:
        steps = self._outermost()
        holder = self._draft.holder_of(steps[-1])
        leaves_loop = holder is not self._draft.top and any(each.get("repeat") for each in steps)
        self.add([step.copy() for step in steps], holder if leaves_loop else steps[-1])

    def _loop(self) -> None:
        try:
            self._changed([self._draft.repeat_together(self.selected())])
        except Refused as error:
            self.problem.emit(str(error))

    def _remove(self) -> None:
        place = self.list.currentRow()
        for step in self.selected():
            self._draft.remove(step)
        left = [each for step in self._draft.top.steps for each in (step, *step.steps)]
        self._changed(left[place : place + 1] or left[-1:])
