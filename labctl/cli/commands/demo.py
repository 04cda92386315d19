"""`labctl demo`: the main job from end to end, always on simulated benches."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from instruments.bench import Bench
from labctl.analysis.wording import result_rows
from labctl.benches.connect import open_bench
from labctl.cli.output import print_table
from labctl.reports.html import write_report
from labctl.running.runner import run
from labctl.storage.file_names import unused
from labctl.storage.reader import Run

_HEADLINES = {
    "iv": ("points", "points_flagged"),
    "pulse": ("lowest_conductance_S", "highest_conductance_S"),
    "program": ("cells", "final_yield", "mean_verify_rounds"),
    "bayesnn": ("test_accuracy", "pulsed_share"),
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="default: a new labctl-demo folder"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=3, help="of the training (default 3)")


def main(arguments: Namespace) -> None:
    folder: Path = arguments.out or unused(Path("labctl-demo"))
    runs: list[Run] = []

    def step(name: str, bench: Bench, **values: Any) -> None:
        print(f"Running {name} on {bench.name}", file=sys.stderr)
        runs.append(run(name, bench, out=unused(folder / f"{name}.h5"), **values))

    with open_bench("sim:b1500:fe-diode", arguments.seed) as bench:
        step("iv", bench)
        step("pulse", bench)
    with open_bench("sim:array:fe-diode", arguments.seed) as bench:
        step("program", bench, cells=8192)
        step("bayesnn", bench, epochs=arguments.epochs, compare=False)
    report = write_report(runs, unused(folder / "report.html"), title="labctl demo")
    print_table(map(_row, runs), "SIMULATED results")
    print(f"\nReport: {report}")


def _row(done: Run) -> tuple[str, str, str]:
    headlines = result_rows({key: done.summary[key] for key in _HEADLINES[done.procedure]})
    results = ", ".join(f"{name} {value}" for name, value in headlines)
    return done.procedure, f"{done.cost['wall_s']:.1f} s", results
