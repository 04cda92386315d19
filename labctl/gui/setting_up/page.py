"""What the guide's pages share: fields for a bench file's values, and being built afresh."""

from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import (
    QApplication,
    QComboBox,
    QFrame,
    QGridLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QScrollArea,
    QWidget,
)

from labctl.benches.setting_up.entries import Entry
from labctl.gui.setting_up.editor import Editor
from labctl.gui.widgets import boxed, column, label, restyle, tip

FIELD_WIDTH = 125
_UNDER_BANNERS = 60  # pixels, so that the last row can be scrolled clear of a message


class Options(QComboBox):
    """A list that scrolling the page cannot change."""

    def __init__(self, texts: dict[str, object], chosen: object = None) -> None:
        """`texts` gives the value that each stands for."""
        super().__init__()
        for text, value in texts.items():
            self.addItem(text, value)
        self.setCurrentIndex(next((n for n, v in enumerate(texts.values()) if v == chosen), 0))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def wheelEvent(self, event: object) -> None:  # noqa: N802
        event.ignore()  # type: ignore[attr-defined]


class Page(QScrollArea):
    title = ""
    purpose = ""
    needs_toml = True

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor
        self.fields: dict[str, QLineEdit | Options] = {}  # by each entry's key
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        editor.rearranged.connect(self.rebuild)

    def build(self) -> QLayout:
        raise NotImplementedError

    def showEvent(self, event: object) -> None:  # noqa: N802
        self.rebuild()

    def rebuild(self) -> None:
        if not self.isVisible():
            return
        self.fields, position = {}, self.verticalScrollBar()
        place = position.value() if position else 0
        if self.isAncestorOf(QApplication.focusWidget()):
            self.setFocus()  # or the keyboard would pass to the list of benches
        if self.needs_toml and not self.editor.draft.is_toml:
            content: QLayout = column(label("Mend this file under File text first."), None)
        else:
            content = self.build()
        content.setContentsMargins(0, 4, 8, _UNDER_BANNERS)
        if old := self.takeWidget():
            old.deleteLater()  # one of its buttons may be what called
        self.setWidget(boxed(content))
        if position:
            position.setValue(place)

    def field(self, entry: Entry, placeholder: str = "", width: int = FIELD_WIDTH) -> QWidget:
        text = entry.text_in(self.editor.draft)
        made: QLineEdit | Options
        if entry.choices:
            usual = entry.default or ("no" if len(entry.choices) == 1 else "")
            texts = dict.fromkeys(filter(None, [*entry.choices, text]))
            made = Options({usual: ""} | {each: each for each in texts if each != usual}, text)
            made.activated.connect(lambda _: self._enter(entry, made.currentData()))  # type: ignore[union-attr]
        else:
            made = QLineEdit(text)
            made.setPlaceholderText(placeholder or entry.default)
            made.textEdited.connect(partial(self._enter, entry))
            made.editingFinished.connect(partial(self._tidy, entry, made))
            self._tidy(entry, made)
        made.setFixedWidth(width)
        made.setAccessibleName(entry.caption)
        self.fields[entry.key] = made
        return made

    def captioned(self, entries: list[Entry], across: int, width: int = FIELD_WIDTH) -> QLayout:
        rows: list[list[QWidget | str | None]] = [[] for _ in range(0, len(entries), across)]
        for number, entry in enumerate(entries):
            rows[number // across] += [entry.caption, self.field(entry, width=width)]
        return grid(rows)

    def _enter(self, entry: Entry, text: str) -> None:
        self.editor.change(lambda draft: entry.enter(draft, text))

    def _tidy(self, entry: Entry, field: QLineEdit) -> None:
        """Show the value as it was understood."""
        mistake = entry.mistake_in(field.text())
        restyle(field, "wrong", bool(mistake))
        field.setToolTip(tip(mistake))
        if entry.unit and not mistake:
            field.setText(entry.text_in(self.editor.draft))


def grid(rows: list[list[QWidget | str | None]]) -> QGridLayout:
    """Text becomes a label. The spare width goes to the right."""
    made = QGridLayout()
    made.setHorizontalSpacing(10)
    made.setVerticalSpacing(4)
    for down, cells in enumerate(rows):
        for along, cell in enumerate(cells):
            if cell is not None:
                made.addWidget(label(cell) if isinstance(cell, str) else cell, down, along)
    made.setColumnStretch(made.columnCount(), 1)
    return made


def heading(text: str) -> QLabel:
    made = label(text, "title")
    made.setContentsMargins(0, 10, 0, 0)
    return made


def hint(text: str) -> QLabel:
    return label(text, "faint", wrap=True)
