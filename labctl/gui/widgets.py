"""Small parts that every view uses. None of them reads a user's text as markup."""

import html
from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import QObject, Qt, QTimer
from PyQt6.QtGui import QAction
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QFileDialog,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSplitter,
    QTreeView,
    QVBoxLayout,
    QWidget,
)

Part = QWidget | QLayout | None  # None is empty space


def tip(text: str) -> str:
    """Qt guesses whether a tooltip is markup, so every tooltip is made markup."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


def shown_path(path: Path) -> str:
    """In full, with ~ for the home folder."""
    whole, home = path.absolute(), Path.home()
    return str("~" / whole.relative_to(home) if whole.is_relative_to(home) else whole)


def label(text: str = "", style: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setObjectName(style)
    made.setWordWrap(wrap)
    return made


class Line(QLabel):
    """One line of text that loses its middle when there is no room, and never widens a view."""

    def __init__(self, style: str = "") -> None:
        super().__init__()
        self.whole = ""
        self.setObjectName(style)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def say(self, text: str) -> None:
        self.whole = text
        self.setText(
            self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, self.width())
        )

    def resizeEvent(self, event: object) -> None:  # noqa: N802
        self.say(self.whole)


def button(text: str, call: Callable[[], object], hint: str = "", style: str = "") -> QPushButton:
    made = QPushButton(text)
    made.setObjectName(style)
    made.setToolTip(tip(hint))
    made.clicked.connect(lambda: call())
    return made


def add_action(menu: QMenu, text: str, call: Callable[[], object], keys: str = "") -> QAction:
    action = QAction(text, menu)
    action.setShortcut(keys)
    action.triggered.connect(lambda: call())
    menu.addAction(action)
    return action


def timer(
    parent: QObject, milliseconds: int, call: Callable[[], object], once: bool = False
) -> QTimer:
    made = QTimer(parent)
    made.setInterval(milliseconds)
    made.setSingleShot(once)
    made.timeout.connect(call)
    return made


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet looks at."""
    if widget.property(name) != value and (style := widget.style()):
        widget.setProperty(name, value)
        style.unpolish(widget)
        style.polish(widget)


def row(*parts: Part, grow: Part = None, margin: int = 0) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts, grow, margin)


def column(*parts: Part, grow: Part = None, margin: int = 0) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, grow, margin)


def _filled(box: QBoxLayout, parts: tuple[Part, ...], grow: Part, margin: int) -> QBoxLayout:
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(5)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part, int(part is grow))
        else:
            box.addWidget(part, int(part is grow))
    return box


def boxed(layout: QLayout) -> QWidget:
    box = QWidget()
    box.setLayout(layout)
    return box


def scrolled(widget: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    return area


def split(
    name: str, *parts: tuple[QWidget, int], down: bool = False, grow: int | None = 0
) -> QSplitter:
    """Each part comes with its first size. The window remembers the sizes under `name`. More room
    goes to the part at `grow`, or with None to all."""
    splitter = QSplitter(Qt.Orientation.Vertical if down else Qt.Orientation.Horizontal)
    splitter.setObjectName(name)
    splitter.setChildrenCollapsible(False)
    splitter.setHandleWidth(7)
    for widget, _ in parts:
        splitter.addWidget(widget)
    for place in range(len(parts)) if grow is None else [grow]:
        splitter.setStretchFactor(place, 1)
    splitter.setSizes([size for _, size in parts])
    return splitter


def as_table(view: QTreeView) -> None:
    view.setRootIsDecorated(False)
    view.setUniformRowHeights(True)
    view.setAllColumnsShowFocus(True)
    view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)


def choose_files(
    parent: QWidget,
    title: str,
    then: Callable[[list[Path]], object],
    pattern: str = "",
    mode: QFileDialog.FileMode = QFileDialog.FileMode.ExistingFile,
    save_as: str = "",
    extra: tuple[str, QWidget] | None = None,
    folder: Path | None = None,
) -> None:
    """Neither modal nor the system's own, either of which would keep OUTPUTS OFF from working."""
    dialog = QFileDialog(parent, title, str(folder or ""), pattern)
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(QFileDialog.FileMode.AnyFile if save_as else mode)
    if save_as:
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(Path(save_as).suffix)
        dialog.selectFile(save_as)
    if extra and isinstance(grid := dialog.layout(), QGridLayout):
        last = grid.rowCount()
        grid.addWidget(label(extra[0]), last, 0)
        grid.addWidget(extra[1], last, 1)
    dialog.filesSelected.connect(lambda names: then([Path(name) for name in names]))
    dialog.show()
