"""What a recipe would apply on this bench, and the buttons that run it."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QWidget

from instruments.core.errors import Refused
from labctl.comparing.series import counted
from labctl.gui.bench.station import Station
from labctl.gui.plots.requests import LatestRequest
from labctl.gui.recipes.pages import RecipePages
from labctl.gui.widgets import button, column, label, restyle, row, scrolled, timer
from labctl.services.measuring import NO_BENCH, Connection
from labctl.services.queued_recipe import QueuedRecipe
from labctl.services.recipe_checks import RecipeVerdict, verdict_on
from labctl.storage.labels import Labels

_TYPING_PAUSE = 250  # milliseconds


class RunBar(QWidget):
    run_asked = pyqtSignal(QueuedRecipe)
    dry_run_asked = pyqtSignal(QueuedRecipe)
    problem = pyqtSignal(str)

    def __init__(self, station: Station, pages: RecipePages, labels: Callable[[], Labels]) -> None:
        super().__init__()
        self._station, self._pages, self._labels = station, pages, labels
        self._request = LatestRequest(station.computing, "recipe forms", self._judge)
        self._pause = timer(self, _TYPING_PAUSE, self._check, once=True)
        self.verdict = label(wrap=True)
        self.verdict.setAlignment(Qt.AlignmentFlag.AlignTop)
        verdict = scrolled(self.verdict)
        verdict.setFixedHeight(3 * self.fontMetrics().lineSpacing())
        run, dry = partial(self._ask, self.run_asked.emit), self.dry_run_asked.emit
        self.dry = button("Dry run", partial(self._ask, dry, self._for_all), "Nothing is sent")
        self.this = button("Run on this device", partial(run, self._for_this), "As named above")
        self.next = button(
            "Run on the next", partial(run, self._for_next), "Next in the list, or counted up"
        )
        self.all = button("Run on the list", partial(run, self._for_all), "See Devices", "primary")
        self.setLayout(column(verdict, row(self.dry, None, self.this, self.next, self.all)))

    def check_again(self) -> None:
        self._request.withdraw()
        self._judge(self._pages.mistake, "Checking…")
        self._pause.start()

    def _for_all(self) -> QueuedRecipe:
        return self._pages.recipe.for_its_devices(self._labels())

    def _for_this(self) -> QueuedRecipe:
        return self._pages.recipe.for_one_device(self._labels())

    def _for_next(self) -> QueuedRecipe:
        recipe, labels = self._pages.recipe, self._labels()
        return recipe.for_one_device(labels.having({"device": recipe.device_after(labels.device)}))

    def _connection(self) -> Connection:
        if self._station.connection is None:
            raise Refused(NO_BENCH)
        return self._station.connection

    def _ask(
        self, then: Callable[[QueuedRecipe], object], make: Callable[[], QueuedRecipe]
    ) -> None:
        try:
            self._connection()
            then(make())
        except Refused as error:
            self.problem.emit(str(error))

    def _check(self) -> None:
        def done(verdict: RecipeVerdict) -> None:
            on = counted(verdict.devices, "device") if verdict.devices else "the list"
            self.all.setText(f"Run on {on}")
            self._judge("", verdict.text)

        recipe = self._pages.recipe
        if self._pages.mistake or not recipe.draft.top.steps:
            self._judge(self._pages.mistake)
            return
        try:
            given = self._connection(), recipe.draft.text(), recipe.path, self._labels()
        except Refused as error:
            self._judge(str(error))
            return
        self._request.submit(partial(verdict_on, *given), done)

    def _judge(self, problem: str, otherwise: str = "") -> None:
        top = self._pages.recipe.draft.top
        self.verdict.setText(problem or otherwise)
        restyle(self.verdict, "objectName", "problem" if problem else "")
        for each in (self.dry, self.this, self.next):
            each.setEnabled(bool(top.steps) and not problem)
        self.all.setEnabled(self.this.isEnabled() and bool(top.get("devices")))
