"""The pages on which a recipe is edited: its steps, devices, settings and text."""

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtGui import QFontDatabase
from PyQt6.QtWidgets import QPlainTextEdit, QTabWidget, QWidget

from instruments.core.errors import Refused
from labctl.campaigns.plan_draft import PlanDraft
from labctl.gui.bench.station import Station
from labctl.gui.recipes.devices_page import DevicesPage
from labctl.gui.recipes.settings_page import SettingsPage
from labctl.gui.recipes.step_editor import StepEditor
from labctl.gui.recipes.step_list import StepList
from labctl.gui.widgets import boxed, column, label, split
from labctl.services.recipe_file import RecipeFile

_NO_STEP = (
    "Add a step, or open a recipe.\n\nSteps also come from Save as a recipe on the Hands-on tab, "
    "and from Add to recipe on the Measure and Queue tabs."
)


class RecipePages(QTabWidget):
    """Each page reads the recipe when it comes into view, and writes each change at once."""

    edited = pyqtSignal()

    def __init__(self, station: Station) -> None:
        super().__init__()
        self.recipe, self._station, self._text_mistake = RecipeFile(), station, ""
        self.steps, self.devices, self.settings = StepList(), DevicesPage(), SettingsPage()
        self.text, self._holder = QPlainTextEdit(), column(margin=4)
        self.editor: QWidget = QWidget()
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.text.setAccessibleName("The recipe's file")
        self.text.textChanged.connect(self._read_text)
        self.addTab(
            split("steps", (self.steps, 270), (boxed(self._holder), 350), grow=None), "Steps"
        )
        self.addTab(self.devices, "Devices")
        self.addTab(self.settings, "Settings")
        self.addTab(self.text, "Text")
        self.setDocumentMode(True)
        self.steps.chosen.connect(self.show_step)
        for page in (self.steps, self.devices, self.settings):
            page.edited.connect(self.edited)
        self.currentChanged.connect(self._show_page)

    @property
    def mistake(self) -> str:
        """In something that was typed, and that the recipe therefore does not hold."""
        return self._text_mistake or self.devices.mistake

    def present(self, recipe: RecipeFile) -> None:
        self.recipe, self._text_mistake = recipe, ""
        self.steps.present(recipe.draft)
        self.devices.mistake = ""
        self._show_page()

    def show_step(self) -> None:
        step, draft = self.steps.current(), self.recipe.draft
        self.editor.hide()
        self.editor.deleteLater()
        if step is None:
            self.editor = boxed(column(label(_NO_STEP, "faint", wrap=True), None, margin=6))
        else:
            self.editor = editor = StepEditor(step, step not in draft.top.steps, self._station)
            editor.edited.connect(self.steps.reword)
            editor.edited.connect(self.edited)
            editor.reshaped.connect(self.show_step)
        self._holder.addWidget(self.editor)

    def _show_page(self) -> None:
        page = self.currentWidget()
        for place in range(self.count()):
            self.setTabEnabled(place, not self._text_mistake or self.widget(place) is self.text)
        if page is self.devices and not self.devices.mistake:
            self.devices.present(self.recipe)
        elif page is self.settings:
            self.settings.present(self.recipe.draft.top)
        elif page is self.text and not self._text_mistake:
            with QSignalBlocker(self.text):
                self.text.setPlainText(self.recipe.draft.text())

    def _read_text(self) -> None:
        """While it is no TOML, the other pages are shut, as they would show the last good text."""
        try:
            self.recipe.draft, self._text_mistake = PlanDraft(self.text.toPlainText()), ""
            self.steps.present(self.recipe.draft)
            self.devices.mistake = ""
        except Refused as error:
            self._text_mistake = str(error)
        for place in range(self.indexOf(self.text)):
            self.setTabEnabled(place, not self._text_mistake)
        self.edited.emit()
