"""One file for each analysis, made from a formula, keeps its result under each disturbance.

Loops have their own such test. `--effort 50` tries many more seeds.
"""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from labctl import analyse
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.analysis.tables.table import Table
from labctl.storage.sources import Source


def near(value, share=0.1):
    return approx(value, rel=share, abs=0)


def trains():
    x = np.linspace(0, 1, 121)[1:]
    rise = np.expm1(-3 * x) / np.expm1(-3)
    level = 1e-5 * (1 + 4 * np.tile(np.r_[rise, 1 - rise], 4))
    columns = {"voltage": 0.2 + 0 * level, "current": 0.2 * level}
    return columns | {"cycle": np.repeat(np.arange(4.0), 240)}


def growing_pulses():
    up = np.linspace(0, 2, 81)[1:]
    state = 1 / (1 + np.exp(-(up - 1.2) / 0.1))
    level = 1e-5 * (1 + 4 * np.tile(np.r_[state, 1 - state], 4))
    columns = {"voltage": 0.2 + 0 * level, "current": 0.2 * level}
    return columns | {"amplitude": np.tile(np.r_[up, -up], 4), "cycle": np.repeat(range(4), 160)}


def cycling():
    cycle = np.arange(1.0, 301)
    on, off = np.where(cycle <= 200, 1e-5, 1e-6), 1e-6 + 0 * cycle
    return {"cycle": cycle, "voltage": 0.2 + 0 * on, "on_current": on, "off_current": off}


def fading():
    time = np.linspace(0, 10, 600)
    return {"time": time, "voltage": 0.2 + 0 * time, "current": 2e-6 + 8e-6 * np.exp(-time / 1.5)}


def telegraph():
    is_high = np.repeat(np.arange(200) % 2, np.random.default_rng(0).geometric(1 / 40, 200))
    time = 1e-3 * np.arange(len(is_high))
    return {"time": time, "voltage": 0.2 + 0 * time, "current": 5e-6 * (1 + is_high)}


def pund(capacitance=1e-11, switched=2e-9, leak=0.0):
    shape = np.interp(np.arange(240), [20, 100, 140, 220], [0, 3, 3, 0])
    peak = np.exp(-0.5 * ((np.arange(240) - 60) / 8) ** 2)
    peak *= switched / peak.sum() / 1e-6
    voltage = np.tile(np.r_[shape, shape, -shape, -shape], 4)
    current = np.tile(np.r_[peak, 0 * peak, -peak, 0 * peak], 4)
    current += capacitance * np.gradient(voltage, 1e-6) + leak * voltage
    columns = {"time": 1e-6 * np.arange(3840), "voltage": voltage, "current": current}
    return columns | {"cycle": np.repeat(np.arange(4.0), 960)}


def transfer_curves():
    gate = np.tile(np.r_[np.linspace(-1, 3, 201), np.linspace(3, -1, 201)], 4)
    current = 1e-11 + 1e-6 * 0.05 * np.logaddexp(0, (gate - 1) / 0.05)
    return {"gate_voltage": gate, "drain_current": current, "cycle": np.repeat(range(4), 402)}


def output_curves():
    drain, gate = np.tile(np.linspace(0, 2, 201), 2), np.repeat([1.0, 2.0], 201)
    current = 2e-5 * gate * np.tanh(drain / 2)
    return {"drain_voltage": drain, "gate_voltage": gate, "drain_current": current}


def gate_pulses():
    time = np.arange(2000) * 1e-3
    is_on = (time % 0.4 >= 0.2) & (time < 1.6)
    current = 1e-6 + is_on * 4e-6 * (1 + time // 0.4 / 3)
    return {"time": time, "gate_voltage": 1.0 * is_on, "current": current}


# The columns, the truth, and the disturbances that such a file cannot have or survive.
# fmt: off
FILES = {
    "nonlinearity": (trains, {
        "potentiation_nonlinearity": near(3, 0.15), "depression_nonlinearity": near(3, 0.15)}, ""),
    "pulse-response": (trains, {"end_ratio": near(5, 0.15)}, ""),
    "pulse-switching": (growing_pulses, {
        "set_amplitude_V": near(1.2), "reset_amplitude_V": near(-1.2)}, ""),
    "endurance": (cycling, {
        "endurance": "failed, stuck off", "endurance_cycles": near(200, 0.01)}, ""),
    "decay": (fading, {"decay_time_s": near(1.5, 0.15)}, "resistor"),  # which bends the curve
    "retention": (fading, {"retention": "falls by 10 % within the run"}, ""),
    "noise": (telegraph, {"noise_type": ["telegraph"], "low_dwell_s": [near(0.04, 0.3)]}, ""),
    "polarisation": (pund, {"switched_charge_C": near(2e-9, 0.05)}, "magnitudes"),
    "pulse-energy": (lambda: pund(0, 0, 1e-5), {"energy_per_pulse_J": near(8.4e-9, 0.05)}, ""),
    "transfer": (transfer_curves, {"rising_threshold_V": near(1, 0.15)}, "resistor"),
    "output": (output_curves, {"channel_conductance_S": near([1e-5, 2e-5], 0.15)}, ""),
    "epsc": (gate_pulses, {"pulses_found": 4, "gain": near(2)}, "resistor"),
}
# fmt: on
RESISTOR = 5e3


def currents(columns, change):
    return columns | {name: change(each) for name, each in columns.items() if "current" in name}


def reversed_bias(columns):
    """The other polarity of the reads, or of the waveform."""
    negative = currents(columns, np.negative)
    return negative | {n: -columns[n] for n in columns.keys() & {"voltage", "drain_voltage"}}


def in_other_units(columns):
    scales = {"A": (1e6, "uA"), "V": (1e3, "mV"), "s": (1e3, "ms"), "": (1, "")}
    return {
        name: (each * scales[QUANTITIES[name]][0], scales[QUANTITIES[name]][1])
        for name, each in columns.items()
    }


def behind_a_resistor(columns):
    """A read keeps its voltage and loses current. A swept source gives what the resistor takes."""
    name = "voltage" if "voltage" in columns else "drain_voltage"
    if np.ptp(voltage := columns[name]):
        drop = RESISTOR * columns[name.replace("voltage", "current")]
        return columns | {name: voltage + drop}
    return currents(columns, lambda each: voltage / (voltage / each + RESISTOR))


def rows_of(columns, rows):
    return {name: each[rows] for name, each in columns.items()}


DISTURBANCES = {
    "noise": lambda c, rng: currents(c, lambda each: each * rng.normal(1, 0.05, len(each))),
    "offset": lambda c, rng: currents(c, lambda each: each + 0.01 * np.median(np.abs(each))),
    "clock": lambda c, rng: c | {"time": c["time"] + 86_400},
    "polarity": lambda c, rng: reversed_bias(c),
    "magnitudes": lambda c, rng: currents(reversed_bias(c), np.abs),
    "units": lambda c, rng: in_other_units(c),
    "resistor": lambda c, rng: behind_a_resistor(c),
    "half": lambda c, rng: rows_of(c, slice(1, None, 2)),
    "missing": lambda c, rng: rows_of(c, c["cycle"] != 2),
}
NEEDS = {"clock": "time", "missing": "cycle"}
CASES = [
    (analysis, disturbance)
    for analysis, (made, _, left_out) in FILES.items()
    for disturbance in DISTURBANCES
    if disturbance not in left_out and (disturbance not in NEEDS or NEEDS[disturbance] in made())
]


@pytest.mark.parametrize(("analysis", "disturbance"), CASES)
def test_the_result_is_kept(run_of, effort, analysis, disturbance):
    made, truth, _ = FILES[analysis]
    for seed in range(effort):
        rng = np.random.default_rng(seed)
        columns = currents(made(), lambda each, rng=rng: each * rng.normal(1, 0.005, len(each)))
        columns = DISTURBANCES[disturbance](columns, rng)
        record = Table(
            **{
                name: each if isinstance(each, tuple) else (each.astype(float), QUANTITIES[name])
                for name, each in columns.items()
            }
        )
        record.source, record.flags = Source(quantities={name: name for name in columns}), None
        options = {"series_resistor": RESISTOR} if disturbance == "resistor" else {}
        found = analyse(replace(run_of(), streams={"data": record}), analysis, **options)
        assert {key: found.get(key) for key in truth} == truth
