from pathlib import Path

import numpy as np
import pytest
import tomli_w

from labctl.benches.presets import load_preset
from labctl.benches.toml_files import merged, parse_toml
from labctl.storage.bundled_data import data_folder
from simulated_backends.devices.base import Stimulus


@pytest.fixture
def bench_file():
    """Writes a bulk bench. `uniform` cells have no spread of any kind, and none is stuck."""

    def write(device="rram", rows=4, columns=6, table="", uniform=False, name="bench.toml"):
        if uniform:
            zero = ["range_spread", "step_spread", "cycle_spread", "stuck_fraction"]
            others = {
                "rram": "set_deviation = 0\ngrowth_deviation = 0\nrupture_deviation = 0\n"
                "thinning_spread = 0\n",
                "transistor": "film_conductance = [30e-9, 30e-9]\n",
            }
            lines = "".join(f"{key} = 0\n" for key in zero) + others.get(device, "")
            lines = "" if device == "resistor" else lines
            Path("uniform.toml").write_text(f'extends = "{device}"\n[parameters]\n{lines}')
            device = "uniform.toml"
        Path(name).write_text(
            f'simulated = true\nsimulation.device = "{device}"\nterminals.gate = {{}}\n'
            'pulses = { voltage_limit = "20 V", unlimited_current = true }\n'
            f"[bulk_array]\nrows = {rows}\ncolumns = {columns}\n{table}\n"
        )
        return name

    return write


@pytest.fixture
def crossbar():
    """Writes a smaller built-in crossbar. A terminal given as None is left out."""

    def write(device, rows=3, columns=4, analyser="b1500", terminals=(), profile="", **array):
        path = data_folder("benches") / f"{analyser}-crossbar.toml"
        table = parse_toml(path.read_text("utf-8"), "")
        del table["scope"], table["thermal"]
        wired = table["terminals"] | dict(terminals)
        table["terminals"] = {name: each for name, each in wired.items() if each}
        table["pulses"] |= array.pop("pulses", {})
        lines = {"rows": list(range(1, rows + 1)), "columns": list(range(21, 21 + columns))}
        Path("device.toml").write_text(f'extends = "{device}"\n[device]\n{profile}')
        changes = {"array": lines | {"ground": 8} | array, "simulation": {"device": "device.toml"}}
        Path("crossbar.toml").write_text(tomli_w.dumps(merged(table, changes)), "utf-8")
        return "crossbar.toml"

    return write


@pytest.fixture
def resistors(crossbar):
    """Cells of 100 µS, which is the most that this profile lets the disturb check assume."""
    profile = 'disturb_limit = "1 V"\ndc_disturb_limit = "1 V"\nconductance = [0, "50 uS"]'
    return lambda **settings: crossbar("resistor", profile=profile, **settings)


@pytest.fixture
def watch():
    """`watch(rig)` keeps the largest voltage and current that each cell has had."""

    def start(rig):
        circuit, solve = rig.circuit, rig.circuit._solve
        peaks = np.zeros((2, len(circuit.cells["stuck"])))

        def watched(sources):
            solution = solve(sources)
            at = solution.at
            seen = np.abs([at.voltage, circuit.model.current(circuit.cells, at)])
            np.maximum(peaks, seen, out=peaks)
            return solution

        circuit._solve = watched
        return peaks

    return start


def _moved_share(name, voltage, seconds, celsius=25.0):
    """How far 99 % of cells move at most, as a share of the nominal range, in either polarity."""
    preset = load_preset(name)
    model, profile, rng = preset.build(), preset.device, np.random.default_rng(0)

    def after(cells, volts, time, celsius=25.0):
        return cells | model.evolve(cells, Stimulus(volts, temperature=celsius + 273.15), time)

    def read(cells):  # once whatever is volatile has faded
        cells = after(cells, 0.0, 60.0)
        return model.current(cells, Stimulus(profile.read.voltage)) / profile.read.voltage

    def cells_at(levels):
        return model.create(levels, rng) | {"stuck": np.zeros(len(levels))}

    groups = [cells_at(np.linspace(0, 1, 1000))]
    if profile.pulse_terminal == profile.drive:  # and the states that programming leaves
        widths = profile.set.width * rng.integers(1, 33, 1000)
        groups.append(after(cells_at(np.zeros(1000)), profile.set.amplitude, widths))
    changes = []
    for cells in (after(group, 0.0, 60.0) for group in groups):
        idle = read(after(cells, 0.0, seconds, celsius))
        changes += [
            np.abs(read(after(cells, v, seconds, celsius)) - idle) for v in (voltage, -voltage)
        ]
    return np.quantile(changes, 0.99, axis=1).max() / np.ptp(profile.conductance)


@pytest.fixture
def moved_share():
    return _moved_share
