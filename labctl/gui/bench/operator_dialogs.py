"""Questions and reminders from the bench's thread, as boxes that block nothing else."""

import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from PyQt6.QtCore import QObject, Qt, pyqtSignal
from PyQt6.QtWidgets import QApplication, QMessageBox, QWidget

_POLL = 0.05


class WindowOperator(QObject):
    """`ask` and `tell` are called on the bench's thread."""

    _asked = pyqtSignal(str, tuple, Future)
    _withdrawn = pyqtSignal()
    _told = pyqtSignal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.question: QMessageBox | None = None
        self.reminder: QMessageBox | None = None
        self._window = parent if isinstance(parent, QWidget) else None
        self._asked.connect(self._show_question)
        self._withdrawn.connect(lambda: self.question and self.question.close())
        self._told.connect(self._show_reminder)

    def is_present(self) -> bool:
        return True

    def ask(
        self, question: str, answers: tuple[str, ...], give_up: Callable[[], bool]
    ) -> str | None:
        answer: Future[str] = Future()
        self._asked.emit(question, answers, answer)
        while not give_up():
            with suppress(TimeoutError):
                return answer.result(_POLL)
        self._withdrawn.emit()
        return None

    def tell(self, text: str) -> None:
        print(f"labctl: {text}", file=sys.stderr)
        self._told.emit(text)

    def _show_question(self, text: str, answers: tuple[str, ...], answer: Future[str]) -> None:
        """The first answer is the harmless one, which closing the box gives too."""
        box = self.question = _box("labctl is waiting for you", text, self._window)
        roles = QMessageBox.ButtonRole
        buttons = [
            box.addButton(each.capitalize(), roles.AcceptRole if place else roles.RejectRole)
            for place, each in enumerate(answers)
        ]
        box.setDefaultButton(buttons[0])

        def finished() -> None:
            self.question = None
            box.deleteLater()
            chosen = (
                each
                for each, button in zip(answers, buttons, strict=True)
                if button is box.clickedButton()
            )
            answer.set_result(next(chosen, answers[0]))

        box.finished.connect(finished)
        if self.reminder:
            self.reminder.close()  # it would say the opposite
        box.show()
        QApplication.alert(self._window)

    def _show_reminder(self, text: str) -> None:
        """It has no parent, so it stays when the window closes."""
        if self.reminder:
            self.reminder.close()
        self.reminder = _box("labctl", text, None)
        self.reminder.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose)
        self.reminder.show()


def _box(title: str, text: str, parent: QWidget | None) -> QMessageBox:
    box = QMessageBox(QMessageBox.Icon.Warning, title, "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setWindowModality(Qt.WindowModality.NonModal)
    return box
