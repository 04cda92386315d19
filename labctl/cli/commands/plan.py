"""`labctl plan`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from labctl.analysis.key_results import key_results_in
from labctl.analysis.wording import origin, result_rows
from labctl.campaigns.jobs import OWN_KEYS
from labctl.campaigns.journal import Row
from labctl.campaigns.rehearsal import rehearse_plan
from labctl.campaigns.running import PlanOptions, run_plan
from labctl.cli import DONE, FAILED
from labctl.cli.asking import ask, confirm_if_live
from labctl.cli.output import print_json, print_table
from labctl.storage.layout import to_json
from labctl.storage.reader import Run

_MOST_RESULTS = 3


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="PLAN.toml", help="the devices and the steps")
    parser.add_argument(
        "--bench", help="your bench file, or a simulated bench (default: the plan's own)"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FOLDER",
        help="where the runs go (default: a new folder in runs/)",
    )
    parser.add_argument("--seed", type=int, help="the same number repeats a simulated plan exactly")
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")
    parser.add_argument(
        "--yes", action="store_true", help="on real instruments, start without asking"
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="show each step's largest voltage and current and its duration, and send nothing",
    )
    add_spreading_options(parser)


def add_spreading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--processes",
        type=int,
        default=os.cpu_count() or 1,
        help="how many simulated devices to run at once (default: one for each core)",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run a simulated plan on this Dask cluster"
    )


def main(arguments: Namespace) -> int:
    if arguments.dry_run:
        summary = rehearse_plan(arguments.file, arguments.bench, seed=arguments.seed)
        _print_rehearsal(summary, arguments.json)
        return DONE
    done = run_plan(
        arguments.file,
        arguments.bench,
        out=arguments.out,
        seed=arguments.seed,
        options=plan_options(arguments),
    )
    return print_campaign(done, arguments.json)


def plan_options(arguments: Namespace) -> PlanOptions:
    return PlanOptions(
        arguments.processes,
        arguments.scheduler,
        ask,
        partial(confirm_if_live, yes=arguments.yes),
        _tell,
    )


def print_campaign(campaign: Run, as_json: bool) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(campaign)
    else:
        _print_summary(campaign)
    return FAILED if campaign.summary.keys() & {"failed", "refused", "interrupted"} else DONE


def _print_rehearsal(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        about = {"file": None, "procedure": "plan", "status": "rehearsed", "simulated": True}
        print(to_json(about | {"summary": summary}))
        return
    print("Dry run of the plan on a SIMULATED counterpart of its bench. Nothing was sent.")
    print_table(result_rows({key: value for key, value in summary.items() if key != "steps"}))
    headings = ["step", "procedure", "runs", "lowest voltage", "highest voltage"]
    headings += ["worst case current", "pulses", "expected duration"]
    steps = [dict(result_rows(step)) for step in summary["steps"]]
    print_table([headings, *([step[key] for key in headings] for step in steps)], "Steps")
    early = [(step["step"], step["ended early"]) for step in steps if "ended early" in step]
    print_table(early, "Steps that ended early, and may take longer")


def _print_summary(campaign: Run) -> None:
    print(f"plan on {campaign.bench}: {campaign.status} ({origin(campaign.simulated)} data)")
    headings = ("run", "device", "procedure", "setting", "status", "result")
    print_table([headings, *map(_line, campaign.summary["runs"])])
    print(f"\nThe whole table: {campaign.path.with_name(campaign.summary['table'])}")


def _tell(row: Row) -> None:
    print(" ".join(filter(None, _line(row)[:5])), file=sys.stderr)


def _line(row: Row) -> tuple[str, ...]:
    varied = {name: row[name] for name in row if name not in OWN_KEYS or name == "round"}
    setting = ", ".join(f"{name}={value}" for name, value in varied.items())
    results = [f"{each.name}: {each.text}" for each in key_results_in(row.get("summary", {}))]
    shown = "; ".join(results[:_MOST_RESULTS])
    return (
        str(row["run"]),
        f"{row.get('sample', '')} {row['device']}".strip(),
        row["procedure"],
        setting,
        row["status"],
        row.get("reason", shown),
    )
