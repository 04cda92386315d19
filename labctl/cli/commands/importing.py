"""`labctl import`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from instruments.core.errors import Refused
from labctl.analysis.wording import origin, result_rows
from labctl.cli import DONE, FAILED, REFUSED
from labctl.cli.commands.show import stream_details, stream_rows
from labctl.cli.output import print_json, print_table
from labctl.importers.importing import files_in, names_a_run, parse_options, store, target_for
from labctl.importers.reading import read_records
from labctl.running.assignments import parse_assignments
from labctl.storage import file_names
from labctl.storage.layout import to_json
from labctl.storage.reader import Run, load

_MOST_LISTED = 50  # records; `labctl show` lists them all

EPILOG = """\
example:
  labctl import sweep.csv sample=W3 compliance=50uA --out sweep.h5

Options, written as NAME=VALUE:
  sample=, device=, operator=, notes=  label the run
  area=400um2, thickness=10nm  replace the values in the file's settings
  temperature=85C      the sample's temperature
  compliance=50uA      the current limit, if the file does not record it
  voltage=V1, current=I1, ...  name columns, as in `labctl analyze`
  series_resistor=1k, shunt=50ohm  describe the circuit, as in `labctl analyze`
  delimiter=           what separates the columns: , ; | tab or space
  decimal=             the decimal mark: , or .
  encoding=gbk         for text that is not UTF-8, UTF-16 or cp1252
  sort_by=1            sort the rows by this column
  each_row=device      each row is a device's name, followed by its reads"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="FILE_OR_FOLDER",
        help="what to import, and the options below",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE.h5|FOLDER",
        help="one run that holds every file, or a folder for one run each (default: runs/)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(arguments: Namespace) -> int:
    words = [w for w in arguments.inputs if re.match(r"[\w-]+=", w) and not Path(w).exists()]
    options = parse_assignments(words)
    settings, _ = parse_options(options)
    paths = [Path(word) for word in arguments.inputs if word not in words]
    if not paths:
        raise Refused("Name a file or a folder to import.")
    out, is_single = arguments.out, len(paths) == 1 and not paths[0].is_dir()
    joint = target_for(paths[0], out) if names_a_run(out) else None
    runs, failed, held = [], {}, {}
    for path, subfolder in _files(paths).items():
        try:
            records = read_records(path, settings)
            if joint:
                held[path] = records
            else:
                target = target_for(path, (out or file_names.RUNS_FOLDER) / subfolder)
                runs.append(_told(store({path: records}, target, options), arguments.json))
        except Refused as error:
            if is_single:
                raise
            failed[str(path)] = str(error)
    if joint and held:
        runs.append(_told(store(held, joint, options), arguments.json))
    for path_name, message in failed.items():
        cause = message.removeprefix(f"In {path_name}, ")
        print(f"labctl: left out {path_name}: {cause}", file=sys.stderr)
    if arguments.json and runs and (is_single or joint):
        run = load(runs[0].path)
        print_json(run, streams=stream_details(run), log=run.log.splitlines(), left_out=failed)
    elif arguments.json:
        about = [{"file": str(r.path), "simulated": r.simulated, **r.summary} for r in runs]
        print(to_json({"runs": about, "left_out": failed}))
    return DONE if not failed else FAILED if runs else REFUSED


def _files(paths: list[Path]) -> dict[Path, Path]:
    """Each file, with its place in the folder that was named."""
    files: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            files |= {file: file.parent.relative_to(path) for file in files_in(path)}
        else:
            files[path] = Path()
    return files


def _told(path: Path, quietly: bool) -> Run:
    run = load(path, streams=False)
    for line in run.log.splitlines():
        print(f"labctl: {run.path}: {line}", file=sys.stderr)
    if not quietly:
        print(f"{run.path}: {run.bench} ({origin(run.simulated)} data)")
        print_table(result_rows(run.summary))
        if run.summary["records"] <= _MOST_LISTED:
            print_table(stream_rows(load(path)))
    return run
