"""The Fe-diode paper's noise experiments, and a resistor, on simulated benches.

The paper is "Bayesian neural network with unified entropy source and synapse weights using 3D
16-layer Fe-diode array". Run `python benchmarks/noise_paper.py [FOLDER]` to keep the files.
"""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from paper_table import Row, print_rows

import labctl
from labctl.benches.presets import load_preset

PAD, RESISTOR = "sim:b1500:fe-diode-pad", "sim:b1500:resistor"
TEMPERATURES = (-40, 25, 125)
THERMAL = 4 * 1.380649e-23 * 298.15 / 10e3
SEED = 1

BUILT_IN = "no: the model's own law"
CHOSEN = "yes: the preset's value"


def summary(procedure: str, bench: Any, out: Path, **values: object) -> dict[str, Any]:
    seed = SEED if isinstance(bench, str) else None
    return labctl.run(procedure, bench, out=out, seed=seed, progress=False, **values).summary


def listed(found: dict[str, Any], key: str) -> str:
    pairs = zip(found[key], found[f"{key}_error"], strict=True)
    return ", ".join(f"{value:.3f} ± {error:.3f}" for value, error in pairs)


def within(values: Iterable[float], target: float, allowed: float) -> bool:
    return all(abs(value - target) <= allowed for value in values)


def shot_noise(folder: Path) -> Iterator[Row]:
    fano = load_preset("fe-diode-pad").parameters["fano"]
    runs = {
        "scope, 0.71 V, at −40, 25 and 125 °C": summary(
            "scope-noise", PAD, folder / "shot_scope.h5", temperatures=TEMPERATURES
        ),
        "B1500A, 1 V": summary("noise", PAD, folder / "shot_b1500.h5", voltages=1),
        "4200, 0.71 V": summary("noise", "sim:k4200:fe-diode-pad", folder / "shot_k4200.h5"),
    }
    for how, found in runs.items():
        flat, near = within(found["slope"], 0, 0.1), within(found["fano"], fano, 0.1 * fano)
        yield Row(f"HRS slope β ({how})", "0", listed(found, "slope"), BUILT_IN, flat)
        yield Row(f"Fano factor ({how})", "not printed", listed(found, "fano"), CHOSEN, near)
        if len(relative := found.get("relative_at_10Hz_per_Hz", [])) > 1:
            change = max(relative) / min(relative) - 1
            ours = f"{np.mean(relative):.2e} /Hz, within {change:.1%}"
            yield Row(f"S/I² at 10 Hz ({how})", "constant", ours, BUILT_IN, change <= 0.1)


def flicker(folder: Path) -> Iterator[Row]:
    with labctl.open_bench(PAD, SEED) as bench:
        high = summary("noise", bench, folder / "flicker_hrs.h5", voltages=(1.5, 1.6))
        summary("iv", bench, folder / "set.h5", stop=3, points=11)
        # Both currents are near the top of a range, where the SMU's floor matters least.
        low = summary("noise", bench, folder / "flicker_lrs.h5", voltages=(0.6, 1.3))
    for how, found in (("HRS, 1.5 and 1.6 V", high), ("LRS, 0.6 and 1.3 V", low)):
        met = within(found["slope"], 1, 0.2)
        yield Row(f"Slope β (B1500A, {how})", "1", listed(found, "slope"), BUILT_IN, met)
    levels, errors = (
        np.divide(low[f"flicker_at_1Hz{part}_A2_per_Hz"], np.square(low["current_A"]))
        for part in ("", "_error")
    )
    ours = ", ".join(f"{a:.2e} ± {b:.1e}" for a, b in zip(levels, errors, strict=True)) + " /Hz"
    met = within([levels[0] / levels[1]], 1, 0.2)
    yield Row("LRS S/I² at 1 Hz, at those voltages", "nearly constant", ours, BUILT_IN, met)


def resistor(folder: Path) -> Iterator[Row]:
    for how, procedure in (("scope", "scope-noise"), ("B1500A", "noise")):
        found = summary(procedure, RESISTOR, folder / f"resistor_{how}.h5", voltages=0)
        ratio, error = (found[f"white{part}_A2_per_Hz"][0] / THERMAL for part in ("", "_error"))
        ours, met = f"{ratio:.3f} ± {error:.3f}", within([ratio], 1, 0.1)
        yield Row(f"10 kΩ: noise over 4kT/R ({how})", "1, by theory", ours, BUILT_IN, met)


def rows(folder: Path) -> list[Row]:
    """Run every experiment, leaving its files in `folder`, which must not hold them already."""
    return [row for experiment in (shot_noise, flicker, resistor) for row in experiment(folder)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = rows(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
    print_rows("Noise", found)


if __name__ == "__main__":
    main()
