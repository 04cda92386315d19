"""`labctl plan`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from labctl.analysis.wording import brief_rows, origin
from labctl.campaigns.jobs import OWN_KEYS
from labctl.campaigns.journal import Row
from labctl.campaigns.running import PlanOptions, run_plan
from labctl.cli import DONE, FAILED
from labctl.cli.asking import ask, confirm_if_live
from labctl.cli.output import print_json, print_table
from labctl.storage.reader import Run

_MOST_RESULTS = 4


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="PLAN.toml")
    parser.add_argument("--bench", help="a bench file, or sim:INSTRUMENT:DEVICE")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="default: a new folder in runs/")
    parser.add_argument("--seed", type=int, help="repeats a simulated campaign exactly")
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")
    parser.add_argument("--yes", action="store_true", help="start a live campaign without asking")
    add_spreading_options(parser)


def add_spreading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--processes",
        type=int,
        default=os.cpu_count() or 1,
        help="for a simulated plan; default: one a core",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run a simulated plan on this Dask cluster"
    )


def main(arguments: Namespace) -> int:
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


def _print_summary(campaign: Run) -> None:
    print(f"plan on {campaign.bench}: {campaign.status} ({origin(campaign.simulated)} data)")
    headings = ("run", "device", "procedure", "setting", "status", "result")
    print_table([headings, *map(_line, campaign.summary["runs"])])
    print(f"\nThe whole table: {campaign.path.with_name(campaign.summary['table'])}")


def _tell(row: Row) -> None:
    print(" ".join(filter(None, _line(row)[:5])), file=sys.stderr)


def _line(row: Row) -> tuple[str, ...]:
    setting = ", ".join(f"{name}={value}" for name, value in row.items() if name not in OWN_KEYS)
    rows = brief_rows(row.get("summary", {}))
    results = [f"{name} {value}" for name, value in rows if not name.startswith("points")]
    shown = ", ".join(results[:_MOST_RESULTS])
    return (
        str(row["run"]),
        row["device"],
        row["procedure"],
        setting,
        row["status"],
        row.get("reason", shown),
    )
