"""Form a selectorless 12 × 12 RRAM crossbar, and train a classifier of six letters on it.

    python train_crossbar.py              on emulators
    python train_crossbar.py BENCH.toml   on the bench that the file describes

Every forming sweep, pulse, read and sum goes through the instruments.

Hardware: a B1500A with four SMUs and two HV-SPGUs, two 16440A selectors, and a B2200A with two
cards, wired as in benches/selectorless-array.toml.

On the emulators it needs about 10 minutes of bench time, 7 of them for forming, and 15,000
relay operations. That takes 20 ms for each move of the matrix, so allow more on hardware, where
this script has not been tried. Simulating it takes about 80 s of processor time.
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import labctl

# Each letter is 4 × 3 pixels, and each pixel drives one row. A pair of columns holds its weights.
LETTERS = {
    "T": "111 010 010 010",
    "L": "100 100 100 111",
    "O": "111 101 101 111",
    "J": "001 001 101 010",
    "X": "101 010 010 101",
    "P": "110 101 110 100",
}
FLIPPED = 0.05  # the share of pixels that are wrong
OFF = 5e-6  # siemens: a cell below this hardly loads its lines while others are formed
PRISTINE = 1e-7
STREAMS = {
    "forming": {"cell": "", "voltage": "V", "compliance": "A", "formed": "S", "reset": "S"},
    "training": {"step": "", "loss": "", "pulses": ""},
}


def read(bench, cell):
    return bench.array.read(cell).conductance[0]


def sweep(bench, cell, start, stop, points, compliance, delay):
    """The voltage at which the cell reached the compliance, or None."""
    request = labctl.Sweep(
        "top", start, stop, points, compliance, delay=delay, stop_on_compliance=True
    )
    with bench.selecting(cell):
        *_, last = bench.smu.sweep(request)
    return last.voltage[-1] if last.status[-1] & labctl.Status.COMPLIANCE else None


def form(bench, cell, compliance):
    """V/3 biasing allows three times the disturb limit. A slow cell gets more time, not volts."""
    top = bench.profile.forming.voltage
    for attempt in range(6):
        start, points = (top, 1) if attempt else (0.93 * top, 2)
        if voltage := sweep(bench, cell, start, top, points, compliance, delay=0.1 * 3**attempt):
            return voltage
    return np.nan


def reset(bench, cell):
    """A formed cell that stayed on would take a share of the next compliance on its lines."""
    for voltage in (1.5, 1.7, 1.9):
        sweep(bench, cell, voltage, voltage, 1, bench.profile.reset.compliance, delay=0.01)
        if (conductance := read(bench, cell)) < OFF:
            break
    return conductance


def form_gently(bench, cell):
    """A compliance is refused if the other cells on the two lines would defeat it."""
    for factor in (1, 1.5, 2, 3, 4, 6, 8):
        compliance = factor * bench.profile.forming.compliance
        with suppress(labctl.Refused):
            return {"voltage": form(bench, cell, compliance), "compliance": compliance}
    return {"voltage": np.nan, "compliance": np.nan}


def form_all(bench, session):
    conducts = bench.array.read(range(bench.array.size)).conductance > PRISTINE
    failed = 0
    for cell in np.flatnonzero(~conducts):
        reached, formed = form_gently(bench, cell), read(bench, cell)
        off = reset(bench, cell) if formed > PRISTINE else formed
        failed += formed <= PRISTINE
        session.record_row("forming", cell=cell, formed=formed, reset=off, **reached)
    session.summary |= {"shorted_cells": int(conducts.sum()), "unformed_cells": int(failed)}


def examples(rng, count, pixels, classes):
    """Noisy letters and their labels. A smaller array takes the first pixels of the first few."""
    clean = np.array([[int(p) for p in letter.replace(" ", "")] for letter in LETTERS.values()])
    labels = rng.permutation(count) % classes
    wrong = rng.random((count, pixels)) < FLIPPED
    return (clean[labels, :pixels] ^ wrong).astype(np.float32), labels


def train(bench, session, rng, steps, tests):
    rows, classes = bench.array.shape[0], bench.array.shape[1] // 2
    with labctl.ArrayWeights(bench, [(rows, classes)], [4.0], rng) as weights:
        weights.refresh()
        (layer,) = weights.matrices
        for step in range(steps):
            images, labels = examples(rng, classes, rows, classes)
            scores = layer.multiply(images)
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            belief = odds / odds.sum(axis=1, keepdims=True)
            layer.descend(images, belief - np.eye(classes, dtype=np.float32)[labels], rate=0.3)
            loss = -np.log(belief[range(classes), labels]).mean()
            session.record_row("training", step=step, loss=loss, pulses=weights.apply())
        images, labels = examples(rng, tests, rows, classes)
        accuracy = float((layer.multiply(images).argmax(axis=1) == labels).mean())
        session.summary |= weights.summary() | {"test_accuracy": accuracy}


def main(bench_file, seed=1, steps=15, tests=120):
    with (
        labctl.open_bench(bench_file, seed) as bench,
        labctl.session(bench, "train-crossbar", STREAMS) as session,
    ):
        form_all(bench, session)
        session.summary["forming_s"] = session.cost()["bench_s"]
        train(bench, session, np.random.default_rng(seed), steps, tests)
    run = labctl.load(session.path)
    print(f"{run.path}{' (simulated)' * run.simulated}")
    for name, value in (run.summary | run.cost).items():
        print(f"  {name}: {value}")
    return run


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            wiring = (Path(__file__).parent / "benches/selectorless-array.toml").read_text("utf-8")
            emulated = Path(folder) / "emulated.toml"
            emulated.write_text(f"simulated = true\n{wiring}", "utf-8")
            main(emulated)
