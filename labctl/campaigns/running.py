"""Starts or resumes a campaign, and records how it ended."""

import logging
import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from instruments.bench import Bench
from instruments.core.errors import Aborted, Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import checked_seed, open_spec
from labctl.benches.operators import Ask
from labctl.benches.signals import exiting_on_signals
from labctl.benches.toml_files import read_text
from labctl.campaigns.checking import check_every_run
from labctl.campaigns.device_lists import DeviceRow
from labctl.campaigns.jobs import (
    Campaign,
    JobHooks,
    Supervision,
    run_with_operator,
    stopping_if_unwritten,
)
from labctl.campaigns.journal import Row
from labctl.campaigns.plan_file import PlanFile, parse_plan, plan_text
from labctl.campaigns.plan_migration import current_jobs
from labctl.campaigns.schedule import Job, jobs_of
from labctl.campaigns.spreading import spread
from labctl.campaigns.table import table_rows
from labctl.catalogue.labelling import as_corrected
from labctl.plugins.loading import LOADED
from labctl.plugins.procedures import find_procedure, replacing_plugin, title_of
from labctl.running.resuming import bench_to_resume_on
from labctl.running.runner import Confirm
from labctl.storage import file_names
from labctl.storage.csv_tables import write_table
from labctl.storage.file_names import unused
from labctl.storage.hdf5.create import Header
from labctl.storage.reader import Run, load
from labctl.storage.recorder import Recorder

PLAN = "plan"


def _nobody_to_ask(question: str, answers: tuple[str, ...]) -> str:
    raise Refused("This plan needs someone to move the probes. Run it with `labctl plan`.")


@dataclass(frozen=True)
class PlanOptions:
    """How a campaign is carried out. None of it changes the results."""

    processes: int = 1
    scheduler: str | None = None
    ask: Ask = _nobody_to_ask
    confirm: Confirm = lambda bench, what, exposure: None
    tell: Callable[[Row], None] = lambda row: None
    notify: Callable[[str], None] = logging.getLogger("labctl").warning
    supervision: Supervision = Supervision()  # noqa: RUF009 - it is immutable


def run_plan(
    path: str | Path | PlanFile,
    bench: str | Path | None = None,
    *,
    out: str | Path | None = None,
    seed: int | None = None,
    options: PlanOptions | None = None,
) -> Run:
    """Run a campaign from its TOML file, or from what `make_plan` or `read_plan` gave.

    It returns the campaign's own run, whose summary holds the table as `runs`.
    """
    campaign, text = campaign_of(path, bench, seed)
    name = PLAN if isinstance(path, PlanFile) else Path(path).stem.replace(".", "-")
    folder = Path(out) if out else new_folder(file_names.RUNS_FOLDER, name)
    return start_campaign(campaign, text, folder, options or PlanOptions())


def new_folder(within: Path, name: str) -> Path:
    return unused(within / f"{datetime.now():%Y%m%d-%H%M%S}_{name}")


def start_campaign(campaign: Campaign, text: str, folder: Path, options: PlanOptions) -> Run:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(f"{folder} is not empty. Choose another folder, or resume its plan.h5.")
    return _carry_out(replace(campaign, locate=folder.resolve), text, options)


def campaign_of(
    given: str | Path | PlanFile, bench: str | Path | None, seed: int | None
) -> tuple[Campaign, str]:
    """A campaign that has no folder yet, and the text of its plan."""
    is_file = not isinstance(given, PlanFile)
    path = Path(str(given) if is_file else "the plan")
    text = plan_text(given) if isinstance(given, PlanFile) else read_text(path)
    plan = plan_in(text, path, path.parent)
    return campaign_on(_choose_bench(plan, bench, path.parent), plan, seed), text


def campaign_on(bench: BenchSpec, plan: PlanFile, seed: int | None = None) -> Campaign:
    seed = checked_seed(plan.seed if seed is None else seed)
    return Campaign(plan, bench, seed, Path, tuple(LOADED))


def plan_in(text: str, source: object, folder: Path) -> PlanFile:
    """With its list of devices, and their presets, found from `folder`."""
    plan = parse_plan(text, source, folder)
    for device in plan.devices:
        if device.get("preset", "").lower().endswith(".toml"):
            device["preset"] = counted_from(folder, device["preset"])
    return plan


def stored_plan(text: str, devices: list[DeviceRow], source: object) -> PlanFile:
    """`devices` are those that `plan_in` once found, so no file is read again."""
    plan = parse_plan(text, source, devices)
    plan.devices[:] = devices or plan.devices
    return plan


def jobs_for(
    campaign: Campaign, bench: Bench, stored: Run | None, notify: Callable[[str], None]
) -> list[Job]:
    """`stored` is the campaign's first file, if it is being resumed."""
    jobs = jobs_of(campaign.plan, bench.array.size if campaign.plan.cells == "all" else 0)
    jobs, changes = current_jobs(jobs, bench, stored)
    for change in changes:
        notify(change)
    return jobs


def resume_plan(parent: Run, bench: str | Path | None, options: PlanOptions | None = None) -> Run:
    folder, text = parent.path.resolve().parent, parent.parameters["plan"]
    begun = 0
    for other in folder.glob("plan*.h5"):
        earlier = load(other, streams=False)
        begun = max(begun, earlier.summary.get("begun", 0))
        left_undone = earlier.summary.keys() & {"failed", "refused"}
        if earlier.status == "running" or (earlier.status == "finished" and not left_undone):
            raise Refused(f"{other} is {earlier.status}, so there is nothing to resume.")
    chosen = bench_to_resume_on(parent, bench)
    plan = stored_plan(text, parent.parameters.get("devices", []), parent.path)
    campaign = Campaign(plan, chosen, parent.seed, folder.resolve, tuple(LOADED), begun)
    return _carry_out(campaign, text, options or PlanOptions(), str(parent.path.resolve()))


def _choose_bench(plan: PlanFile, named: str | Path | None, folder: Path) -> BenchSpec:
    if named or not plan.bench:
        default = find_procedure(plan.steps[0].procedure).default_bench
        return read_bench(named or os.environ.get("LABCTL_BENCH") or default)
    chosen = read_bench(counted_from(folder, plan.bench))
    if not chosen.layout.simulated:
        raise Refused(
            f"A plan cannot choose real instruments by itself. Pass --bench {chosen.layout.name}."
        )
    return chosen


def counted_from(folder: Path, bench: str) -> str:
    """A file that a plan names, of the bench or of a preset, is found from the plan's folder."""
    *built_in, file = bench.split(":", 2) if bench.startswith("sim:") else [bench]
    if built_in and not file.lower().endswith(".toml"):
        return bench
    return ":".join([*built_in, str((folder / Path(file).expanduser()).resolve())])


def _carry_out(campaign: Campaign, text: str, options: PlanOptions, parent: str = "") -> Run:
    in_process = campaign.bench.emulated
    if options.scheduler and not in_process:
        raise Refused("--scheduler spreads runs on simulated benches only.")
    supervision = options.supervision
    with (
        nullcontext(supervision.bench)
        if supervision.bench
        else open_spec(campaign.bench, campaign.seed) as bench,
        exiting_on_signals(),
    ):
        jobs = jobs_for(campaign, bench, _first_of(parent) if parent else None, options.notify)
        options.confirm(bench, _title(campaign.plan, jobs), check_every_run(campaign, jobs, bench))
        with closing(_start(campaign, text, parent)) as recorder:
            campaign, status = replace(campaign, locate=lambda: recorder.path.parent), "failed"
            progress = {"begun": campaign.begun, "planned": sum(len(job.items) for job in jobs)}

            def note_begun(run: int) -> None:
                """In the campaign's own file, which is rescued if its folder is deleted."""
                progress["begun"] = max(progress["begun"], run)
                recorder.conclude("running", progress, {})
                recorder.sync()

            try:
                note_begun(0)
                supervision.on_start(campaign, jobs)
                if in_process:
                    processes, scheduler = options.processes, options.scheduler
                    spread(campaign, jobs, processes, scheduler, options.tell, supervision)
                else:
                    hooks = JobHooks(options.tell, on_begin=note_begun, supervision=supervision)
                    run_with_operator(campaign, jobs, bench, hooks, options.ask)
                status = "finished"
            except (Aborted, KeyboardInterrupt, SystemExit):
                status = "aborted"
                raise
            finally:
                _conclude(replace(campaign, begun=progress["begun"]), jobs, recorder, status)
    return load(recorder.path)


def _title(plan: PlanFile, jobs: list[Job]) -> str:
    kinds = dict.fromkeys(find_procedure(step.procedure) for step in plan.steps)
    replaced = "".join(f", with {title_of(kind)}," for kind in kinds if replacing_plugin(kind))
    return f"this plan of {sum(len(job.items) for job in jobs)} runs{replaced}"


def _first_of(parent: str) -> Run:
    return load(Path(parent).with_name("plan.h5"), streams=False)


def _start(campaign: Campaign, text: str, parent: str) -> Recorder:
    plan, layout = campaign.plan, campaign.bench.layout
    header = Header(
        procedure=PLAN,
        streams={},
        simulated=layout.simulated,
        seed=campaign.seed,
        parameters={"plan": text} | ({"devices": plan.devices} if plan.devices else {}),
        labels=plan.labels_of({}),
        parent=parent,
        bench=layout.name,
        bench_file=layout.text,
    )
    return Recorder(unused(campaign.folder / "plan.h5"), header)


def _conclude(campaign: Campaign, jobs: list[Job], recorder: Recorder, status: str) -> None:
    noted = {run: row for job in jobs for run, row in campaign.journal(job).rows.items()}
    items = sorted((item for job in jobs for item in job.items), key=lambda item: item.number)
    table = recorder.path.with_suffix(".csv")
    done = [(i, as_corrected(noted[i.number], table.parent)) for i in items if i.number in noted]
    rows = [row for _, row in done]
    counts = Counter(row["status"] for row in rows)
    planned = sum(len(job.items) for job in jobs)
    summary = {"planned": planned, **counts, "table": table.name, "runs": rows}
    recorder.conclude(status, summary | ({"begun": campaign.begun} if campaign.begun else {}), {})
    with stopping_if_unwritten(campaign.folder):
        write_table(table_rows(done, campaign.bench.layout.simulated), table)
