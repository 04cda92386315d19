"""Train a classifier of six letters on a selectorless 12 × 12 RRAM crossbar.

    python train_crossbar.py              on emulators
    python train_crossbar.py BENCH.toml   on the bench that the file describes

Every pulse, read and sum goes through the instruments.

The cells must be formed already. Forming one takes about 1.9 V for a second, and half of that would
switch its formed neighbours, so labctl refuses it on this bench.

Hardware: a B1500A with four SMUs and two HV-SPGUs, two 16440A selectors, and a B2200A with two
cards, wired as in benches/selectorless-array.toml. The emulators take 20 ms for each move of the
matrix, so allow more time on hardware, where this script has not been tried.
"""

import sys
import tempfile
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
PRISTINE = 1e-7  # siemens
STREAMS = {"training": {"step": "", "loss": "", "pulses": ""}}


def check_formed(bench, session):
    """Training works round a few dead cells, but not an array that was never formed."""
    unformed = int((bench.array.read(range(bench.array.size)).conductance < PRISTINE).sum())
    session.summary["unformed_cells"] = unformed
    if unformed > bench.array.size / 10:
        raise labctl.Refused(f"{unformed} cells are not formed, so pulses cannot program them.")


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
        check_formed(bench, session)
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
