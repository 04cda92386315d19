"""examples/train_1t1r.py on a served 1T1R array: with fast reads, with an SMU's, and killed.

python benchmarks/wired_training.py

All of it is simulated. The script runs as a process of its own, through pyvisa.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import labctl

SCRIPT = Path(__file__).parents[1] / "examples" / "train_1t1r.py"
STEPS_BEFORE_THE_KILL = 4


def start(*words):
    return subprocess.Popen([sys.executable, SCRIPT, *words], stdout=subprocess.DEVNULL)


def report(title, path):
    run = labctl.load(path)
    steps, cost = run.streams["steps"]["step"], run.cost
    print(
        f"{title:<10}{run.summary['read_mode']:<6}steps {steps[0]:.0f} to {steps[-1]:.0f}, "
        f"{cost['bench_s']:.1f} s of bench time, {cost['pulses']} pulses, {cost['reads']} reads, "
        f"accuracy {run.summary['test_accuracy']:.3f}",
        flush=True,
    )
    return cost["bench_s"]


def unbroken(folder, mode):
    preset = folder / f"{mode}.toml"
    preset.write_text(f'extends = "1t1r"\n[device.read]\nmode = "{mode}"\n')
    with labctl.serve(f"sim:k4200-1t1r:{preset}", seed=1) as served:
        start(folder / f"{mode}.h5", served.write_bench(folder / f"served-{mode}.toml")).wait()
    return report("unbroken", folder / f"{mode}.h5")


def next_step(path):
    saved = Path(f"{path}.checkpoint.npz").exists()
    return int(labctl.load(path, streams=False).checkpoint()["next_step"]) if saved else 0


def killed_and_resumed(folder):
    first, second = folder / "killed.h5", folder / "resumed.h5"
    with labctl.serve("sim:k4200-1t1r:1t1r", seed=1) as served:
        bench = served.write_bench(folder / "served.toml")
        process = start(first, bench)
        while process.poll() is None and next_step(first) <= STEPS_BEFORE_THE_KILL:
            time.sleep(0.3)
        process.kill()
        process.wait()
        cut = next_step(first)
        start(second, bench, first).wait()
    report("resumed", second)
    steps = np.concatenate([labctl.load(path).streams["steps"]["step"] for path in (first, second)])
    print(f"Killed in step {cut - 1}. Steps taken twice: {len(steps) - len(set(steps))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        fast, smu = (unbroken(Path(name), mode) for mode in ("fast", "smu"))
        print(f"Fast reads take {fast / smu:.2f} of the time")
        killed_and_resumed(Path(name))
