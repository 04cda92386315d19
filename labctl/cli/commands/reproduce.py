"""`labctl reproduce`: the papers' experiments, always on simulated benches."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from instruments.core.errors import Refused
from labctl.benches.connect import checked_seed
from labctl.cli import DONE, FAILED, INTERRUPTED
from labctl.cli.output import print_table
from labctl.reproduction.catalogue import choose
from labctl.reproduction.outside_data import DOWNLOAD, gather
from labctl.reproduction.progress import showing_progress
from labctl.reproduction.report import write_reproduction
from labctl.reproduction.results import Section, jobs_of, sections_of, tally_text
from labctl.reproduction.rows import Judgement
from labctl.reproduction.spreading import spread
from labctl.storage.file_names import unused
from labctl.storage.layout import to_json

_EXITS = {Judgement.STOPPED: INTERRUPTED, Judgement.FAILED: FAILED, Judgement.MISSED: FAILED}
_MOST_SEEDS = 100


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="papers or experiments from --list; default: all")
    add("--list", action="store_true", help="list the papers and experiments, and run nothing")
    add("--quick", action="store_true", help="shorten the long runs, which then get no verdict")
    add("--out", type=Path, metavar="FOLDER", help="default: a new labctl-reproduction folder")
    add("--json", action="store_true", help="print the table as one JSON object")
    add("--seed", type=int, default=1, help="the first random seed (default: 1)")
    add("--seeds", type=int, default=1, metavar="N", help="average each training over N seeds")
    add(
        "--processes",
        type=int,
        default=os.cpu_count() or 1,
        help="jobs to run at once (default: one for each core)",
    )
    add("--cbram-data", type=Path, metavar="FOLDER", help="the CBRAM authors' numbers, as CSV")
    add(
        "--fashion-mnist", metavar="FOLDER", help=f"Fashion-MNIST's four IDX files, or '{DOWNLOAD}'"
    )
    add(
        "--cifar10",
        metavar="FOLDER",
        help=f"CIFAR-10, or '{DOWNLOAD}'. Training VGG-11 on it takes hours on a CPU",
    )


def main(arguments: Namespace) -> int:
    papers = choose(arguments.names)
    if arguments.list:
        for paper in papers:
            rows = ((each.name, f"{each.title} ({each.place})") for each in paper.experiments)
            print_table(rows, f"{paper.name}: {paper.title}")
        return DONE
    if not 1 <= arguments.seeds <= _MOST_SEEDS:
        raise Refused(f"--seeds is {arguments.seeds}. Give a number from 1 to {_MOST_SEEDS}.")
    if arguments.processes < 1:
        raise Refused(f"--processes is {arguments.processes}. Give at least 1.")
    seeds = range(checked_seed(arguments.seed), arguments.seed + arguments.seeds)
    data = gather(arguments.cbram_data, arguments.fashion_mnist, arguments.cifar10)
    folder = _empty_folder(arguments.out or unused(Path("labctl-reproduction")))
    jobs = jobs_of(papers, folder, seeds, arguments.quick, data)
    print(f"Simulating into {folder}. Ctrl-C keeps what is done.", file=sys.stderr)
    with showing_progress(jobs) as watch:
        outcomes = spread(jobs, arguments.processes, watch)
        sections = sections_of(papers, jobs, outcomes)
        record = write_reproduction(sections, folder, seeds, arguments.quick)
    if arguments.json:
        print(to_json(record))
    else:
        _print_sections(sections)
        print(f"Report: {record['report']}")
    return _EXITS.get(record["status"], DONE)


def _empty_folder(folder: Path) -> Path:
    folder = folder.expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Refused(f"{folder} is not empty. Give --out a new folder.")
    except OSError as error:
        raise Refused(f"{folder} cannot be made: {error.strerror}. Choose another.") from None
    if not os.access(folder, os.W_OK):
        raise Refused(f"{folder} cannot be written to. Choose another.")
    return folder


def _print_sections(sections: Sequence[Section]) -> None:
    for section in sections:
        rows = [("verdict", "ours, SIMULATED", "target", "paper", "basis", "quantity")]
        for line in section.lines:
            is_bad = line.verdict in _EXITS
            verdict = line.verdict.upper() if is_bad else line.verdict
            about = f"{line.quantity}. {line.note}" if line.note else line.quantity
            rows.append((verdict, line.simulated, line.target, line.paper, line.basis, about))
        print_table(rows, f"{section.experiment.name}: {section.experiment.title}")
        if section.reduction:
            print(f"  {section.reduction}")
    print(f"\n{tally_text([line for section in sections for line in section.lines])}.")
