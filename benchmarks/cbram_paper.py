"""The CBRAM paper's device experiments, on simulated benches.

The paper is "Pulse-stream impact on recognition accuracy of reservoir computing from SiO2-based
low power memory devices". Run `python benchmarks/cbram_paper.py DATA [FOLDER]`, with FOLDER to keep
the runs and a figure. DATA holds the authors' numbers (github.com/CTsioustas/Reservoir-Computing)
as CSV files with one heading line:

- iv-threshold.csv and iv-bipolar.csv: voltage, measured current, and their model's current
- relaxation-time.csv: amplitude, width and relaxation time

It takes about 3 minutes of one core, nearly all for the pulse streams and relaxations.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from paper_table import Row, print_rows

import labctl

SEED = 1
FLOOR = 30e-12
FITTED, FOLLOWS = "yes", "no: follows from the fit"
LOOPS = {"threshold": (0.25, 3.00, 0.12), "bipolar": (0.5, 0.24, 0.28)}  # stop, step time, target


def without_variability(preset: str, folder: Path) -> Path:
    path = folder / f"nominal-{preset}.toml"
    spreads = "range_spread = 0\nstep_spread = 0\ncycle_spread = 0\n"
    path.write_text(f'extends = "{preset}"\n[parameters]\n{spreads}', encoding="utf-8")
    return path


def measure(procedure: str, bench: str, out: Path, **values: object) -> labctl.Run:
    return labctl.run(procedure, bench, out=out, seed=SEED, progress=False, **values)


def decades_apart(ours: np.ndarray, theirs: np.ndarray) -> float:
    ratio = np.maximum(np.abs(ours), FLOOR) / np.maximum(theirs, FLOOR)
    return float(np.sqrt(np.mean(np.log10(ratio) ** 2)))


def loop(name: str, data: Path, folder: Path, axes: Axes) -> Row:
    stop, step_time, target = LOOPS[name]
    table = np.loadtxt(data / f"iv-{name}.csv", delimiter=",", skiprows=1)
    voltage, measured, modelled = table[table[:, 0] != 0].T
    sweep = {"stop": stop, "points": round(stop / 0.05) + 1, "delay": step_time}
    bench = f"sim:b1500:{without_variability('cbram', folder)}"
    iv = measure("iv", bench, folder / f"{name}.h5", shape="bipolar", **sweep).streams["iv"]
    # Our sweep reads each turning point twice, and theirs once.
    levels = iv["voltage"].round(3)
    current = iv["current"][(levels != 0) & (levels != np.roll(levels, 1))]
    axes.semilogy(voltage, measured, "o", label="authors, measured")
    axes.semilogy(voltage, np.abs(current), label="labctl, simulated")
    axes.set(title=f"{name.title()} loop", xlabel="voltage (V)", ylabel="|current| (A)")
    error, theirs = decades_apart(current, measured), decades_apart(modelled, measured)
    quantity = f"{name.title()} loop, RMS error in decades"
    return Row(quantity, f"{theirs:.2f} (their model)", f"{error:.3f}", FITTED, error <= target)


def modes(folder: Path) -> Iterator[Row]:
    for stop, paper in ((0.26, "threshold"), (0.36, "bipolar"), (0.5, "bipolar")):
        out = folder / f"mode_{stop}.h5"
        run = measure("iv", "sim:b1500:cbram", out, stop=stop, shape="bipolar")
        mode = labctl.analyse(run, "switching")["switching_mode"]
        fitted = "yes: a constraint on the fit"
        yield Row(f"Mode of a {stop} V sweep", paper, mode, fitted, mode == paper)


def relaxation(data: Path, folder: Path, axes: Axes) -> Row:
    table = np.loadtxt(data / "relaxation-time.csv", delimiter=",", skiprows=1)
    amplitude, width, theirs = table[np.lexsort((table[:, 1], table[:, 0]))].T
    bench = f"sim:k4200:{without_variability('cbram-fast', folder)}"
    pulses = {"amplitudes": np.unique(amplitude).tolist(), "widths": np.unique(width).tolist()}
    summary = measure("relaxation", bench, folder / "relaxation.h5", **pulses).summary
    ours = np.array(summary["relaxation_time_s"], float)
    for volts in np.unique(amplitude):
        rows = amplitude == volts
        (line,) = axes.plot(1e9 * width[rows], 1e9 * ours[rows], label=f"{volts} V")
        axes.plot(1e9 * width[rows], 1e9 * theirs[rows], "o", color=line.get_color())
    axes.set(title="Relaxation (dots: authors)", xlabel="width (ns)", ylabel="time (ns)")
    misses = ours / theirs - 1
    error = float(np.sqrt(np.mean(misses**2)))
    paper, found = (f"{1e9 * t.min():.0f} to {1e9 * t.max():.0f} ns" for t in (theirs, ours))
    found += f"; RMS error {error:.1%}, worst {max(misses, key=abs):+.0%}"
    return Row(f"{len(ours)} relaxation times", paper, found, FITTED, error <= 0.25)


def streams(folder: Path, axes: Axes) -> Iterator[Row]:
    def play(name: str, **values: object) -> dict:
        out = folder / f"streams_{name}.h5"
        return measure("pulse-stream", "sim:k4200:cbram-fast", out, **values).summary

    summaries = {bits: play(str(bits), bits=bits) for bits in (2, 3, 4)}
    three = summaries[3]
    bars = {"yerr": 1e6 * np.array(three["level_spread_A"]), "label": "labctl, simulated"}
    axes.bar(three["pattern"], 1e6 * np.array(three["level_A"]), **bars)
    axes.set(title="3-bit streams, with single-shot spread", ylabel="response (µA)")
    ratio = three.get("ending_ratio") or three["ending_ratio_at_least"]
    ours = f"{'' if 'ending_ratio' in three else 'at least '}{ratio:.1f}"
    aimed = "partly: the fit aimed at their levels"
    yield Row("3 bits: ending in 1 over ending in 0", "6.9", ours, aimed, ratio >= 5)

    close = play("repeated", patterns="000,001,110,111", repeats=100)
    level = dict(zip(close["pattern"], close["level_A"], strict=True))
    error = dict(zip(close["pattern"], close["level_error_A"], strict=True))
    for high, low, paper in (("111", "001", "220 > 157"), ("110", "000", "22 > 8")):
        errors = (level[high] - level[low]) / np.hypot(error[high], error[low])
        ours = f"{1e6 * level[high]:.2f} > {1e6 * level[low]:.2f} µA, by {errors:.1f} std. errors"
        yield Row(f"{high} exceeds {low}, 100 repeats", paper, ours, aimed, bool(errors > 2))

    counts = [(each["distinct_levels"], 2**bits) for bits, each in summaries.items()]
    ours = ", ".join(f"{distinct} of {total}" for distinct, total in counts)
    merging = bool(np.all(np.diff([distinct / total for distinct, total in counts]) < 0))
    yield Row("Distinct levels at 2, 3 and 4 bits", "levels merge", ours, FOLLOWS, merging)


def rows(data: Path, folder: Path) -> list[Row]:
    """Runs every experiment, and leaves the runs and cbram.png in `folder`."""
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    panels = figure.subplots(2, 2).ravel()
    found = [
        loop("threshold", data, folder, panels[0]),
        loop("bipolar", data, folder, panels[1]),
        *modes(folder),
        relaxation(data, folder, panels[2]),
        *streams(folder, panels[3]),
    ]
    for axes in panels:
        axes.legend(fontsize=8)
    figure.suptitle("CBRAM: simulated, against the authors' data")
    figure.savefig(folder / "cbram.png")
    return found


def main() -> None:
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[2] if sys.argv[2:] else scratch).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        print_rows("CBRAM", rows(Path(sys.argv[1]), folder))


if __name__ == "__main__":
    main()
