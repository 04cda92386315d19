"""Starts the queue's recipes, and keeps up with the one that is running."""

from functools import partial
from uuid import uuid4

from PyQt6.QtCore import QObject, pyqtSignal

from instruments.core.errors import Aborted, LabctlError
from labctl.campaigns.outcomes import Outcomes
from labctl.gui.bench.station import Station
from labctl.services import recipe_runs
from labctl.services.jobs import QueuedRun
from labctl.services.queued_recipe import QueuedRecipe
from labctl.services.recipe_runs import Ending, RecipeBegan, StepNoted, StepReached
from labctl.storage.labels import Labels


class RecipeRunner(QObject):
    """A recipe that is stopped ends as paused, ready to go on from where it was."""

    began = pyqtSignal()
    progressed = pyqtSignal()
    measuring_on = pyqtSignal(Labels)
    ended = pyqtSignal(QueuedRecipe)

    def __init__(self, station: Station) -> None:
        super().__init__(station)
        self.latest: QueuedRecipe | None = None  # that began
        self.outcomes: Outcomes | None = None  # of that one
        self.reached = 0  # the run that it is at, while it goes on
        self._station, self._attempt = station, ""
        station.measuring.news.connect(self._hear)
        station.step_began.connect(self._name_device)

    def start(self, recipe: QueuedRecipe) -> None:
        station, self._attempt, recipe.problem = self._station, uuid4().hex, ""
        assert station.connection
        where = station.connection.spec, station.folder
        task = partial(recipe_runs.run_recipe, recipe, *where, self._attempt)
        station.run_recipe(recipe, task, partial(self._end, recipe), partial(self._stop, recipe))

    def pause(self) -> None:
        if self._station.recipe:
            task = partial(recipe_runs.pause, self._attempt)
            self._station.measuring.submit(task, lambda _: None, lambda _: None, "pauses")

    def _hear(self, news: object) -> None:
        if (recipe := self._station.recipe) is None:
            return
        match news:
            case RecipeBegan(outcomes):
                self.outcomes, recipe.resumes = outcomes, outcomes.folder / "plan.h5"
                self.latest, recipe.runs_planned = recipe, len(outcomes.site_of)
                recipe.runs_done = recipe.runs_planned - outcomes.left_to_do
                self.began.emit()
            case StepReached(run):
                self.reached = run
            case StepNoted(row, folder) if self.outcomes:
                self.outcomes.note(row)
                self.outcomes.folder, recipe.resumes = folder, folder / "plan.h5"
                recipe.runs_done += 1
            case _:
                return
        self.progressed.emit()

    def _name_device(self, job: QueuedRun) -> None:
        if self.outcomes:
            self.measuring_on.emit(self.outcomes.site_of[self.reached].labels)

    def _end(self, recipe: QueuedRecipe, ending: Ending) -> None:
        recipe.state, recipe.resumes, self.reached = "finished", ending.path, 0
        if ending.unfinished:
            recipe.state = "failed"
            recipe.problem = f"Runs of this recipe that did not finish: {ending.unfinished:,}."
            self._station.problem.emit(f"{recipe.problem} The Recipes tab shows which.")
        self.ended.emit(recipe)

    def _stop(self, recipe: QueuedRecipe, error: LabctlError) -> None:
        recipe.state, self.reached = "paused", 0
        if not isinstance(error, Aborted):
            recipe.state, recipe.problem = "failed", str(error)
        self.ended.emit(recipe)
