"""A question with two answers, in a box that leaves OUTPUTS OFF working."""

from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QMessageBox, QWidget


class QuestionBox(QMessageBox):
    """Enter, Esc and closing the box all mean no."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        text: str,
        answer: Callable[[bool], object],
        yes: str,
        no: str = "Cancel",
    ) -> None:
        super().__init__(QMessageBox.Icon.Warning, title, "", parent=parent)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.no = self.addButton(no, QMessageBox.ButtonRole.RejectRole)
        self.yes = self.addButton(yes, QMessageBox.ButtonRole.AcceptRole)
        self.setDefaultButton(self.no)
        self.setWindowModality(Qt.WindowModality.NonModal)
        self.finished.connect(self.deleteLater)
        self.finished.connect(lambda: answer(self.clickedButton() is self.yes))
        self.show()

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        """Qt would take a bare S for Alt+S, so a key pressed twice would answer yes."""
        if event and (
            not event.text().isalpha() or event.modifiers() & Qt.KeyboardModifier.AltModifier
        ):
            super().keyPressEvent(event)
