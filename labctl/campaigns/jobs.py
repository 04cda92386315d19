"""Carries out one device's runs, noting each so that the campaign can be resumed."""

import itertools
import json
import os
from collections.abc import Callable
from contextlib import suppress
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

Row = dict[str, Any]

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
        landed = land_probes(bench, job.device, waiting[0].cell, campaign.plan.open_resistance, ask)
    dead = {row.get("cell") for row in rows if _ends_the_cell(row)}
    for item in waiting:
        row: Row = {"run": item.number, "device": job.device, "procedure": item.step.procedure}
        row |= item.varied
        cut_off = _cut_off(campaign, job, item)
        if not landed:
            row |= {"status": "skipped", "reason": "by the operator"}
        elif not cut_off and (
            reason := _reason_to_skip(campaign.plan, item, bench, item.cell in dead)
        ):
            row |= {"status": "skipped", "reason": reason}
        else:
            row |= _perform(campaign, job, item, bench, cut_off)
        dead |= {item.cell} if _ends_the_cell(row) else set()
        _note(campaign.journal(job), plain(row), bench if item is not waiting[-1] else None)
        tell(row)


def _reason_to_skip(plan: PlanFile, item: Item, bench: Bench, dead: bool) -> str:
    if item.step.when == "always":
        return ""
    if dead:
        return "dead"
    resistance = resistance_of(bench, item.cell)
    if resistance == 0:
        return "shorted"
    is_formed = resistance < plan.pristine_resistance
    return "not pristine" if item.step.when == "pristine" and is_formed else ""


def _ends_the_cell(row: Row) -> bool:
    return any(row.get("summary", {}).get(key) in ends for key, ends in _DEAD_ENDS.items())


def _perform(campaign: Campaign, job: Job, item: Item, bench: Bench, cut_off: Run | None) -> Row:
    """An error ends only this run, as long as the outputs were confirmed off afterwards."""
    if cut_off and cut_off.status == "finished" and not campaign.bench.preset:
        return _outcome(cut_off)  # the real device has had this run already
    procedure = find_procedure(item.step.procedure)(bench, **item.values)
    if cut_off and checkpoint_path(cut_off.path).exists():
        procedure.resumption = resumption_of(cut_off, load_checkpoint(cut_off.path), campaign.bench)
    plan, out = campaign.plan, unused(_first_path(campaign, job, item))
    device = " ".join(filter(None, (job.device, "" if item.cell is None else f"cell {item.cell}")))
    try:
        with progress_bar(procedure):
            return _outcome(
                execute(
                    procedure, out, Labels(plan.sample, device, plan.operator, plan.description)
                )
            )
    except OutputsUnknown:
        raise
    except (Refused, InstrumentError) as error:
        status = "refused" if isinstance(error, Refused) else "failed"
        return {"status": status, "reason": str(error), "file": out.name if out.exists() else ""}


def _outcome(run: Run) -> Row:
    return {"status": run.status, "file": run.path.name, "summary": run.summary}


def _first_path(campaign: Campaign, job: Job, item: Item) -> Path:
    words = (f"{item.number:04}", job.device, item.step.procedure)
    return campaign.folder / f"{stem_of(words, 40)}.h5"


def _cut_off(campaign: Campaign, job: Job, item: Item) -> Run | None:
    """The furthest earlier attempt at a run: the latest that finished or has a checkpoint."""
    first = _first_path(campaign, job, item)
    later = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    attempts = [
        load(path) for path in itertools.takewhile(Path.exists, itertools.chain([first], later))
    ]
    useful = [
        run for run in attempts if run.status == "finished" or checkpoint_path(run.path).exists()
    ]
    return (useful or attempts)[-1] if attempts else None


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
