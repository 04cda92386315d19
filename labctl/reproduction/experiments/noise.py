"""The Fe-diode's current noise, on a 100 µm pad since one cell's is under any amplifier's floor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from instruments.core.roles import Floats
from labctl.benches.presets import load_preset
from labctl.plotting import Axis
from labctl.reproduction.experiments.fe_diode import TEMPERATURES
from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import BUILT_IN, Row, at_most, near, within

_BIAS = Axis("read voltage", "V")
_PAD = "b1500:fe-diode-pad"
_RELATIVE = ("relative_spectrum",)
_SHORTER = {"samples": 512}
_THERMAL = 4 * 1.380649e-23 * 298.15 / 10e3  # A²/Hz


def _each(found: dict[str, Any], key: str) -> Floats:
    """A value for each bias and temperature, which is NaN where the floor hid the device."""
    return np.array(found.get(key, [None] * len(found["voltage_V"])), float)


def _white(found: dict[str, Any], index: int, where: str) -> Iterator[Row]:
    slope, error = (_each(found, key)[index] for key in ("slope", "slope_error"))
    yield Row(f"Slope β, {where}", 0, slope, "", BUILT_IN, within(0, 0.1), error)
    preset = near(load_preset("fe-diode-pad").parameters["fano"], 10)
    fano, error = (_each(found, key)[index] for key in ("fano", "fano_error"))
    yield Row(f"Fano factor, {where}", "not printed", fano, "", BUILT_IN, preset, error)


def _flicker(found: dict[str, Any], index: int, where: str) -> Row:
    slope, error = (_each(found, key)[index] for key in ("slope", "slope_error"))
    return Row(f"Slope β, {where}", 1, slope, "", BUILT_IN, within(1, 0.2), error)


def hrs_noise(lab: Lab) -> Iterator[Row]:
    """Noise of the high-resistance state against bias.

    SMUs sample a 100 µm pad, since one cell's noise is under any instrument's floor. The spectrum
    goes as 1/f^β. The Fano factor is S/2qI, and its target is the preset's value.
    """
    voltages = lab.size((0.8, 1, 1.2, 1.4, 1.5, 1.6), (1, 1.6), "two voltages")
    run = lab.measure("noise", _PAD, "bias", _SHORTER, voltages=voltages)
    lab.show(run, "B1500A", _RELATIVE)
    found = run.summary
    for title, key in (("Fano factor", "fano"), ("Slope β", "slope")):
        panel = lab.panel(f"{title} against bias", _BIAS, Axis(title, limits=(-0.2, 1.2)))
        panel.points(voltages, _each(found, key), error=_each(found, f"{key}_error"))
    yield from _white(found, voltages.index(1), "1 V, B1500A")
    yield _flicker(found, -1, "1.6 V, B1500A")
    extremes = -40, 125
    run = lab.measure("noise", _PAD, "extremes", _SHORTER, voltages=1.5, temperatures=extremes)
    lab.show(run, "1.5 V", _RELATIVE)
    for index, celsius in enumerate(extremes):
        yield _flicker(run.summary, index, f"1.5 V, {celsius} °C")
    run = lab.measure("noise", "k4200:fe-diode-pad", "4200A", _SHORTER, voltages=0.71)
    yield from _white(run.summary, 0, "0.71 V, 4200A")


def shot_noise(lab: Lab) -> Iterator[Row]:
    """Shot noise against temperature.

    The pad in its high-resistance state, through an amplifier and an oscilloscope. The model's
    tunnelling current does not depend on temperature.
    """
    panel = lab.panel("S/I² at 10 Hz", _BIAS, Axis("S/I²", "1/Hz", log=True))
    voltages, levels = (0.65, 0.71, 0.77), []
    for volts in voltages:
        values = {"voltages": volts, "temperatures": TEMPERATURES}
        run = lab.measure("scope-noise", _PAD, f"{volts}V", **values)
        levels.append(run.summary["relative_at_10Hz_per_Hz"])
        if volts == 0.71:
            lab.show(run, "0.71 V", (*_RELATIVE, "noise_histogram"))
            for index, celsius in enumerate(TEMPERATURES):
                yield from _white(run.summary, index, f"0.71 V, {celsius} °C")
    for curve, celsius in zip(np.transpose(levels), TEMPERATURES, strict=True):
        panel.line(voltages, curve, f"{celsius} °C")
    change = 100 * np.max(np.max(levels, axis=1) / np.min(levels, axis=1) - 1)
    quantity = "S/I² at 10 Hz: largest change with temperature"
    yield Row(quantity, "constant", change, "%", BUILT_IN, at_most(10))


def lrs_noise(lab: Lab) -> Iterator[Row]:
    """Noise of the low-resistance state.

    The pad is set by a sweep to 3 V. Both read currents are near the top of a range, where the
    SMU's floor matters least.
    """
    voltages = 0.6, 1.3
    with lab.bench(_PAD) as bench:
        lab.measure("iv", bench, "set", stop=3, points=11)
        run = lab.measure("noise", bench, "", _SHORTER, voltages=voltages)
    lab.show(run, streams=_RELATIVE)
    found = run.summary
    for index, volts in enumerate(voltages):
        yield _flicker(found, index, f"{volts} V")
    levels = _each(found, "flicker_at_1Hz_A2_per_Hz") / np.square(found["current_A"])
    lab.panel(
        "1/f noise against current",
        Axis("current", "A", limits=(0, 1.1 * max(found["current_A"]))),
        Axis("S/I² at 1 Hz", "1/Hz", limits=(0, 2 * np.nanmax(levels))),
    ).points(found["current_A"], levels)
    quantity = "S/I² at 1 Hz: at 0.6 V over at 1.3 V"
    yield Row(quantity, "nearly constant", levels[0] / levels[1], "", BUILT_IN, within(1, 0.2))


def resistor_noise(lab: Lab) -> Iterator[Row]:
    """A resistor's thermal noise, as a check of both noise chains."""
    for chain, procedure, quick in (("scope", "scope-noise", None), ("B1500A", "noise", _SHORTER)):
        run = lab.measure(procedure, "b1500:resistor", "", quick, voltages=0)
        lab.show(run, f"10 kΩ by {chain}", ("spectrum",))
        ratio, error = (
            _each(run.summary, f"white{part}_A2_per_Hz")[0] / _THERMAL for part in ("", "_error")
        )
        quantity = f"Noise of 10 kΩ over 4kT/R, by {chain}"
        yield Row(quantity, "1, by theory", ratio, "", BUILT_IN, within(1, 0.1), error)
