"""Processor time and peak memory of the commands on files, at one size and at ten times it.

    python benchmarks/workflow_scaling.py COMMAND [PART OF A CASE'S NAME ...]

COMMAND is import, show, find, label, plot, export, report, plan, fit, recover or resume.
The command is timed as a process of its own, from its start. The same work is then timed as a
call, in a process that has its modules loaded. `growth` is that call's time at ten times the size
over its time at the first.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import sample_files as made

import labctl
from labctl.campaigns.rehearsal import rehearse_plan
from labctl.plugins.procedures import find_procedure
from labctl.running.runner import RunHooks, carry_out
from labctl.running.spec import RunSpec
from labctl.storage.recovery import recover


class Work(NamedTuple):
    words: list[object]
    call: Callable[[], object]


def written(text: str, name: str = "data.csv") -> Path:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return Path(name)


def folder_of(files: int, text: Callable[[int], str]) -> Path:
    for number in range(files):
        written(text(number), f"files/{number}.csv")
    return Path("files")


def run_of(text: str) -> Path:
    return labctl.import_file(written(text)).path


def runs_of(files: int, text: Callable[[int], str]) -> list[Path]:
    return [labctl.import_file(path).path for path in folder_of(files, text).iterdir()]


def exported(cycles: int) -> Path:
    return labctl.export_csv(labctl.load(run_of(made.sweeps(cycles))), "tables")[0]


def importing(path: Path) -> Work:
    return Work(["import", path, "--out", "a.h5"], partial(labctl.import_file, path, "b.h5"))


def importing_each(files: int) -> Work:
    folder = folder_of(files, partial(made.sweeps, 1))
    return Work(["import", folder], lambda: [labctl.import_file(p, "b") for p in folder.iterdir()])


def importing_text(text: Callable[[int], str]) -> Callable[[int], Work]:
    return lambda size: importing(written(text(size)))


def fitting(model: str, *runs: Path) -> Work:
    return Work(
        ["fit", model, *runs, "--out", "a.toml"], partial(labctl.fit, model, runs, "b.toml")
    )


def planning(top: str, step: str, dry: bool = False) -> Work:
    plan = written(f"seed = 1\n{top}\n[[step]]\n{step}", "plan.toml")
    if dry:
        return Work(["plan", plan, "--dry-run"], partial(rehearse_plan, plan))
    return Work(["plan", plan, "--processes", 1], partial(labctl.run_plan, plan, out="b"))


def reporting(*runs: Path, kind: str = "") -> Work:
    def call() -> None:
        labctl.write_report(runs, "b.html")
        if kind:
            labctl.write_figures(runs, "b", kind)

    figures = ["--figures", "a", "--format", kind] if kind else []
    return Work(["report", *runs, "--out", "a.html", *figures], call)


def measured(procedure: str, bench: str, seed: int = 1, **values: object) -> Path:
    return labctl.run(procedure, bench, seed=seed, progress=False, **values).path


def wafer(devices: int) -> Path:
    """A run of five loops for each device. They are copies, as simulating each takes longer."""
    original = measured("iv", "sim:b1500:rram", cycles=5, out="iv.h5")
    (folder := Path("wafer")).mkdir()
    for number in range(devices):
        labctl.label(shutil.copy(original, folder / f"{number}.h5"), device=f"D{number}")
    return folder


def imports(files: int) -> Path:
    return runs_of(files, partial(made.sweeps, 20))[0].parent


def showing(run: Path) -> Work:
    return Work(["show", run], partial(labctl.load, run))


def finding(folder: Path, condition: str) -> Work:
    return Work(["find", folder, condition], partial(labctl.find, folder, condition))


def labelling(runs: Path) -> Work:
    files = sorted(runs.glob("*.h5")) or [runs]
    return Work(["label", *files, "area=4um2"], partial(labctl.label, files, area="9um2"))


def plotting(runs: Path, **options: str) -> Work:
    words = [f"{name}={value}" for name, value in options.items()]
    call = partial(labctl.plot, runs, out="b.pdf", **options)
    return Work(["plot", runs, *words, "--out", "a.pdf"], call)


def exporting(runs: Path, to: str) -> Work:
    ending = "" if to == "csv" else f".{to}"
    call = partial(labctl.export, runs, to=to, out=f"b{ending}")
    return Work(["export", runs, "--to", to, "--out", f"a{ending}"], call)


def recovering(run: Path) -> Work:
    os.truncate(run, run.stat().st_size * 9 // 10)
    return Work(["recover", run, "--out", "a.h5"], partial(recover, run, Path("b.h5")))


def resuming(procedure: str, bench: str, **values: object) -> Work:
    """Of a run that was stopped half-way."""
    stop = threading.Event()

    def watch(running: labctl.Procedure, _: object) -> None:
        running.progress = lambda done, activity="": done >= 0.5 and stop.set()

    spec = RunSpec(find_procedure(procedure), values, bench, out="a/stopped.h5", seed=1)
    carry_out(spec, RunHooks(on_start=watch, stop=stop))
    shutil.copytree("a", "b")
    return Work(["resume", "a/stopped.h5"], partial(labctl.resume, "b/stopped.h5"))


def endurance(seed: int) -> str:
    rows = (f"{n},1e3,{1e5 if n < 20 + seed else 1e3}\n" for n in range(1, 200))
    return "cycle,Ron,Roff\n" + "".join(rows)


SHORT_IV = 'procedure = "iv"\nparameters = { stop = 0.1, points = 5 }'
RESISTOR = 'bench = "sim:b1500:resistor"'
RRAM = 'bench = "sim:b1500:rram"'
LOOPS = 'procedure = "iv"\nparameters = { cycles = 5 }'
INFINIIUM = "XInc: 1e-9\nXOrg: 0\nData:\n"
MSO = "Sample Interval,1e-9\nRecord Length,1\n\nTIME,CH1\n"
TDS = "Record Length,1,,0,0,\n", ",,,{:.7e},{:.3f},\n"
PYMEASURE = "#Procedure: <Sweep>\n#Parameters:\n#\tStop: 1 V\n#Data:\n"

# For each case, what grows, how many of it there are at first, and the work at a given size.
CASES: dict[str, dict[str, tuple[int, Callable[[int], Work]]]] = {
    "import": {
        "plain, loops": (500, importing_text(made.sweeps)),
        "plain, curves side by side": (200, importing_text(made.wide)),
        "plain, tables": (100, importing_text(lambda n: made.sweeps(1) * n)),
        "plain, files in one run": (
            30,
            lambda n: importing(folder_of(n, partial(made.sweeps, 1))),
        ),
        "plain, files in a run each": (30, importing_each),
        "pymeasure, rows": (100_000, importing_text(lambda n: PYMEASURE + made.trace(n))),
        "EasyEXPERT, loops": (500, importing_text(partial(made.easyexpert, 1))),
        "EasyEXPERT, records": (100, importing_text(made.easyexpert)),
        "Infiniium, rows": (100_000, importing_text(lambda n: made.scope(n, INFINIIUM))),
        "Tektronix MSO, rows": (100_000, importing_text(lambda n: made.scope(n, MSO))),
        "Tektronix TDS, rows": (100_000, importing_text(lambda n: made.scope(n, *TDS))),
        "JSON, loops": (500, importing_text(made.arrays)),
        "labctl export, loops": (500, lambda n: importing(exported(n))),
        "workbook, loops": (100, lambda n: importing(made.write_workbook(Path("a.xlsx"), 1, n))),
        "workbook, sheets": (30, lambda n: importing(made.write_workbook(Path("a.xlsx"), n, 1))),
    },
    "show": {
        "one run, loops": (200, lambda n: showing(run_of(made.sweeps(n)))),
        "one run, records": (50, lambda n: showing(run_of(made.easyexpert(n)))),
    },
    "find": {
        "measured, files": (30, lambda n: finding(wafer(n), "on_off_ratio>5")),
        "imported, files": (30, lambda n: finding(imports(n), "rows>5")),
    },
    "label": {
        "measured, files": (30, lambda n: labelling(wafer(n))),
        "one run, loops": (200, lambda n: labelling(run_of(made.sweeps(n)))),
    },
    "plot": {
        "overlay, files": (30, lambda n: plotting(wafer(n))),
        "CDF, files": (30, lambda n: plotting(wafer(n), kind="cdf")),
        "boxes, files": (30, lambda n: plotting(wafer(n), kind="box", by="device")),
        "overlay, loops": (200, lambda n: plotting(run_of(made.sweeps(n)))),
    },
    "export": {
        "CSV, files": (30, lambda n: exporting(wafer(n), "csv")),
        "workbook, files": (30, lambda n: exporting(wafer(n), "xlsx")),
        "MATLAB, files": (30, lambda n: exporting(wafer(n), "mat")),
        "workbook, loops": (200, lambda n: exporting(run_of(made.sweeps(n)), "xlsx")),
    },
    "recover": {
        "one array, cells": (
            100_000,
            lambda n: recovering(measured("array-map", "sim:array:fe-diode", cells=n)),
        ),
    },
    "resume": {
        "endurance, cycles": (100, lambda n: resuming("endurance", "sim:b1500:rram", cycles=n)),
        "program, cells": (20_000, lambda n: resuming("program", "sim:array:fe-diode", cells=n)),
    },
    "fit": {
        "pulse-response, cycles": (30, lambda n: fitting("pulse-response", run_of(made.pulses(n)))),
        "pulse-response, pulses": (
            1000,
            lambda n: fitting("pulse-response", run_of(made.pulses(3, n))),
        ),
        "pulse-response, devices": (
            10,
            lambda n: fitting("pulse-response", *runs_of(n, partial(made.pulses, 3, 100))),
        ),
        "pulse-response, stimuli": (
            10,
            lambda n: fitting("pulse-response", *runs_of(n, lambda k: made.pulses(1, 100 + k, k))),
        ),
        "rram, pulses": (100, lambda n: fitting("rram", run_of(made.pulses(3, n)))),
        "rram, loops": (100, lambda n: fitting("rram", run_of(made.sweeps(n)))),
    },
    "plan": {
        "grid points": (
            20,
            lambda n: planning(RESISTOR, f"{SHORT_IV}\ngrid = {{ delay = {[0] * n} }}"),
        ),
        "devices": (
            20,
            lambda n: planning(f"{RESISTOR}\ndevices = {list(map(str, range(n)))}", SHORT_IV),
        ),
        "dry run, devices": (
            30,
            lambda n: planning(f"{RRAM}\ndevices = {list(map(str, range(n)))}", LOOPS, dry=True),
        ),
        "dry run, grid points": (
            10,
            lambda n: planning(
                RRAM, f"{LOOPS}\ngrid = {{ delay = {[k / 1e3 for k in range(n)]} }}", dry=True
            ),
        ),
    },
    "report": {
        "one run, loops": (200, lambda n: reporting(run_of(made.sweeps(n)))),
        "one run, records": (50, lambda n: reporting(run_of(made.easyexpert(n)))),
        "one trace, rows": (200_000, lambda n: reporting(run_of(made.trace(n)))),
        "one array, cells": (
            20_000,
            lambda n: reporting(measured("program", "sim:array:fe-diode", cells=n)),
        ),
        "sweeps, files": (30, lambda n: reporting(*runs_of(n, partial(made.sweeps, 20)))),
        "endurance, files": (30, lambda n: reporting(*runs_of(n, endurance))),
        "SVG figures, files": (
            2,
            lambda n: reporting(*runs_of(n, partial(made.sweeps, 5)), kind="svg"),
        ),
        "PDF figures, rows": (50_000, lambda n: reporting(run_of(made.trace(n)), kind="pdf")),
    },
}


def as_command(words: list[object]) -> tuple[float, float]:
    """Seconds on the processor, and megabytes at the peak."""
    command = [sys.executable, "-m", "labctl", *map(str, words)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    used, peak = sum(os.times()[2:4]), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed.")
    return sum(os.times()[2:4]) - used, peak / 1e6


def timed(prepare: Callable[[int], Work], size: int, command: bool = True) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        work = prepare(size)
        os.environ["LABCTL_CACHE"] = str(Path(folder, "cache-a"))
        figures = as_command(work.words) if command else ()
        os.environ["LABCTL_CACHE"] = str(Path(folder, "cache-b"))  # the call starts cold too
        began = time.process_time()
        work.call()
        return [*figures, time.process_time() - began]


def main(group: str, *parts: str) -> None:
    chosen = {n: c for n, c in CASES[group].items() if any(p in n for p in parts or [""])}
    size, prepare = next(iter(chosen.values()))
    timed(prepare, size, command=False)  # loads the modules
    print(f"{'':28}{'size':>10}{'command':>10}{'memory':>10}{'call':>10}{'growth':>8}")
    for name, (size, prepare) in chosen.items():
        row = "{:28}{:10,}{:8.2f} s{:7.0f} MB{:8.2f} s"
        print(row.format(name, size, *(first := timed(prepare, size))), flush=True)
        larger = timed(prepare, 10 * size)
        print(row.format("", 10 * size, *larger) + f"{larger[2] / first[2]:8.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
