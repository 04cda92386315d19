"""The Fe-diode paper's device experiments, on simulated benches.

The paper is "Bayesian neural network with unified entropy source and synapse weights using 3D
16-layer Fe-diode array". Run `python benchmarks/fe_diode_paper.py [FOLDER]` to keep the files.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from paper_table import Row, print_rows

import labctl
from labctl.analysis.fitting import fit_line
from procedures.write_verify import WriteVerify, growing_blocks

CELL, PAD, ARRAY = "sim:b1500:fe-diode", "sim:k4200:fe-diode-pad", "sim:array:fe-diode"
CHIP_CELLS = 8192
TEMPERATURES = (-40, 25, 125)
SEED = 1

BUILT_IN = "no: the model's own law"
CHOSEN = "yes: parameters chosen for it"


def near(ours: float, paper: float) -> bool:
    return bool(abs(ours / paper - 1) <= 0.15)


def conduction(folder: Path) -> Iterator[Row]:
    hrs, lrs = [], []
    for celsius in TEMPERATURES:
        with labctl.open_bench(CELL, SEED) as bench:
            values = {"temperature": celsius, "integration": "20 ms", "points": 61}
            loop = labctl.run(
                "iv", bench, out=folder / f"iv_{celsius}.h5", progress=False, **values
            )
        # A warm cell starts to switch below the room-temperature disturb limit.
        hrs.append(labctl.analyse(loop, "conduction", low=0.9, high=1.6))
        lrs.append(labctl.analyse(loop, "conduction", branch="back"))
    for name, law, fits in (("HRS", "tat", hrs), ("LRS", "schottky", lrs)):
        least = min(fit[law]["r_squared"] for fit in fits)
        first = all(fit["ranking"][0] == law for fit in fits)
        ours = f"least R² {least:.5f}, {'ranked' if first else 'not always'} first"
        quantity = f"{name}: {fits[0][law]['axes']}, at −40, 25 and 125 °C"
        yield Row(quantity, "linear", ours, BUILT_IN, least >= 0.98 and first)
    at_read = [np.exp(fit["tat"]["intercept"] + fit["tat"]["slope"] / 1.5) for fit in hrs]
    ratio = max(at_read) / min(at_read)
    quantity = "HRS current at 1.5 V, −40 to 125 °C"
    yield Row(quantity, "almost constant", f"within {ratio - 1:.1%}", BUILT_IN, near(ratio, 1))
    coldness = 1 / (np.array(TEMPERATURES) + 273.15)
    richardson = fit_line(coldness, [fit["schottky"]["intercept"] for fit in lrs])
    barrier = f"{-richardson.slope * 8.617333e-5:.3f} eV"
    yield Row("Schottky barrier (preset: 0.42 eV)", "not given", barrier, BUILT_IN, None)


def four_states(folder: Path) -> Iterator[Row]:
    columns = {"target": "S", "conductance": "S"}
    columns |= dict.fromkeys(("status", "outcome"), labctl.Column(dtype="u1"))
    with (
        labctl.open_bench(ARRAY, SEED) as bench,
        labctl.session(bench, "four-states", {"cells": columns}, out=folder / "states.h5") as log,
    ):
        profile = bench.profile
        writer = WriteVerify(bench.array, labctl.NominalPulses.of(profile), *profile.conductance)
        targets = bench.new_rng().choice(profile.levels, CHIP_CELLS)
        for cells in growing_blocks(CHIP_CELLS):
            # From the top down for some and the bottom up for others, as on a chip in use.
            writer.program(cells, targets[::-1][cells], 0.02, 20)
            outcome = writer.program(cells, targets[cells], 0.02, 20).outcome
            conductance, status = bench.array.read(cells)
            log.record(
                "cells",
                target=targets[cells],
                conductance=conductance,
                status=status,
                outcome=outcome,
            )
    found = labctl.analyse(labctl.load(log.path), "state-separation")
    ours = (
        f"{found['states']} states, least margin {min(found['state_margins_S']) * 1e12:.0f} pS, "
        f"{found['working_cells']:,} working cells"
    )
    met = found["states"] == 4 and not found["states_overlap"]
    yield Row("States of an 8 kb array", "4, apart", ours, "no: by write-verify", met)


def program_energy(folder: Path) -> Iterator[Row]:
    """A cell's 10 nA cannot be measured within 1 µs, so this is the simulation's own account."""
    energies = []
    for amplitude in (3.5, -3.5):
        with labctl.open_bench(ARRAY, SEED) as bench:
            values = {"cells": CHIP_CELLS, "target": float(np.mean(bench.profile.conductance))}
            out = folder / f"mid_range_{amplitude}.h5"
            labctl.run("program", bench, out=out, progress=False, **values)
            before = bench.cost.energy
            bench.array.pulse(np.arange(CHIP_CELLS), amplitude, 1e-6)
            energies.append((bench.cost.energy - before) / CHIP_CELLS * 1e15)
    mean = float(np.mean(energies))
    ours = f"{mean:.1f} fJ (set {energies[0]:.1f}, reset {energies[1]:.1f})"
    yield Row("Energy of a program pulse at mid-range", "25 fJ", ours, CHOSEN, near(mean, 25))


def polarisation(folder: Path) -> Iterator[Row]:
    for volts in (-3.5, -4):
        values = {"negative_amplitude": volts, "cycles": 5}
        out = folder / f"pund_{-volts}.h5"
        found = labctl.run("pund", PAD, out=out, seed=SEED, progress=False, **values).summary
        value, error = (found[f"remanent_polarisation{e}_uC_per_cm2"] for e in ("", "_error"))
        quantity = f"Remanent polarisation of the pad at {volts:g} V (preset: 18 µC/cm² as made)"
        yield Row(quantity, "not given", f"{value:.1f} ± {error:.1f} µC/cm²", BUILT_IN, None)


def pulse_response(folder: Path) -> Iterator[Row]:
    found = labctl.run("pulse", CELL, out=folder / "pulse.h5", seed=SEED, progress=False).summary
    ours = " and ".join(f"{found[f'{d}_nonlinearity']:.1f}" for d in ("potentiation", "depression"))
    yield Row("Nonlinearity ν, up and down", "not given", ours, "no", None)


def retention(folder: Path) -> Iterator[Row]:
    values = {"state": "set", "duration": "10 h", "temperature": 125}
    run = labctl.run(
        "retention", CELL, out=folder / "retention.h5", seed=SEED, progress=False, **values
    )
    conductance = run.streams["retention"]["conductance"]
    ours = f"{1 - conductance[-1] / conductance[:10].mean():.1%}"
    yield Row("LRS loss in 10 h at 125 °C", "not given", ours, "no", None)


def rows(folder: Path) -> list[Row]:
    """Run every experiment, leaving its files in `folder`, which must not hold them already."""
    experiments = (conduction, four_states, program_energy, polarisation, pulse_response, retention)
    return [row for experiment in experiments for row in experiment(folder)]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        found = rows(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
    print_rows("Fe-diode", found)


if __name__ == "__main__":
    main()
