"""What can be done to the cells that are chosen on the map."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QMenu, QTabWidget, QWidget

from instruments.core.errors import Refused
from labctl.gui.bench.station import Station
from labctl.gui.measure.copying import add_copy_actions
from labctl.gui.measure.form import Form
from labctl.gui.widgets import boxed, button, column, label, row, scrolled
from labctl.services.inspection import Inspection, inspect_jobs
from labctl.services.jobs import LONGEST_SWEEP, QueuedRun
from labctl.storage.labels import Labels
from procedures.arrays.array_map import ArrayMap
from procedures.arrays.program import Program
from procedures.arrays.pulse_cells import PulseCells

_ACTIONS = {"Read": ArrayMap, "Pulse": PulseCells, "Program": Program}
_CHOSEN_ON_THE_MAP = ("cells", "only", "rows", "columns")
_MEASURE = (
    "Runs the form on the first tab once for each chosen cell. This needs a bench whose array "
    "is behind a switch matrix."
)


def cells_text(chosen: NDArray[np.bool_]) -> str:
    """As in 0-15,40."""
    edges = np.flatnonzero(np.diff(chosen.ravel(), prepend=False, append=False))
    firsts, lasts = edges[::2], edges[1::2] - 1
    return ",".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


class CellActions(QWidget):
    run_asked = pyqtSignal(list)
    problem = pyqtSignal(str)

    def __init__(
        self,
        station: Station,
        labels: Callable[[], Labels],
        measurements: Callable[[], list[QueuedRun]],
    ) -> None:
        super().__init__()
        self._station, self._labels, self._measurements = station, labels, measurements
        self._chosen = np.zeros(0, bool)
        self.tabs, self.forms = QTabWidget(), [Form(kind) for kind in _ACTIONS.values()]
        self.tabs.setDocumentMode(True)
        for name, form in zip(_ACTIONS, self.forms, strict=True):
            for field in _CHOSEN_ON_THE_MAP:
                form.hide_field(field)
            form.edited.connect(form.first_mistake)
            self.tabs.addTab(boxed(column(scrolled(form), margin=4)), name)
        self.tabs.addTab(boxed(column(label(_MEASURE, wrap=True), None, margin=4)), "Measure")
        self.tabs.currentChanged.connect(lambda: self.offer(self._chosen))
        self.go = button("", self._act, style="primary")
        self.more, menu = button("More", lambda: None), QMenu(self)
        add_copy_actions(menu, self._jobs, station)
        self.more.setMenu(menu)
        self.setLayout(column(self.tabs, row(self.go, self.more, grow=self.go)))

    def offer(self, chosen: NDArray[np.bool_]) -> None:
        self._chosen, count = chosen, int(np.count_nonzero(chosen))
        verb = self.tabs.tabText(self.tabs.currentIndex())
        self.go.setText(f"{verb} {count:,} cell{'s' * (count != 1)}")
        for each in (self.go, self.more):
            each.setEnabled(count > 0)

    def show_defaults(self) -> None:
        def show(form: Form, found: Inspection) -> None:
            form.show_defaults(found.values)

        for form in self.forms:
            self._station.check(
                inspect_jobs,
                [QueuedRun(form.kind, {"only": "0"})],
                partial(show, form),
                lambda error: self.problem.emit(str(error)),
            )

    def _act(self) -> None:
        try:
            jobs = self._jobs()
        except Refused as error:
            self.problem.emit(str(error))
        else:
            self.run_asked.emit(jobs)

    def _jobs(self) -> list[QueuedRun]:
        if self.tabs.currentIndex() < len(self.forms):
            form = self.forms[self.tabs.currentIndex()]
            return [
                QueuedRun(
                    form.kind, form.values() | {"only": cells_text(self._chosen)}, self._labels()
                )
            ]
        jobs = self._measurements()
        if "cell" not in jobs[0].kind.declared():
            raise Refused(f"{jobs[0].kind.name} does not measure a single cell. Choose another.")
        cells = np.flatnonzero(self._chosen)
        if len(jobs) * len(cells) > LONGEST_SWEEP:
            raise Refused(f"That is over {LONGEST_SWEEP:,} runs. Choose fewer cells.")
        return [job.given("cell", str(cell)) for cell in cells for job in jobs]
