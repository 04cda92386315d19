"""The devices that a recipe is run on: typed, counted up, as a grid, or from a CSV file."""

from pathlib import Path

from PyQt6.QtCore import QSignalBlocker, pyqtSignal
from PyQt6.QtWidgets import QLineEdit, QPlainTextEdit, QSpinBox, QWidget

from instruments.core.errors import Refused
from labctl.campaigns.device_lists import DeviceRow, read_devices
from labctl.campaigns.device_names import MOST_DEVICES, counted_up, grid_of_devices, typed_names
from labctl.gui.widgets import button, choose_files, column, label, restyle, row
from labctl.services.recipe_file import RecipeFile, name_from, set_devices


def _number(name: str, value: int) -> QSpinBox:
    box = QSpinBox()
    box.setAccessibleName(name)
    box.setRange(1, MOST_DEVICES)
    box.setValue(value)
    return box


class DevicesPage(QWidget):
    edited = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.mistake = ""  # in the names as they are typed, which the recipe then does not hold
        self._recipe, self._known = RecipeFile(), list[DeviceRow]()
        self.names, self.about, self.first = QPlainTextEdit(), label(wrap=True), QLineEdit("A1")
        self.names.setAccessibleName("Devices")
        self.names.setPlaceholderText("Type their names, such as A1, A2, B1..B8")
        self.names.setTabChangesFocus(True)
        self.names.textChanged.connect(self._typed)
        self.first.setAccessibleName("First name")
        self.count, self.rows = _number("Count", 5), _number("Rows", 4)
        self.columns = _number("Columns", 4)
        self.count_up = button("Count up", self._count_up)
        self.grid = button("Make a grid", self._make_grid, "Named r1c1 and so on, row by row")
        sheet = button("From a CSV file…", self._choose_sheet, "With areas, positions and labels")
        layout = column(
            label("Devices, in the order that you probe them", "title"),
            self.names,
            self.about,
            row(self.count, label("names from"), self.first, self.count_up, grow=self.first),
            row(self.rows, label("rows of"), self.columns, self.grid, None),
            row(sheet, None),
            grow=self.names,
            margin=6,
        )
        self.setLayout(layout)

    def present(self, recipe: RecipeFile) -> None:
        self._recipe, self._known, self.mistake = recipe, [], ""
        try:
            self._known = recipe.listed_devices()
            self._describe()
        except Refused as error:
            self._say(str(error), wrong=True)
        with QSignalBlocker(self.names):
            self.names.setPlainText(", ".join(str(row.get("device", "")) for row in self._known))

    def use_sheet(self, path: Path) -> None:
        try:
            read_devices(path)
        except Refused as error:
            self._say(str(error), wrong=True)
            return
        self._recipe.draft.top.set("devices", name_from(self._recipe.folder, path))
        self._replaced()

    def _choose_sheet(self) -> None:
        pattern = "Lists (*.csv *.txt *.tsv);;All files (*)"
        choose_files(self, "A list of devices", lambda paths: self.use_sheet(paths[0]), pattern)

    def _count_up(self) -> None:
        names = counted_up(self.first.text().strip(), self.count.value())
        set_devices(self._recipe.draft.top, [{"device": name} for name in names])
        self._replaced()

    def _make_grid(self) -> None:
        try:
            rows = grid_of_devices(self.rows.value(), self.columns.value())
        except Refused as error:
            self._say(str(error), wrong=True)
            return
        set_devices(self._recipe.draft.top, rows)
        self._replaced()

    def _replaced(self) -> None:
        self.present(self._recipe)
        self.edited.emit()

    def _typed(self) -> None:
        """A device that was listed before keeps its labels."""
        known = {str(row.get("device", "")): row for row in self._known}
        try:
            if len(known) < len(self._known) or any(typed_names(n) != [n] for n in known):
                raise Refused("These names cannot be told apart here. Edit the list in its file.")
            names = typed_names(self.names.toPlainText())
            set_devices(self._recipe.draft.top, [known.get(n, {"device": n}) for n in names])
            self.mistake = ""
            self._describe()
        except Refused as error:
            self.mistake = str(error)
            self._say(self.mistake, wrong=True)
        self.edited.emit()

    def _describe(self) -> None:
        rows, sheet = self._recipe.listed_devices(), self._recipe.draft.top.get("devices")
        labels = ", ".join(dict.fromkeys(key for row in rows for key in row if key != "device"))
        text = f"{len(rows):,} listed" + f", from {sheet}" * isinstance(sheet, str)
        self._say(text + f", with the labels {labels}" * bool(labels) + ".", wrong=False)

    def _say(self, text: str, wrong: bool) -> None:
        self.about.setText(text)
        restyle(self.about, "objectName", "problem" if wrong else "faint")
