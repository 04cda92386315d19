"""The default `program` job, adaptive against ISPP, on simulated cells.

    python benchmarks/programming.py [DEVICE ...]

ISPP is tuned for each device on a grid, with a seed of its own: the fewest rounds among the ramps
that land 99.5 % of the cells. It is tuned twice: held to the profile's amplitude, as the adaptive
method is, and free to go higher. Yields count the cells that are truly not stuck, and the true
yield uses each cell's conductance without read noise.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import labctl
from instruments.core.clock import VirtualClock
from instruments.core.errors import Refused
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig
from procedures.arrays.write_verify import WriteOutcome
from simulated_backends.devices.base import Stimulus

BENCH = """
simulated = true
simulation.device = "{device}"
bulk_array = {{ rows = {rows}, columns = 64 }}
terminals.gate = {{}}
pulses = {{ voltage_limit = "20 V", unlimited_current = true }}
"""
STARTS, STEPS = (0.8, 0.85, 0.9, 0.95, 1.0), (0.01, 0.025, 0.05, 0.1)
STOPS = {"held to the profile": (1.0,), "free to go higher": (1.025, 1.05, 1.1)}
TUNING_SEED, SEEDS = 0, (1, 2, 3)


def job(device: str, rows: int, seed: int, **values: object) -> tuple[float, float, float, float]:
    """Verified yield, true yield, rounds and pulses a cell."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bench.toml"
        path.write_text(BENCH.format(device=device, rows=rows))
        spec = read_bench(path)
        assert spec.preset
        rig = Rig(spec, spec.preset, VirtualClock(), seed)
        with open_rig(spec, rig, seed) as bench:
            run = labctl.run("program", bench, out=Path(folder) / "a.h5", progress=False, **values)
        cells = dict(run.streams["cells"])
    assert rig.array
    hidden, profile = rig.array.snapshot(), spec.layout.profile
    volts, (low, high) = profile.need("read.voltage"), profile.need("conductance")
    true = spec.preset.build().current(hidden, Stimulus(volts)) / volts
    landed = np.abs(true - cells["target"]) <= 0.02 * (high - low)
    columns = cells["outcome"] == WriteOutcome.ON_TARGET, landed, cells["rounds"], cells["pulses"]
    return tuple(np.array(columns)[:, hidden["stuck"] == 0].mean(axis=1))


def tuned(device: str, stops: tuple[float, ...]) -> dict[str, object]:
    def cost(ramp: dict[str, object]) -> tuple[bool, float]:
        try:
            verified, _, rounds, _ = job(device, 20, TUNING_SEED, **ramp)
        except Refused:  # beyond the device's limits
            return True, np.inf
        return verified < 0.995, rounds

    names = "method", "ispp_start", "ispp_step", "ispp_stop"
    grid = product(["ispp"], STARTS, STEPS, stops)
    return min((dict(zip(names, each, strict=True)) for each in grid), key=cost)


def report(label: str, device: str, **values: object) -> None:
    verified, true, rounds, pulses = np.mean([job(device, 128, s, **values) for s in SEEDS], axis=0)
    print(
        f"{device}, {label}: {verified:.2%} verified, {true:.2%} true, {rounds:.2f} rounds, "
        f"{pulses:.1f} pulses {values or ''}",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("fe-diode", "rram", "cbram", "transistor"):
        report("adaptive", name)
        for kind, highest in STOPS.items():
            report(f"ISPP {kind}", name, **tuned(name, highest))
