"""The file itself, for what the other pages have no field for."""

from PyQt6.QtGui import QFontDatabase
from PyQt6.QtWidgets import QLayout, QPlainTextEdit

from labctl.gui.setting_up.page import Page
from labctl.gui.widgets import column


class TextPage(Page):
    title = "File text"
    purpose = "The whole file. The lines of an array and the rarer settings are changed here."
    needs_toml = False

    def build(self) -> QLayout:
        self.text = QPlainTextEdit()
        self.text.setPlainText(self.editor.draft.text)
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text.textChanged.connect(self._take)
        return column(self.text)

    def _take(self) -> None:
        self.editor.change(lambda draft: draft.rewrite(self.text.toPlainText()))
