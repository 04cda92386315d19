"""A recipe in the measuring process. The campaign is that of `labctl plan`, on the open bench."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from instruments.core.clock import never
from instruments.core.errors import Aborted, LabctlError, Refused
from labctl.benches.bench_file import BenchSpec
from labctl.campaigns.jobs import Campaign, Supervision
from labctl.campaigns.journal import Row
from labctl.campaigns.outcomes import Outcomes
from labctl.campaigns.running import (
    PlanOptions,
    campaign_on,
    new_folder,
    resume_plan,
    start_campaign,
)
from labctl.campaigns.schedule import Item, Job
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from labctl.services.jobs import QueuedRun, State, as_typed
from labctl.services.live_news import Reporter
from labctl.services.measuring import OpenBench
from labctl.services.process import Call, WindowLink
from labctl.services.queued_recipe import (
    QueuedRecipe,
    StepBegan,
    StepEnded,
)
from labctl.storage.file_names import stem_of
from labctl.storage.reader import Run, load
from procedures.framework.procedure import Procedure

_PAUSE = "pause"
_ON_BUTTONS = {"check": "check the contact", "skip": "skip this device"}


class RecipeBegan(NamedTuple):
    outcomes: Outcomes


class StepReached(NamedTuple):
    """This run is next. The probes may have to be moved first, and it may be skipped."""

    run: int


class StepNoted(NamedTuple):
    row: Row
    folder: Path  # which may have been moved


class Ending(NamedTuple):
    path: Path  # its plan.h5, which may have moved
    unfinished: int  # runs that failed, were refused or were interrupted


class _Pauses:
    def __init__(self, window: WindowLink) -> None:
        self.asked: set[str] = set()

    def close(self) -> None:
        pass


def pause(attempt: str, call: Call) -> None:
    """For a lane of its own. The recipe stops once the run under way has ended."""
    call.keeper(_Pauses).asked.add(attempt)


def run_recipe(
    recipe: QueuedRecipe, spec: BenchSpec, folder: Path, attempt: str, call: Call
) -> Ending:
    """Raises Aborted if it was stopped or paused, and so can be resumed."""
    bench, supervisor = call.keeper(OpenBench).require(), _Supervisor(attempt, call)
    options = PlanOptions(
        ask=supervisor.ask,
        tell=supervisor.note,
        notify=lambda change: None,  # the window has shown these
        supervision=Supervision(bench, supervisor.begin, supervisor.reach, supervisor.carry_out),
    )
    supervisor.stop_if_asked()
    runs_before, bench.clock.should_stop = bench.runs_begun, supervisor.should_stop
    try:
        if recipe.resumes:
            done = resume_plan(first_file(recipe.resumes, spec), spec.layout.name, options)
        else:
            own = new_folder(folder, stem_of([recipe.name], 40).replace(".", "-"))
            done = start_campaign(campaign_on(spec, recipe.plan()), recipe.text, own, options)
    finally:
        bench.clock.should_stop = never
        bench.runs_begun += runs_before
    unfinished = sum(done.summary.get(each, 0) for each in ("failed", "refused", "interrupted"))
    return Ending(done.path.with_name("plan.h5"), unfinished)


def first_file(path: Path, spec: BenchSpec) -> Run:
    """Of a campaign that is to be resumed on this bench."""
    stored = load(path, streams=False)
    if spec.emulated and spec.layout.name != stored.bench:
        raise Refused(f"This recipe began on {stored.bench}. Connect to that bench to resume it.")
    return stored


class _Supervisor:
    """Only a stop ends the run under way. A pause, or the window's death, lets it finish."""

    def __init__(self, attempt: str, call: Call) -> None:
        self._attempt, self._call, self._window = attempt, call, call.window
        self._pauses, self._operator = call.keeper(_Pauses), call.keeper(OpenBench)
        self._is_measuring = False

    def should_stop(self) -> bool:
        is_paused = self._attempt in self._pauses.asked or self._window.gone.is_set()
        return self._call.stop.is_set() or (is_paused and not self._is_measuring)

    def stop_if_asked(self) -> None:
        if self.should_stop():
            raise Aborted("The recipe was stopped.")

    def begin(self, campaign: Campaign, jobs: list[Job]) -> None:
        self._campaign, simulated = campaign, campaign.bench.layout.simulated
        self._window.tell(RecipeBegan(Outcomes(campaign.plan, jobs, campaign.folder, simulated)))

    def reach(self, item: Item) -> None:
        self.stop_if_asked()
        self._window.tell(StepReached(item.number))

    def note(self, row: Row) -> None:
        self._window.tell(StepNoted(row, self._campaign.folder))

    def ask(self, question: str, answers: tuple[str, ...]) -> str:
        """Enter, Esc and closing the box give the first answer, so that one applies nothing."""
        self.stop_if_asked()
        meanings = {_ON_BUTTONS.get(each, each): each for each in answers}
        answer = self._operator.ask(question, (_PAUSE, *meanings), self.should_stop)
        if answer is None or answer == _PAUSE:
            raise Aborted("The recipe was paused.")
        self.stop_if_asked()
        return meanings[answer]

    def carry_out(self, spec: RunSpec, hooks: RunHooks) -> Run:
        self.stop_if_asked()
        stop, declared = self._call.stop, spec.kind.declared()
        values = {name: as_typed(declared.get(name), v) for name, v in spec.values.items()}
        self._window.tell(StepBegan(QueuedRun(spec.kind, values, spec.labels, "running")))
        state: State = "failed"
        problem, reporter, self._is_measuring = "", Reporter(self._window, stop), True

        def follow(procedure: Procedure, session: Session) -> None:
            hooks.on_start(procedure, session)
            reporter.follow(procedure, session)

        try:
            with closing(reporter):
                run = carry_out(spec, RunHooks(hooks.confirm, follow, stop, progress=False))
            state = "finished" if run.status == "finished" else "aborted"
        except LabctlError as error:
            problem = str(error)
            raise
        finally:
            self._is_measuring = False
            self._window.tell(StepEnded(state, problem))
        if state == "aborted":  # also where the operator would not set the chuck
            raise Aborted("The recipe was stopped.")
        return run
