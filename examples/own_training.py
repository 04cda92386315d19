"""A training loop of your own, with no window: a softmax classifier of noisy bars, in situ.

python examples/own_training.py [BENCH]
"""

import sys

import numpy as np

import labctl

BARS = np.array([np.roll([1] * 4 + [0] * 12, 4 * bar) for bar in range(4)], np.float32)


def examples(rng, count):
    labels = rng.integers(len(BARS), size=count)
    return np.clip(BARS[labels] + rng.normal(0, 0.4, (count, 16)), 0, 1).astype(np.float32), labels


def main(bench_name="sim:array:fe-diode"):
    rng = np.random.default_rng(1)
    with (
        labctl.open_bench(bench_name, seed=1) as bench,
        labctl.session(bench, "bars", {"steps": {"step": "", "loss": ""}}) as session,
        labctl.ArrayWeights(bench, [(16, 4)], scales=[3.0], rng=rng) as weights,
    ):
        weights.scatter(rng, 0.3, 0.6)
        (layer,) = weights.matrices
        for step in range(100):
            inputs, labels = examples(rng, 16)
            odds = np.exp(layer.multiply(inputs))
            probabilities = odds / odds.sum(axis=1, keepdims=True)
            truth = np.eye(4, dtype=np.float32)[labels]
            layer.descend(inputs, (probabilities - truth) / len(labels), rate=0.5)
            weights.apply()  # pulses the cells that have earned a pulse
            session.record_row("steps", step=step, loss=-np.log(probabilities[truth > 0]).mean())
        inputs, labels = examples(rng, 1000)
        session.summary["test_accuracy"] = np.mean(layer.multiply(inputs).argmax(axis=1) == labels)
    return labctl.load(session.path)


if __name__ == "__main__":
    run = main(*sys.argv[1:])
    print("SIMULATED" if run.simulated else "Measured", run.summary, run.path)
