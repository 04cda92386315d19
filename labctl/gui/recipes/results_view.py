"""What a recipe has found: a map of its devices, and the runs of the chosen one."""

import math
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtWidgets import QComboBox, QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from instruments.core.errors import LabctlError
from labctl.analysis.key_results import key_results_in
from labctl.analysis.wording import origin
from labctl.campaigns.outcomes import MappedResult, Outcomes, Site, Stage, places_of
from labctl.gui import theme
from labctl.gui.bench.station import Station
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.recipes.device_map import DeviceMap, DeviceTile, Key
from labctl.gui.widgets import (
    Line,
    as_table,
    button,
    choose_files,
    column,
    label,
    row,
    split,
    timer,
    tip,
)
from labctl.plugins.procedures import all_procedures
from labctl.services.jobs import settings_in_words
from labctl.services.queued_recipe import QueuedRecipe
from labctl.services.recipe_checks import stored_campaign
from labctl.services.recipe_file import title_of_procedure

_PROGRESS = "Progress"
_REDRAW = 200  # milliseconds
_MOST_LISTED = 300  # runs of a device, and steps to choose from
_FILE = Qt.ItemDataRole.UserRole


def _stage_in_words(stage: Stage) -> str:
    kind = all_procedures().get(stage.procedure)
    varied = settings_in_words(kind, dict(stage.varied)) if kind else ""
    return f"{stage.position}  {title_of_procedure(stage.procedure)}" + f" · {varied}" * bool(
        varied
    )


class ResultsView(QWidget):
    open_asked = pyqtSignal(Path)
    comparison_asked = pyqtSignal(list)
    problem = pyqtSignal(str)

    def __init__(self, station: Station, queue: RunQueue) -> None:
        super().__init__()
        self.outcomes: Outcomes | None = None
        self._recipe: QueuedRecipe | None = None
        self._station, self._queue = station, queue
        self._stages: list[Stage] = []
        self._findings: list[MappedResult] = []
        self._places: list[tuple[int, int]] | None = None
        self._is_users_choice = False  # of the colours, or else they follow the results
        self._listed: object = None
        self._soon = timer(self, _REDRAW, self._refresh, once=True)
        self._build()
        queue.recipes.began.connect(self.follow)
        queue.changed.connect(lambda: self._soon.isActive() or self._soon.start())

    def _build(self) -> None:
        self.heading, self.map, self.runs = Line("title"), DeviceMap(), QTreeWidget()
        self.heading.say("Run a recipe, and its devices appear here.")
        self.stage, self.finding = QComboBox(), QComboBox()
        for name, box in (("Step", self.stage), ("Result", self.finding)):
            box.setAccessibleName(name)
            box.setSizeAdjustPolicy(box.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
            box.setMaxVisibleItems(25)
            box.activated.connect(self._choose_colours)
        self.resume = button("Resume", self._resume, "Go on from where it stopped")
        self.compare = button("Compare", self._compare, "Compare this step's runs in the Runs tab")
        for each in (self.resume, self.compare):
            each.setEnabled(False)
        earlier = button("Earlier results…", self._choose_earlier, "Choose a recipe's plan.h5")
        self.map.chosen.connect(self._choose_site)
        as_table(self.runs)
        self.runs.setObjectName("roomy")
        self.runs.setHeaderLabels(["Step", "State", "Results"])
        if header := self.runs.header():
            header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.runs.itemActivated.connect(self._open_run)
        colours = row(label("Colour by"))
        colours.addWidget(self.finding, 2)
        colours.addWidget(label("of step"))
        colours.addWidget(self.stage, 3)
        colours.addWidget(self.compare)
        parts = split("recipe results", (self.map, 300), (self.runs, 140), down=True)
        heading = row(self.heading, self.resume, earlier, grow=self.heading)
        self.setLayout(column(heading, colours, parts, grow=parts, margin=6))

    def follow(self) -> None:
        """Show the recipe that ran last."""
        if (recipe := self._queue.recipes.latest) and (outcomes := self._queue.recipes.outcomes):
            self._present(recipe, outcomes)

    def open(self, path: Path) -> None:
        def failed(error: LabctlError) -> None:
            self.problem.emit(str(error))

        latest = self._queue.recipes.outcomes
        if latest and latest.folder.resolve() == path.resolve().parent:
            self.follow()
        else:
            task = partial(stored_campaign, path)
            self._station.computing.compute(task, lambda x: self._present(*x), failed, "campaigns")

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._refresh()

    def _present(self, recipe: QueuedRecipe, outcomes: Outcomes) -> None:
        stages = list(outcomes.findings)[:_MOST_LISTED]
        if stages != self._stages:
            self._stages, self._findings, self._is_users_choice = stages, [], False
            self.finding.clear()
            self.stage.clear()
            self.stage.addItems(map(_stage_in_words, stages))
        self._recipe, self.outcomes, self._places = recipe, outcomes, places_of(outcomes.sites)
        self.map.selected = -1
        self._refresh()

    def _refresh(self) -> None:
        if not (self.outcomes and self._recipe and self.isVisible()):
            return
        outcomes, runner = self.outcomes, self._queue.recipes
        counts = ", ".join(f"{n:,} {s}" for s, n in outcomes.statuses(outcomes.site_of).items())
        self.heading.say(f"{self._recipe.name} ({origin(outcomes.simulated)}): {counts}")
        self.heading.setToolTip(tip(str(outcomes.folder)))
        is_queued = any(job.state != "paused" for job in self._entries())
        self.resume.setEnabled(bool(outcomes.left_to_do) and not is_queued)
        probed = outcomes.site_of.get(runner.reached) if runner.outcomes is outcomes else None
        self.map.probed = outcomes.sites.index(probed) if probed else -1
        self._offer_findings(outcomes)
        self._colour(outcomes)
        self.compare.setEnabled(bool(outcomes.findings[self._chosen_stage()]))
        self._list_runs(
            outcomes, outcomes.sites[self.map.selected] if self.map.selected >= 0 else probed
        )

    def _offer_findings(self, outcomes: Outcomes) -> None:
        wanted = dict(enumerate(self._findings, 1)).get(self.finding.currentIndex())
        if not self._is_users_choice and (best := outcomes.key_result(self._stages)):
            self.stage.setCurrentIndex(self._stages.index(best[0]))
            wanted = best[1]
        findings = list(outcomes.findings[self._chosen_stage()])
        findings += [wanted] if wanted and not findings else []  # until that step has run
        with QSignalBlocker(self.finding):
            if findings != self._findings or not self.finding.count():
                self._findings = findings
                self.finding.clear()
                self.finding.addItems([_PROGRESS, *(each.words for each in findings)])
            self.finding.setCurrentIndex(findings.index(wanted) + 1 if wanted in findings else 0)

    def _colour(self, outcomes: Outcomes) -> None:
        if not (place := self.finding.currentIndex()):
            tiles = [_progress_tile(outcomes, site) for site in outcomes.sites]
            self.map.present(tiles, self._places, None)
            return
        stage, finding = self._chosen_stage(), self._findings[place - 1]
        values = [outcomes.value(site, stage, finding) for site in outcomes.sites]
        scale, tiles = finding.scale_for(values), []
        for site, value in zip(outcomes.sites, values, strict=True):
            if math.isnan(value):
                runs = [run for run, own in site.runs.items() if own == stage]
                state = outcomes.statuses(runs).most_common(1)
                text = state[0][0].replace("finished", "no value") if state else ""
                tiles.append(DeviceTile(site.name, text))
            else:
                tiles.append(DeviceTile(site.name, finding.text(value), scale.colour(value)))
        title = finding.words + ", log scale" * scale.is_log
        title += ", median of the rounds" * (list(outcomes.sites[0].runs.values()).count(stage) > 1)
        key = Key(finding.text(scale.low), finding.text(scale.high), title)
        self.map.present(tiles, self._places, key if scale.low < scale.high else None)

    def _list_runs(self, outcomes: Outcomes, site: Site | None) -> None:
        """Without a chosen device, the list stays with the last one that was probed."""
        if site is None:
            if not (outcomes.rows or len(outcomes.sites) == 1):
                self.runs.clear()
                return
            site = outcomes.site_of[max(outcomes.rows, default=1)]
        runs = list(site.runs)[:_MOST_LISTED]
        rows = [outcomes.rows.get(run, {}) for run in runs]
        if self._listed == (listed := (site, rows)):
            return
        self._listed = listed
        self.runs.clear()
        self.runs.setHeaderLabels(
            [f"Runs of {site.name}", "State", "Results (double-click to open)"]
        )
        for run, found in zip(runs, rows, strict=True):
            step = _stage_in_words(site.runs[run])
            step += f" · round {found['round']}" if "round" in found else ""
            results = key_results_in(found.get("summary", {}))
            told = found.get("reason") or " · ".join(f"{r.name} {r.text}" for r in results)
            item = QTreeWidgetItem(self.runs, [step, found.get("status", "waiting"), told])
            item.setData(0, _FILE, found.get("file"))
            item.setToolTip(2, tip(told.replace(" · ", "\n")))

    def _choose_colours(self) -> None:
        self._is_users_choice = True
        self._refresh()

    def _choose_site(self, place: int) -> None:
        self.map.selected = place
        self._refresh()

    def _open_run(self, item: QTreeWidgetItem) -> None:
        if self.outcomes and (name := item.data(0, _FILE)):
            self.open_asked.emit(self.outcomes.folder / name)

    def _compare(self) -> None:
        if self.outcomes and (files := self.outcomes.files_of(self._chosen_stage())):
            self.comparison_asked.emit(files)

    def _chosen_stage(self) -> Stage:
        return self._stages[self.stage.currentIndex()]

    def _choose_earlier(self) -> None:
        pattern, title = "A recipe's results (plan*.h5)", "Open a recipe's results"
        choose_files(self, title, lambda x: self.open(x[0]), pattern, folder=self._station.folder)

    def _entries(self) -> list[QueuedRecipe]:
        """Those of the queue that have yet to do the rest of this campaign."""
        jobs = self._queue.having("paused", "checking", "waiting", "running")
        path = self._recipe and self._recipe.resumes
        return [job for job in jobs if isinstance(job, QueuedRecipe) and job.resumes == path]

    def _resume(self) -> None:
        if self._recipe and all(job.state == "paused" for job in self._entries()):
            self._queue.run(self._entries()[:1] or [self._recipe.again()])


def _progress_tile(outcomes: Outcomes, site: Site) -> DeviceTile:
    counts, colours, planned = outcomes.statuses(site.runs), theme.current(), len(site.runs)
    if trouble := [s for s in counts if s not in ("waiting", "finished", "skipped")]:
        return DeviceTile(site.name, f"{counts[trouble[0]]} {trouble[0]}", colours.error)
    if counts["skipped"] == planned:
        return DeviceTile(site.name, "skipped")
    done = planned - counts["waiting"]
    colour = colours.good if done == planned else colours.accent * bool(done)
    return DeviceTile(site.name, f"{done} of {planned}", colour)
