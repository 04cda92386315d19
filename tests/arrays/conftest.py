from pathlib import Path

import pytest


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
