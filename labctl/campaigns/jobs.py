"""Carries out one device's runs, noting each so that the campaign can be resumed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from instruments.bench import Bench
from instruments.core.errors import InstrumentError, OutputsUnknown, Refused
from labctl.analysis.reliability.endurance import cell_is_dead
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import open_spec
from labctl.benches.operators import Ask
from labctl.campaigns.attempts import formed_the_cell, last_attempt, sent_pulses, way_on
from labctl.campaigns.journal import Journal, Row
from labctl.campaigns.plan_file import PlanFile
from labctl.campaigns.probing import change_temperature, land_probes, resistance_of
from labctl.campaigns.schedule import Item, Job, visits_of
from labctl.plugins.loading import load_plugin
from labctl.plugins.procedures import find_procedure
from labctl.running.continuation import Continuation
from labctl.running.runner import RunHooks, carry_out
from labctl.running.sessions import Session
from labctl.running.spec import RunSpec
from labctl.running.worker_process import Oversight
from labctl.storage.checkpoints import checkpoint_path, load_checkpoint, save_checkpoint
from labctl.storage.file_names import stem_of, unused
from labctl.storage.layout import plain
from labctl.storage.reader import Run
from labctl.storage.recorder import StorageError
from procedures.framework.procedure import Procedure

OWN_KEYS = ("run", "sample", "device", "procedure", "round", "status", "reason", "file", "summary")
"""A row's other keys are the settings that vary from run to run."""

_GO_ON = "The campaign has stopped. Once its folder can be written to, resume its plan.h5."


@dataclass(frozen=True)
class Campaign:
    """All that a job needs, in a form that can be sent to another process."""

    plan: PlanFile
    bench: BenchSpec
    seed: int
    locate: Callable[[], Path]  # its folder, which the user may rename meanwhile
    plugins: tuple[Path, ...]
    begun: int = 0  # the highest run that an earlier start on real instruments had begun

    @property
    def folder(self) -> Path:
        return self.locate()

    def bench_for(self, job: Job) -> BenchSpec:
        """With the job's own simulated device. On real instruments, its preset means nothing."""
        if not job.preset or not self.bench.emulated:
            return self.bench
        if not self.bench.layout.name.startswith("sim:"):
            raise Refused("A device's preset needs a built-in bench, such as sim:b1500:rram.")
        return read_bench(":".join([*self.bench.layout.name.split(":")[:2], job.preset]))

    def journal(self, job: Job) -> Journal:
        """What the job has done so far."""
        return Journal(self.locate, job.number)

    def waiting(self, job: Job) -> list[Item]:
        journal = self.journal(job)
        return [item for item in job.items if not journal.is_settled(item.number)]


class Supervision(NamedTuple):
    """How a program that keeps its bench open, as the window does, follows a campaign.

    Any of its calls may raise Aborted. The campaign then stops, and can be resumed.
    """

    bench: Bench | None = None
    on_start: Callable[[Campaign, list[Job]], None] = lambda campaign, jobs: None
    before_step: Callable[[Item], None] = lambda item: None  # and before its probes are moved
    carry_out: Callable[[RunSpec, RunHooks], Run] = carry_out


class JobHooks(NamedTuple):
    """How a caller follows a job, and stops it."""

    tell: Callable[[Row], None]
    stop: Event | None = None
    on_begin: Callable[[int], None] = lambda run: None  # before that run applies anything
    supervision: Supervision = Supervision()


def run_simulated(
    campaign: Campaign,
    job: Job,
    oversight: Oversight | None = None,
    tell: Callable[[Row], None] = lambda row: None,
    supervision: Supervision = Supervision(),  # noqa: B008 - it is immutable
) -> None:
    """On a device of its own, whose seed follows from the job's place in the plan alone."""
    for plugin in campaign.plugins:
        load_plugin(plugin)
    if not (waiting := campaign.waiting(job)):
        return
    journal = campaign.journal(job)
    saved = journal.stem
    for item in waiting:  # the sample is as the latest run left it
        cut_off = (
            None if item.number in journal.rows else last_attempt(_first_path(campaign, job, item))
        )
        if cut_off and checkpoint_path(cut_off.path).exists():
            saved = cut_off.path
    snapshot = load_checkpoint(saved)["bench"] if checkpoint_path(saved).exists() else None
    seed = int(np.random.SeedSequence([campaign.seed, job.number]).generate_state(1)[0])
    with open_spec(campaign.bench_for(job), seed, snapshot) as bench:
        hooks = JobHooks(tell, stop=oversight.stop if oversight else None, supervision=supervision)
        _run_items(campaign, job, waiting, bench, hooks, landed=True)


def run_with_operator(
    campaign: Campaign, jobs: list[Job], bench: Bench, hooks: JobHooks, ask: Ask
) -> None:
    """On one bench, whose probes somebody moves from device to device."""
    plan, reached = campaign.plan, None
    for job, items in visits_of(jobs):
        journal = campaign.journal(job)
        if not (waiting := [item for item in items if not journal.is_settled(item.number)]):
            continue
        first, landed = waiting[0], True
        hooks.supervision.before_step(first)
        if (
            job.device
            and plan.outer_loop == "temperature"
            and first.varied["temperature"] != reached
        ):
            change_temperature(bench, reached := first.varied["temperature"], ask)
        if job.device:
            name = job.device + f" on {job.labels.sample}" * plan.has_several_samples
            forms = any(_is_for_pristine_cells(item) for item in waiting)
            landed = land_probes(bench, name, first.cell_on(bench), plan, ask, forms)
        _run_items(campaign, job, waiting, bench, hooks, landed)


def _is_for_pristine_cells(item: Item) -> bool:
    return item.step.when == "pristine" or find_procedure(item.step.procedure).may_form


def _run_items(
    campaign: Campaign, job: Job, waiting: list[Item], bench: Bench, hooks: JobHooks, landed: bool
) -> None:
    journal = campaign.journal(job)
    rows = ((item, journal.rows.get(item.number, {})) for item in job.items)
    dead = {item.cell_on(bench) for item, row in rows if _ends_the_cell(row)}
    for item in waiting:
        hooks.supervision.before_step(item)
        earlier, cell = last_attempt(_first_path(campaign, job, item)), item.cell_on(bench)
        noted = journal.rows.get(item.number)
        # A simulated sample has gone back to before a run that the journal does not know.
        happened = not bench.rewinds or noted
        if earlier and happened and earlier.status == "finished":
            outcome = _outcome(earlier)
        elif not landed:
            outcome = {"status": "skipped", "reason": "by the operator"}
        elif not earlier and (noted["file"] if noted else item.number <= campaign.begun):
            reason = "its file is gone, so nothing tells what it had applied"
            outcome = {"status": "interrupted", "reason": reason}
        elif earlier and (continuation := way_on(earlier)):
            outcome = _perform(campaign, job, item, bench, hooks, continuation)
        elif earlier and happened and sent_pulses(earlier, item, bench):
            reason = "it had begun to pulse, and no pulse is sent twice"
            outcome = {"status": "interrupted", "reason": reason, "file": earlier.path.name}
        # Also where an earlier attempt was cut off, as that may have formed the cell.
        elif reason := _reason_to_skip(campaign.plan, item, bench, cell in dead):
            outcome = {"status": "skipped", "reason": reason}
        elif earlier and happened and formed_the_cell(earlier):
            reason = "it had reached the compliance, and no cell is formed twice"
            outcome = {"status": "interrupted", "reason": reason, "file": earlier.path.name}
        else:
            outcome = _perform(campaign, job, item, bench, hooks)
            if max(journal.rows, default=0) > item.number:
                outcome.setdefault("reason", "tried again after later steps")
        if hooks.stop and hooks.stop.is_set() and outcome["status"] == "aborted":
            return
        row: Row = {"run": item.number, "device": job.device, "procedure": item.step.procedure}
        row |= {"sample": job.labels.sample} if campaign.plan.has_several_samples else {}
        row |= {"round": item.round} if item.round else {}
        row |= {name: value for name, value in item.varied.items() if name not in OWN_KEYS}
        row |= outcome
        dead |= {cell} if _ends_the_cell(row) else set()
        with stopping_if_unwritten(campaign.folder):
            if bench.rewinds:
                journal.stem.parent.mkdir(exist_ok=True)
                save_checkpoint(journal.stem, {"bench": bench.snapshot()})
            journal.note(plain(row))
        hooks.tell(row)
    if all(journal.is_settled(item.number) for item in job.items):
        checkpoint_path(journal.stem).unlink(missing_ok=True)


@contextmanager
def stopping_if_unwritten(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{folder} cannot be written to: {error.strerror}. {_GO_ON}") from None
    except Refused as refusal:
        raise StorageError(f"{refusal} {_GO_ON}") from None


def _reason_to_skip(plan: PlanFile, item: Item, bench: Bench, dead: bool) -> str:
    if item.step.when == "always":
        return ""
    if dead:
        return "dead"
    resistance = resistance_of(bench, item.cell_on(bench))
    if resistance == 0:
        return "shorted"
    is_formed = resistance < plan.pristine_resistance
    return "not pristine" if item.step.when == "pristine" and is_formed else ""


def _ends_the_cell(row: Row) -> bool:
    return cell_is_dead(row.get("summary", {}))


def _perform(
    campaign: Campaign,
    job: Job,
    item: Item,
    bench: Bench,
    hooks: JobHooks,
    continuation: Continuation | None = None,
) -> Row:
    """An error ends only this run, if it was recorded and the outputs were confirmed off."""
    cell, labels = item.cell_on(bench), job.labels_for(item, bench)
    out = unused(_first_path(campaign, job, item))
    kind = find_procedure(item.step.procedure)
    spec = RunSpec(kind, item.values, bench, labels, out, continuation=continuation)
    bench.runs_begun = item.number - job.items[0].number  # as if the plan had never stopped
    allowed: list[str] = []
    started: list[Session] = []

    def begin(procedure: Procedure, session: Session) -> None:
        started.append(session)
        hooks.on_begin(item.number)

    try:
        run_hooks = RunHooks(lambda bench, what, exposure: allowed.append(what), begin, hooks.stop)
        return _outcome(hooks.supervision.carry_out(spec, run_hooks))
    except OutputsUnknown:
        raise
    except (Refused, InstrumentError) as error:
        if allowed and not started:  # so it is the file that was refused
            raise StorageError(f"{error} {_GO_ON}") from None
        if continuation and not allowed:  # going on would spoil what can still be mended
            raise Refused(
                f"Run {item.number} cannot go on, so the campaign has stopped. {error} To give "
                f"that run up, delete {checkpoint_path(continuation.run.path)}."
            ) from None
        followed = any(
            each.cell_on(bench) == cell for each in job.items if each.number > item.number
        )
        if started and followed and kind.follows_one_state:  # which the next step may change
            checkpoint_path(started[0].path).unlink(missing_ok=True)
        status = "refused" if isinstance(error, Refused) else "failed"
        file = started[0].path.name if started else ""
        return {"status": status, "reason": str(error), "file": file}


def _outcome(run: Run) -> Row:
    return {"status": run.status, "file": run.path.name, "summary": run.summary}


def _first_path(campaign: Campaign, job: Job, item: Item) -> Path:
    words = (f"{item.number:04}", job.device, item.step.procedure)
    return campaign.folder / f"{stem_of(words, 40)}.h5"
