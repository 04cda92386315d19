"""The Fe-diode's states, conduction and switching."""

from collections.abc import Iterator

import numpy as np

from instruments.core.units import ZERO_CELSIUS
from labctl.analysis.core.registry import analyse
from labctl.analysis.switching.arrhenius import fit_arrhenius
from labctl.plotting import Axis
from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import (
    BUILT_IN,
    NOT_GIVEN,
    OUTCOME,
    Row,
    above,
    at_least,
    at_most,
    exactly,
    fitted_to,
)
from labctl.running.sessions import session
from procedures.arrays.write_verify import WriteOutcome

CELL, ARRAY = "b1500:fe-diode", "array:fe-diode"
TEMPERATURES = -40, 25, 125
_CHIP_CELLS = 8192


def cell_states(lab: Lab) -> Iterator[Row]:
    """Conductance states of one cell.

    Identical pulses take the cell up and down. Two states count as distinct when they lie four
    standard deviations of a read apart.
    """
    run = lab.measure("pulse", CELL)
    lab.show(run)
    found = run.summary
    states, error = found["potentiation_states"], found["potentiation_states_error"]
    yield Row("Distinct states, going up", "multi-level", states, "", OUTCOME, at_least(4), error)
    for direction in ("potentiation", "depression"):
        value, error = (found[f"{direction}_nonlinearity{part}"] for part in ("", "_error"))
        yield Row(f"Nonlinearity ν of {direction}", NOT_GIVEN, value, "", OUTCOME, error=error)


def array_states(lab: Lab) -> Iterator[Row]:
    """Four states over an 8 kb array.

    The cells are write-verified to random states twice, so that some come from above and some from
    below, as on a chip in use. The paper prints no conductances, so the four levels are ours.
    """
    with lab.bench(ARRAY) as bench:
        for label in ("first", "second"):
            run = lab.measure("program", bench, label, cells=_CHIP_CELLS, levels="profile")
    cells = run.streams["cells"]
    axes = Axis("conductance", "S"), Axis("cumulative share")
    panel = lab.panel("States of the working cells", *axes)
    for level in np.unique(cells["target"]):
        own = (cells["target"] == level) & (cells["outcome"] != WriteOutcome.DEAD)
        panel.cdf(cells["conductance"][own], f"{1e12 * level:.0f} pS")
    found = analyse(run, "state-separation")
    yield Row("States", 4, found["states"], "", BUILT_IN, exactly(4))
    margin = min(found["state_margins_S"])
    yield Row("Least gap between neighbouring states", "apart", margin, "S", OUTCOME, above(0))
    yield Row(f"Working cells of {_CHIP_CELLS:,}", NOT_GIVEN, found["working_cells"], "", BUILT_IN)


def conduction(lab: Lab) -> Iterator[Row]:
    """Conduction in the high- and low-resistance states.

    One loop at each of −40, 25 and 125 °C. The lines are straight because the model is made of
    trap-assisted tunnelling (HRS) and Schottky emission (LRS).
    """
    tunnelling = lab.panel("HRS: trap-assisted tunnelling", Axis("1/V", "1/V"), Axis("ln(I / A)"))
    emission = lab.panel("LRS: Schottky emission", Axis("√V", "√V"), Axis("ln(I/T² / (A/K²))"))
    hrs, lrs = [], []
    for celsius in TEMPERATURES:
        values = {"temperature": celsius, "integration": "20 ms", "points": 61}
        run = lab.measure("iv", CELL, f"{celsius}C", **values)
        if celsius == 25:
            lab.show(run, "25 °C")
        # A warm cell starts to switch below the room-temperature disturb limit.
        hrs.append(analyse(run, "conduction", low=0.9, high=1.6))
        lrs.append(analyse(run, "conduction", branch="back"))
        voltage, current = (run.streams["iv"][name] for name in ("voltage", "current"))
        rising = np.arange(len(voltage)) < voltage.argmax()
        out, back = (
            branch & (voltage >= low) & (voltage <= high)
            for branch, (low, high) in (
                (rising, hrs[-1]["window_V"]),
                (~rising, lrs[-1]["window_V"]),
            )
        )
        tunnelling.line(1 / voltage[out], np.log(current[out]), f"{celsius} °C")
        scaled = current[back] / (celsius + ZERO_CELSIUS) ** 2
        emission.line(np.sqrt(voltage[back]), np.log(scaled), f"{celsius} °C")
    for state, law, fits in (("HRS", "tat", hrs), ("LRS", "schottky", lrs)):
        least = min(fit[law]["r_squared"] for fit in fits)
        quantity = f"{state}: least R² of {fits[0][law]['axes']}"
        yield Row(quantity, "linear", least, "", BUILT_IN, at_least(0.98))
        best = ", ".join(sorted({fit["ranking"][0] for fit in fits}))
        yield Row(f"{state}: best of four laws", law, best, "", BUILT_IN, exactly(law))
    at_read = [np.exp(fit["tat"]["intercept"] + fit["tat"]["slope"] / 1.5) for fit in hrs]
    change = 100 * (max(at_read) / min(at_read) - 1)
    quantity = "HRS current at 1.5 V: change with temperature"
    yield Row(quantity, "almost none", change, "%", BUILT_IN, at_most(15))
    fit = fit_arrhenius(TEMPERATURES, np.exp([fit["schottky"]["intercept"] for fit in lrs]))
    yield Row("Schottky barrier", NOT_GIVEN, -fit.energy, "eV", BUILT_IN, error=fit.energy_error)


def program_energy(lab: Lab) -> Iterator[Row]:
    """Energy of a program pulse.

    The mean of one set and one reset pulse at mid-range, over 8 kb. It is the simulation's own
    account, since no instrument here resolves a cell's 10 nA within 1 µs.
    """
    energies, streams = {}, {"pulses": {"amplitude": "V", "energy": "J"}}
    for name in ("set", "reset"):
        with lab.bench(ARRAY) as bench:
            middle, pulse = np.mean(bench.profile.need("conductance")), getattr(bench.profile, name)
            lab.measure("program", bench, f"before-{name}", cells=_CHIP_CELLS, target=middle)
            with session(bench, "pulse-energy", streams, out=lab.file(f"{name}.h5")) as log:
                bench.array.pulse(np.arange(_CHIP_CELLS), pulse.amplitude, pulse.width)
                energies[name] = log.cost()["energy_J"] / _CHIP_CELLS
                log.record("pulses", amplitude=pulse.amplitude, energy=energies[name])
    yield fitted_to("Energy of a pulse", 25e-15, sum(energies.values()) / 2, "J")
    for name, energy in energies.items():
        yield Row(f"Energy of a {name} pulse", NOT_GIVEN, energy, "J", BUILT_IN)


def polarisation(lab: Lab) -> Iterator[Row]:
    """Remanent polarisation by PUND.

    On a 100 µm pad, whose preset has 18 µC/cm² as made. Three heights of the negative pulses tell
    the switched charge from what leaks before the film has switched.
    """
    for volts in lab.size((-3.5, -4), (-4,), "one amplitude"):
        values = {"negative_amplitude": volts, "cycles": 2}
        run = lab.measure("pund", "k4200:fe-diode-pad", f"{volts}V", {"cycles": 1}, **values)
        value, error = (run.summary[f"remanent_polarisation{e}_uC_per_cm2"] for e in ("", "_error"))
        yield Row(
            f"Polarisation at {volts:g} V",
            NOT_GIVEN,
            value,
            "µC/cm²",
            BUILT_IN,
            error=error,
        )
    lab.show(run)


def retention(lab: Lab) -> Iterator[Row]:
    """Retention of the low-resistance state at 125 °C."""
    run = lab.measure("retention", CELL, state="set", duration="10 h", temperature=125)
    lab.show(run)
    conductance = run.streams["retention"]["conductance"]
    loss = 100 * (1 - conductance[-1] / conductance[:10].mean())
    yield Row("Loss in 10 h", NOT_GIVEN, loss, "%", BUILT_IN)
