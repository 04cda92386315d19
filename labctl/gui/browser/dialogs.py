"""Small windows beside the list of runs. None is modal, so OUTPUTS OFF keeps working."""

from collections.abc import Callable, Mapping
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QPixmap
from PyQt6.QtWidgets import QDialog, QWidget

from labctl.gui.fields import Fields
from labctl.gui.fields_dialog import FieldsDialog
from labctl.gui.widgets import column, label
from labctl.services.viewing.options import Parameters, texts
from procedures.framework.parameters import Flag
from procedures.framework.presentation import Presentation

_LABELS = {
    "sample": "",
    "device": "",
    "operator": "",
    "area": "Such as 25 um2, or 5 x 5 um",
    "thickness": "Such as 10 nm",
    "temperature": "Such as 85 C",
    "x": "The column on the wafer, or a length such as 1.5 mm",
    "y": "The row on the wafer, or a length such as 1.5 mm",
    "notes": "All the notes, to correct them",
}
_NOTE, _NEW_NAME, _NEW_VALUE, _KEEP = "+note", "+name", "+value", "+keep"  # no label has a plus
_CAPTIONS = {_NOTE: "Add a note", _NEW_NAME: "New label", _NEW_VALUE: "Its value"}
_CAPTIONS |= {_KEEP: "Keep the results", "x": "Position X", "y": "Position Y"}


class LabelsDialog(FieldsDialog):
    def __init__(
        self,
        parent: QWidget,
        what: str,
        shared: Mapping[str, str | None],
        store: Callable[[dict[str, str], str, bool], object],
    ) -> None:
        """`store` gets the labels that were changed, a note, and whether to keep the results."""
        parameters: Parameters = texts({_NOTE: "It goes after any notes that a run has"})
        for name in dict.fromkeys([*_LABELS, *shared]):
            differs = shared.get(name, "") is None
            parameters |= texts({name: _LABELS.get(name, "")}, "differs between runs" * differs)
        parameters |= texts({_NEW_NAME: "One word, such as anneal", _NEW_VALUE: "Such as 400 C"})
        keep = "For a run of your own script: none of its results rests on these labels"
        common = tuple(name for name in parameters if name != "notes")
        parameters[_KEEP] = Flag(keep, False)
        fields = Fields(parameters, Presentation(common=common, captions=_CAPTIONS))
        fields.fill({name: text for name, text in shared.items() if text})
        before = fields.values()

        def act() -> None:
            now = fields.values()
            note, keeps = now.pop(_NOTE, ""), now.pop(_KEEP, "") == "true"
            name, value = now.pop(_NEW_NAME, ""), now.pop(_NEW_VALUE, "")
            changes = {e: now.get(e, "") for e in before | now if now.get(e) != before.get(e)}
            store(changes | ({name: value} if name or value else {}), note, keeps)

        text = (
            f"Only what you change is stored in {what}. The file keeps the earlier labels, and "
            "readings never change."
        )
        super().__init__(parent, "Labels and notes", text, fields, ("Store", act))


def show_picture(parent: QWidget, title: str, path: Path) -> QDialog:
    dialog, picture = QDialog(parent), label()
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    smoothly = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    picture.setPixmap(QPixmap(str(path)).scaled(1100, 600, *smoothly))
    dialog.setLayout(column(picture))
    dialog.show()
    return dialog
