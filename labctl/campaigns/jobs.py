"""Carries out one device's runs, noting each so that the campaign can be resumed."""

import itertools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from instruments.bench import Bench
from instruments.errors import InstrumentError, OutputsUnknown, Refused
from labctl.benches.bench_file import BenchPlan
from labctl.benches.connect import open_plan
from labctl.campaigns.plan_file import Item, Job, PlanFile
from labctl.campaigns.probing import Ask, land_probes, resistance_of
from labctl.paths import stem_of, unused
from labctl.plugins import load_plugin
from labctl.progress import progress_bar
from labctl.registry import find_procedure
from labctl.resuming import resumption_of
from labctl.runner import execute
from labctl.storage.checkpoints import checkpoint_path, load_checkpoint, save_checkpoint
from labctl.storage.create import Labels
from labctl.storage.layout import plain
from labctl.storage.reader import Run, load
from labctl.storage.recorder import StorageError
from procedures.base import Procedure

Row = dict[str, Any]

OWN_KEYS = ("run", "device", "procedure", "status", "reason", "file", "summary")
"""A row's other keys are the settings that vary from run to run."""

_GO_ON = "The campaign has stopped. Once its folder can be written to, resume its plan.h5."
_DEAD_ENDS = {"outcome": ("did not form",), "endurance": ("failed, stuck on", "failed, stuck off")}


@dataclass(frozen=True)
class Campaign:
    """All that a job needs, in a form that can be sent to another process."""

    plan: PlanFile
    bench: BenchPlan
    seed: int
    folder: Path
    plugins: tuple[Path, ...]

    def journal(self, job: Job) -> Path:
        return self.folder / "progress" / f"{job.number}"

    def rows(self, job: Job) -> list[Row]:
        """What the job has done so far."""
        path = self.journal(job).with_suffix(".jsonl")
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        rows = []
        for line in lines:
            with suppress(ValueError):  # a line that a kill cut short
                rows.append(json.loads(line))
        return rows


def run_simulated(
    campaign: Campaign, job: Job, tell: Callable[[Row], None] = lambda row: None
) -> None:
    """On a device of its own, whose seed follows from the job's place in the plan alone."""
    for plugin in campaign.plugins:
        load_plugin(plugin)
    done = len(campaign.rows(job))
    if done == len(job.items):
        return
    cut_off = _cut_off(campaign, job, job.items[done])
    saved = (
        cut_off.path
        if cut_off and checkpoint_path(cut_off.path).exists()
        else campaign.journal(job)
    )
    snapshot = load_checkpoint(saved)["bench"] if checkpoint_path(saved).exists() else None
    seed = int(np.random.SeedSequence([campaign.seed, job.number]).generate_state(1)[0])
    with open_plan(campaign.bench, seed, snapshot) as bench:
        run_job(campaign, job, bench, tell)


def run_job(
    campaign: Campaign, job: Job, bench: Bench, tell: Callable[[Row], None], ask: Ask | None = None
) -> None:
    rows = campaign.rows(job)
    waiting = job.items[len(rows) :]
    landed = True
    if waiting and ask and job.device:
        cell = waiting[0].cell_on(bench)
        landed = land_probes(bench, job.device, cell, campaign.plan.open_resistance, ask)
    done = zip(job.items, rows, strict=False)
    dead = {item.cell_on(bench) for item, row in done if _ends_the_cell(row)}
    for item in waiting:
        cut_off, cell = _cut_off(campaign, job, item), item.cell_on(bench)
        if cut_off and cut_off.status == "finished" and not campaign.bench.preset:
            outcome = _outcome(cut_off)  # the real device has had this run already
        elif not landed:
            outcome = {"status": "skipped", "reason": "by the operator"}
        elif cut_off and checkpoint_path(cut_off.path).exists():
            outcome = _perform(campaign, job, item, bench, cut_off)
        # Also where an earlier attempt was cut off, as that may have formed the cell.
        elif reason := _reason_to_skip(campaign.plan, item, bench, cell in dead):
            outcome = {"status": "skipped", "reason": reason}
        else:
            outcome = _perform(campaign, job, item, bench, None)
        row: Row = {"run": item.number, "device": job.device, "procedure": item.step.procedure}
        row |= {name: value for name, value in item.varied.items() if name not in OWN_KEYS}
        row |= outcome
        dead |= {cell} if _ends_the_cell(row) else set()
        with stopping_if_unwritten(campaign.folder):
            _note(campaign.journal(job), plain(row), bench if item is not waiting[-1] else None)
        tell(row)


@contextmanager
def stopping_if_unwritten(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{folder} cannot be written to: {error.strerror}. {_GO_ON}") from None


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
    return any(row.get("summary", {}).get(key) in ends for key, ends in _DEAD_ENDS.items())


def _perform(campaign: Campaign, job: Job, item: Item, bench: Bench, parent: Run | None) -> Row:
    """An error ends only this run, if it was recorded and the outputs were confirmed off."""
    procedure = find_procedure(item.step.procedure)(bench, **item.values)
    if parent:
        procedure.resumption = resumption_of(parent, load_checkpoint(parent.path), campaign.bench)
    plan, out = campaign.plan, unused(_first_path(campaign, job, item))
    cell = item.cell_on(bench)
    device = " ".join(filter(None, (job.device, "" if cell is None else f"cell {cell}")))
    labels = Labels(plan.sample, device, plan.operator, plan.description)
    try:
        with progress_bar(procedure):
            return _outcome(execute(procedure, out, labels))
    except OutputsUnknown:
        raise
    except (Refused, InstrumentError) as error:
        if not out.exists() and _is_allowed(procedure):  # so it is the file that was refused
            raise StorageError(f"{error} {_GO_ON}") from None
        status = "refused" if isinstance(error, Refused) else "failed"
        return {"status": status, "reason": str(error), "file": out.name if out.exists() else ""}


def _is_allowed(procedure: Procedure) -> bool:
    with suppress(Refused):
        procedure.check()
        return True
    return False


def _outcome(run: Run) -> Row:
    return {"status": run.status, "file": run.path.name, "summary": run.summary}


def _first_path(campaign: Campaign, job: Job, item: Item) -> Path:
    words = (f"{item.number:04}", job.device, item.step.procedure)
    return campaign.folder / f"{stem_of(words, 40)}.h5"


def _cut_off(campaign: Campaign, job: Job, item: Item) -> Run | None:
    """The furthest earlier attempt at a run: the latest that finished or has a checkpoint."""
    first = _first_path(campaign, job, item)
    later = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    paths = itertools.takewhile(Path.exists, itertools.chain([first], later))
    attempts = [load(path, streams=False) for path in paths]
    useful = [
        run for run in attempts if run.status == "finished" or checkpoint_path(run.path).exists()
    ]
    return useful[-1] if useful else None


def _note(journal: Path, row: Row, bench: Bench | None) -> None:
    """Keeps the simulated device with the row, unless its job is over."""
    if bench and (snapshot := bench.snapshot()):
        save_checkpoint(journal, {"bench": snapshot})
    with journal.with_suffix(".jsonl").open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps(row) + "\n")  # the first ends a line that a kill cut short
        file.flush()
        os.fsync(file.fileno())
    if not bench:
        checkpoint_path(journal).unlink(missing_ok=True)
