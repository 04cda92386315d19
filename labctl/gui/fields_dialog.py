"""Fields in a small window. It is not modal, so OUTPUTS OFF keeps working."""

from collections.abc import Callable

from PyQt6.QtWidgets import QDialog, QWidget

from labctl.gui.fields import Fields
from labctl.gui.widgets import boxed, button, column, label, row, scrolled


class FieldsDialog(QDialog):
    """It stays open until `accept`, so that what was typed is still there after a refusal."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        text: str,
        fields: Fields,
        action: tuple[str, Callable[[], object]],
    ) -> None:
        super().__init__(parent)
        self.fields, self.mistake = fields, label("", "problem", wrap=True)
        self.setWindowTitle(title)
        self.go = button(action[0], lambda: fields.first_mistake() or action[1](), style="primary")
        self.go.setDefault(True)
        page = scrolled(boxed(column(fields, None)))
        buttons = row(None, button("Cancel", self.reject), self.go)
        self.setLayout(column(label(text, wrap=True), page, self.mistake, buttons, margin=10))
        self.resize(430, min(fields.sizeHint().height() + 150, 560))
        self.show()
