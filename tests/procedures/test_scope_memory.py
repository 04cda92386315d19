from pathlib import Path

import numpy as np
import pytest
from scipy.constants import k as boltzmann

BENCH = """
simulated = true
simulation = { device = "resistor", infiniivision = "short-memory, no-excess" }
analyser = { model = "b1500", address = "GPIB0::17::INSTR" }
terminals = { top = { smu = 3 }, bottom = "ground" }
[scope]
model = "infiniivision"
address = "GPIB0::7::INSTR"
amplifier = { gain = "1e8 V/A", bandwidth = "7 kHz", noise = "13 fA/rtHz" }
"""


def test_scope_noise_splits_its_records_by_the_scopes_memory(measure):
    Path("bench.toml").write_text(BENCH)
    run = measure("scope-noise", "bench.toml", voltages="0.2 mV", samples=130_000)
    records, current = run.streams["records"], run.streams["samples"]["current"]
    assert records["reference"].tolist() == [0, 0, 0, 1]
    assert np.diff([*records["first"], len(current)]).tolist() == [43_334] * 3 + [62_500]
    assert records["interval"] == pytest.approx(np.full(4, 5e-5), rel=1e-3)
    thermal = np.sqrt(4 * boltzmann * 298.15 / 1e4 * 7e3 * np.pi / 2)  # of 10 kΩ, through one pole
    assert current[:43_334].std() == pytest.approx(thermal, rel=0.05, abs=0)
