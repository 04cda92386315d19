"""The tab that builds, saves, opens and runs recipes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QTabWidget, QWidget

from instruments.core.errors import Refused
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.questions import QuestionBox
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.recipes.dry_run_view import DryRunView
from labctl.gui.recipes.pages import RecipePages
from labctl.gui.recipes.results_view import ResultsView
from labctl.gui.recipes.run_bar import RunBar
from labctl.gui.widgets import Line, boxed, button, choose_files, column, row, shown_path, split
from labctl.services.jobs import QueuedRun
from labctl.services.queued_recipe import QueuedRecipe
from labctl.services.recipe_file import RecipeFile, new_step, steps_from
from labctl.storage.labels import Labels

_KEPT = "recipes/open"
_PATTERN = "Recipes (*.toml)"


class RecipesTab(QWidget):
    """The open recipe is remembered as it is edited, so that closing the window loses nothing."""

    problem = pyqtSignal(str)
    told = pyqtSignal(str)
    open_asked = pyqtSignal(Path)  # a run
    comparison_asked = pyqtSignal(list)  # of runs
    wants_showing = pyqtSignal()

    def __init__(
        self, station: Station, queue: RunQueue, memory: Memory, labels: Callable[[], Labels]
    ) -> None:
        super().__init__()
        self.question: QuestionBox | None = None
        self._station, self._queue, self._memory, self._labels = station, queue, memory, labels
        self._is_built = False

    @property
    def recipe(self) -> RecipeFile:
        return self.pages.recipe

    def add_steps(self, jobs: Callable[[], list[QueuedRun]]) -> None:
        """At the end of the open recipe. `jobs` may raise Refused."""
        self._build()
        if given := self._given(jobs):
            self.pages.setCurrentIndex(0)
            self.pages.steps.add(steps_from(given))
            count = len(self.recipe.draft.procedure_steps())
            self.told.emit(f"Added to the recipe “{self.recipe.name}”. Its last step is {count}.")

    def save_as_recipe(self, jobs: Callable[[], list[QueuedRun]]) -> None:
        def begin() -> None:
            recipe = RecipeFile()
            for job in given:
                recipe.draft.add(new_step(job.kind.name, job.values))
            self._present(recipe)
            self.choose_where_to_save()

        self._build()
        if given := self._given(jobs):
            self.wants_showing.emit()
            self._if_nothing_is_lost(begin)

    def show_results(self, path: Path) -> None:
        self.wants_showing.emit()
        self.views.setCurrentWidget(self.results)
        self.results.open(path)

    def open(self, path: Path) -> None:
        try:
            recipe = RecipeFile.read(path)
        except Refused as error:
            self.problem.emit(str(error))
            return
        self._if_nothing_is_lost(lambda: self._present(recipe))

    def save(self, path: Path | None = None) -> None:
        if (path := path or self.recipe.path) is None:
            self.choose_where_to_save()
            return
        draft = self.recipe.draft
        try:
            if self.pages.mistake:
                raise Refused(self.pages.mistake)
            self.recipe.save(path)
        except Refused as error:
            self.problem.emit(f"The recipe was not saved. {error}")
            return
        if self.recipe.draft is not draft:
            self.pages.present(self.recipe)
        self._keep()
        self.told.emit(f"Saved {shown_path(path)}")

    def choose_where_to_save(self) -> None:
        name = (self.recipe.path or Path("recipe.toml")).name
        self._choose_file("Save the recipe", self.save, name)

    def check_again(self) -> None:
        """Also after the labels or the bench have changed."""
        if self._is_built and self.isVisible():
            self.run_bar.check_again()

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._build()
        self.run_bar.check_again()

    def _build(self) -> None:
        if self._is_built:
            return
        self._is_built, station = True, self._station
        self.pages, self.title, self.views = RecipePages(station), Line("title"), QTabWidget()
        self.run_bar = RunBar(station, self.pages, self._labels)
        self.results, self.dry_run = ResultsView(station, self._queue), DryRunView(station)
        self.views.setDocumentMode(True)
        self.views.addTab(self.results, "Map")
        self.views.addTab(self.dry_run, "Dry run")
        files = row(
            self.title,
            button("New", lambda: self._if_nothing_is_lost(lambda: self._present(RecipeFile()))),
            button("Open…", lambda: self._choose_file("Open a recipe", self.open)),
            button("Save", self.save),
            button("Save as…", self.choose_where_to_save),
            grow=self.title,
        )
        left = boxed(column(files, self.pages, self.run_bar, grow=self.pages))
        self.setLayout(row(split("recipes", (left, 650), (self.views, 700), grow=None), margin=6))
        for source in (self.pages.steps, self.run_bar, self.results):
            source.problem.connect(self.problem)
        self.results.open_asked.connect(self.open_asked)
        self.results.comparison_asked.connect(self.comparison_asked)
        self.pages.edited.connect(self._edited)
        self.run_bar.run_asked.connect(self._run)
        self.run_bar.dry_run_asked.connect(self._rehearse)
        station.changed.connect(self.check_again)
        station.changed.connect(self.dry_run.forget)
        self._present(self._kept())
        self.results.follow()

    def _given(self, jobs: Callable[[], list[QueuedRun]]) -> list[QueuedRun]:
        try:
            if self.pages.mistake:
                raise Refused(f"Correct the open recipe first. {self.pages.mistake}")
            return jobs()
        except Refused as error:
            self.problem.emit(str(error))
            return []

    def _present(self, recipe: RecipeFile) -> None:
        self.pages.present(recipe)
        self._edited()

    def _edited(self) -> None:
        self._keep()
        self.dry_run.forget()
        self.check_again()

    def _keep(self) -> None:
        recipe = self.recipe
        self.title.say(recipe.name + " (not saved)" * recipe.has_changes)
        self._memory.set(_KEPT, [recipe.draft.text(), str(recipe.path or ""), recipe.saved_text])

    def _kept(self) -> RecipeFile:
        """One that was saved is read again, as its file may have been edited since."""
        text, path, saved_text = self._memory.get(_KEPT, ["", "", ""])
        with suppress(Refused):
            if path and text == saved_text:
                return RecipeFile.read(Path(path))
            return RecipeFile(text, Path(path) if path else None, saved_text)
        return RecipeFile()

    def _if_nothing_is_lost(self, then: Callable[[], object]) -> None:
        def answer(yes: bool) -> None:
            self.question = None
            if yes:
                then()

        if self.question:
            self.question.close()
        if self.recipe.has_changes and self.recipe.draft.text().strip():
            text = f"The recipe “{self.recipe.name}” has changes that are not saved."
            self.question = QuestionBox(self, "Discard them?", text, answer, "&Discard them")
        else:
            then()

    def _choose_file(self, title: str, then: Callable[[Path], object], save_as: str = "") -> None:
        folder = self.recipe.folder if self.recipe.path else self._station.folder
        choose_files(self, title, lambda x: then(x[0]), _PATTERN, save_as=save_as, folder=folder)

    def _run(self, recipe: QueuedRecipe) -> None:
        """A second click must not put the same steps on the same devices again."""
        coming = self._queue.having("checking", "waiting", "running")
        if any(isinstance(job, QueuedRecipe) and job.text == recipe.text for job in coming):
            self.problem.emit("This recipe is under way on these devices already.")
            return
        self.views.setCurrentWidget(self.results)
        self._queue.run([recipe])

    def _rehearse(self, recipe: QueuedRecipe) -> None:
        self.views.setCurrentWidget(self.dry_run)
        self.dry_run.rehearse(recipe)
