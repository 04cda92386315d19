"""The runs to come, and when each may start."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from PyQt6.QtCore import QObject, pyqtSignal

from instruments.safety.exposure import Exposure
from labctl.gui.bench.station import Station
from labctl.gui.queue.confirmations import AgreedStress, question_for
from labctl.gui.queue.recipe_runner import RecipeRunner
from labctl.running.plain_words import in_plain_words
from labctl.services.inspection import exposure_of
from labctl.services.jobs import QueuedRun, captions_of
from labctl.services.measuring import NO_BENCH, Connection
from labctl.services.queued_recipe import Queued, QueuedRecipe
from labctl.services.recipe_checks import exposure_of_all

_MOST_DONE = 200  # rows kept; the files are all in the run browser

Ask = Callable[[str, Callable[[bool], None]], None]


class RunQueue(QObject):
    """A job gets from paused to waiting only through a check and, on a live bench, a question."""

    changed = pyqtSignal()
    held = pyqtSignal()
    accepted = pyqtSignal(list)  # jobs that were added, or that may now run
    starting = pyqtSignal(object)
    problem = pyqtSignal(str)

    def __init__(self, station: Station, ask: Ask) -> None:
        super().__init__(station)
        self.jobs: list[Queued] = []
        self.recipes = RecipeRunner(station)
        self.probe_request = ""  # what the user is to do before the next run, if anything
        self.probes_may_move = False
        self._station = station
        self._agreed = AgreedStress()
        self._ask = ask
        self._connection: Connection | None = None
        self._pauses = 0  # an answer from before a pause counts for nothing
        self._began = 0.0
        self._took: dict[str, float] = {}  # seconds, by procedure
        station.changed.connect(self._bench_changed)
        station.ended.connect(self._ended)
        station.step_began.connect(self._list_step)
        self.recipes.progressed.connect(self.changed)
        self.recipes.ended.connect(self._recipe_ended)
        station.unsafe.connect(self._not_safe)
        self.changed.connect(self._rest_heater_if_dry)

    def having(self, *states: str) -> list[Queued]:
        return [job for job in self.jobs if job.state in states]

    def run(self, jobs: Sequence[Queued], by_hand: bool = False) -> None:
        """After those that are waiting, and before any that are paused.

        Work `by_hand` is confirmed once for a device and a level of stress.
        """
        ahead = [job for job in self.jobs if job.state != "paused"]
        behind = self.having("paused")
        was_listed = not set(jobs).isdisjoint(behind)
        self.jobs = list(dict.fromkeys([*ahead, *jobs, *behind]))
        self._release(jobs, self.pause if was_listed else partial(self.remove, jobs), by_hand)

    def add(self, jobs: Sequence[Queued]) -> None:
        """To a queue that is under way, or else to wait for `resume`."""
        if self.having("running", "waiting", "checking") and not self.having("paused"):
            self.run(jobs)
        else:
            self.hold(jobs)

    def hold(self, jobs: Sequence[Queued]) -> None:
        """Add them, paused."""
        self.jobs += jobs
        self.accepted.emit(list(jobs))
        self.changed.emit()

    def pause(self) -> None:
        """The run under way goes on. A recipe stops after it."""
        self.recipes.pause()
        self._pauses += 1
        for job in self.having("waiting", "checking"):
            job.state = "paused"
        self.held.emit()
        self.changed.emit()

    def resume(self) -> None:
        if paused := self.having("paused"):
            self._release(paused, self.pause)

    def edit(self, job: QueuedRun, values: dict[str, str]) -> None:
        if job.state not in ("paused", "waiting"):
            self.problem.emit(f"That run is {job.state}, so it was not changed.")
            return
        job.values, job.expected = values, None
        if job.state == "waiting":
            self._release([job], self.pause)
        self.changed.emit()

    def remove(self, jobs: Sequence[Queued]) -> None:
        unwanted = set(jobs)
        self.jobs = [job for job in self.jobs if job not in unwanted or job.state == "running"]
        if not self.having("paused"):
            self._withdraw_probe_request()
        self._advance()

    def move(self, job: Queued, step: int) -> None:
        here = self.jobs.index(job)
        there = here + step
        if job.pending and 0 <= there < len(self.jobs) and self.jobs[there].pending:
            self.jobs[here], self.jobs[there] = self.jobs[there], job
            self._advance()

    def time_left(self) -> float | None:
        """Seconds until the last waiting run ends, if there is anything to go by."""
        running, feed = self._station.job, self._station.feed
        if running is None or self._station.recipe:
            return None
        elapsed, share = time.monotonic() - self._began, feed.progress.fraction_done if feed else 0
        whole = elapsed / share if share > 0.01 else running.expected
        if whole is None:
            return None
        took = {running.title: whole} | self._took
        others = [job.expected or took.get(job.title) for job in self.having("waiting")]
        if None in others:
            return None
        return max(whole - elapsed, 0) + sum(filter(None, others))

    def _release(
        self, jobs: Sequence[Queued], otherwise: Callable[[], None], by_hand: bool = False
    ) -> None:
        if (connection := self._connection) is None:
            self.problem.emit(NO_BENCH)
            otherwise()
            return
        pauses, runs = self._pauses, [job for job in jobs if isinstance(job, QueuedRun)]
        self._withdraw_probe_request()

        def answered(yes: bool) -> None:
            if pauses != self._pauses:
                return
            if not yes:
                otherwise()
                return
            for job in jobs:
                job.state = "waiting"
            self.accepted.emit(list(jobs))
            self._advance()

        def checked(exposure: Exposure) -> None:
            def confirmed(yes: bool) -> None:
                if yes and by_hand:
                    self._agreed.add(runs[0], exposure)
                answered(yes)

            if connection.simulated or (by_hand and self._agreed.covers(runs[0], exposure)):
                answered(True)
            elif pauses == self._pauses:
                self._ask(question_for(jobs, connection, exposure), confirmed)

        def refused(error: BaseException) -> None:
            self.problem.emit(in_plain_words(str(error), captions_of({job.kind for job in runs})))
            answered(False)

        for job in jobs:
            job.state = "checking"
        self.changed.emit()
        if len(runs) == len(jobs):
            self._station.check(exposure_of, runs, checked, refused)
        else:
            task = partial(exposure_of_all, connection, jobs)
            self._station.computing.submit(task, checked, refused, "checks of recipes")

    def _next(self) -> Queued | None:
        return next(iter(self.having("waiting", "checking")), None)

    def _needs_probes_moved(self, done: Queued, following: Queued) -> bool:
        devices = {(job.labels.sample, job.labels.device) for job in (done, following)}
        is_live = self._connection is not None and not self._connection.simulated
        if isinstance(following, QueuedRecipe):  # it asks for each device that it names
            return is_live and len(devices) > 1 and not following.devices
        return is_live and len(devices) > 1 and "cell" not in following.values

    def _advance(self) -> None:
        job = self._next()
        if job and job.state == "waiting" and self._station.idle:
            job.state, self._began = "running", time.monotonic()
            self._withdraw_probe_request()
            self.starting.emit(job)
            if isinstance(job, QueuedRun):
                self._station.run(job)
            else:
                self._agreed.forget()
                self.recipes.start(job)
        self.changed.emit()

    def _rest_heater_if_dry(self) -> None:
        """A pause counts too, and so does a question that nobody may be there to answer."""
        following = self._next()
        if self._station.idle and not (following and following.state == "waiting"):
            self._station.rest_heater()

    def _ask_to_move_probes(self, job: Queued) -> None:
        """Only once the outputs are known to be off, and the sample is at rest."""
        waiting = f"The next run is for '{job.place}'. Wait until the sample is at rest."

        def at_rest() -> None:
            if self.probe_request == waiting:
                self.probe_request = f"Move the probes to '{job.place}', then press Start."
                self.probes_may_move = True
                self.changed.emit()

        if not self._station.unconfirmed:
            self.probe_request = waiting
            self._station.come_to_rest(at_rest)

    def _withdraw_probe_request(self) -> None:
        self.probe_request, self.probes_may_move = "", False

    def _not_safe(self) -> None:
        self._withdraw_probe_request()
        self._agreed.forget()
        self.pause()

    def _list_step(self, job: QueuedRun) -> None:
        assert self._station.recipe
        self.jobs.insert(self.jobs.index(self._station.recipe), job)
        self.changed.emit()

    def _recipe_ended(self, recipe: QueuedRecipe) -> None:
        if recipe.state == "paused":
            self.pause()
        self._ended(recipe)

    def _ended(self, job: Queued) -> None:
        if not self._station.recipe:  # which decides for itself what follows each of its runs
            self._decide_what_follows(job)
        self.remove(self.having("finished", "aborted", "failed")[:-_MOST_DONE])

    def _decide_what_follows(self, job: Queued) -> None:
        if job.state == "failed":
            self.pause()
        elif job.state == "finished":
            self._took[job.title] = time.monotonic() - self._began
        if (following := self._next()) and self._needs_probes_moved(job, following):
            self.pause()
            self._ask_to_move_probes(following)

    def _bench_changed(self) -> None:
        if self._station.connection is not self._connection:
            self._connection, self._took = self._station.connection, {}
            for job in self.jobs:
                job.expected = None
            self._withdraw_probe_request()
            self._agreed.forget()
            self.pause()
