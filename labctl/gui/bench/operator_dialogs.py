"""The bench's questions and reminders, as boxes that block nothing else."""

from collections.abc import Callable

from PyQt6.QtCore import QObject, Qt
from PyQt6.QtWidgets import QApplication, QMessageBox, QWidget


class OperatorDialogs:
    def __init__(self, parent: QObject, answer: Callable[[str], None]) -> None:
        self.question: QMessageBox | None = None
        self.reminder: QMessageBox | None = None
        self._window = parent if isinstance(parent, QWidget) else None
        self._answer = answer

    def ask(self, text: str, answers: tuple[str, ...]) -> None:
        """The first answer is the harmless one, which closing the box gives too. With no answers,
        the last question is withdrawn."""
        if withdrawn := self.question:
            self.question = None
            withdrawn.close()
        if not answers:
            return
        box = self.question = _box("labctl is waiting for you", text, self._window)
        roles = QMessageBox.ButtonRole
        buttons = [
            box.addButton(f"&{each.capitalize()}", roles.AcceptRole if place else roles.RejectRole)
            for place, each in enumerate(answers)
        ]
        box.setDefaultButton(buttons[0])

        def finished() -> None:
            box.deleteLater()
            if self.question is not box:
                return
            self.question = None
            chosen = (
                each
                for each, button in zip(answers, buttons, strict=True)
                if button is box.clickedButton()
            )
            self._answer(next(chosen, answers[0]))

        box.finished.connect(finished)
        if self.reminder:
            self.reminder.close()  # it would say the opposite
        box.show()
        QApplication.alert(self._window)

    def remind(self, text: str) -> None:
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
