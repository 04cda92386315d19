"""Train a classifier of noisy bars on a 1T1R array, with no window, and go on after any stop.

    python train_1t1r.py OUT.h5 [BENCH [EARLIER.h5]]

Each pulse and its read are one sequence, timed by the pulse unit. Name the file of a run that was
stopped or killed as EARLIER.h5 to go on with it.
"""

import sys

import numpy as np

import labctl

BARS = np.repeat(np.eye(3, dtype=np.float32), 2, axis=1)  # three classes of six pixels


def examples(rng, count):
    labels = rng.permutation(count) % len(BARS)
    noisy = BARS[labels] + rng.normal(0, 0.25, (count, BARS.shape[1]))
    return np.clip(noisy, 0, 1).astype(np.float32), labels


def train(bench, session, steps):
    saved = dict(session.resumed or {})
    first = int(saved.pop("next_step", 0))
    rng = np.random.default_rng(first)
    with labctl.ArrayWeights(bench, [BARS.T.shape], [3.0], rng, state=saved) as weights:
        if not saved:
            weights.refresh()
        (layer,) = weights.matrices
        for step in range(first, steps):
            # Saved before its pulses, so a step that is cut off is left out and never repeated.
            session.checkpoint({"next_step": step + 1, **weights.state()})
            inputs, labels = examples(rng, 6)
            odds = np.exp(layer.multiply(inputs))
            belief = odds / odds.sum(axis=1, keepdims=True)
            layer.descend(inputs, belief - np.eye(len(BARS), dtype=np.float32)[labels], rate=0.15)
            loss = -np.log(belief[range(len(labels)), labels]).mean()
            session.record_row("steps", step=step, loss=loss, pulses=weights.apply())
        inputs, labels = examples(rng, 600)
        session.summary["test_accuracy"] = np.mean(layer.multiply(inputs).argmax(axis=1) == labels)


def main(out, bench_name="sim:k4200-1t1r:1t1r", earlier=None, steps=20):
    streams = {"steps": {"step": "", "loss": "", "pulses": ""}}
    resuming = {"resume": earlier, "resumes_after_pulses": True}
    with (
        labctl.open_bench(bench_name, seed=1) as bench,
        labctl.session(bench, "train-1t1r", streams, out=out, **resuming) as session,
    ):
        train(bench, session, steps)
    return labctl.load(session.path)


if __name__ == "__main__":
    run = main(*sys.argv[1:])
    print("SIMULATED" if run.simulated else "Measured", run.summary, run.cost)
