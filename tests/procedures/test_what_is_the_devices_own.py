"""Results that leave out what belongs to the probes, the meter or luck."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.constants import elementary_charge

import labctl
from instruments.core.errors import InstrumentError
from labctl import Refused, Spot


def test_the_open_capacitance_is_taken_off_both_instruments_results(measure):
    values = {"frequencies": "1,1e5", "hold": 0, "periods": 1}
    raw, corrected = (
        measure("impedance", **values, open_capacitance=each).streams["impedance"]
        for each in (0, "5 pF")
    )
    assert raw["capacitance"] - corrected["capacitance"] == pytest.approx([5e-12] * 2, abs=1e-16)
    assert corrected["parallel_conductance"] == pytest.approx(raw["parallel_conductance"])


def test_real_probes_need_their_open_capacitance():
    with labctl.open_bench("sim:b1500:transistor") as bench:
        bench.simulated = False
        labctl.make_procedure("impedance", bench, open_capacitance=0).check()
        with pytest.raises(Refused, match="Lift the probes"):
            labctl.make_procedure("impedance", bench)


def test_a_cells_noise_without_the_floor_is_its_shot_noise():
    with labctl.open_bench("sim:k4200:fe-diode-pad", seed=1) as bench:
        curve = labctl.run("entropy", bench, bits=1024).streams["calibration"]
        reads = [bench.smu.spot(Spot("top", v, 1e-6, 0.01)) for v in curve["voltage"].tolist()]
    current = np.array([each.current["top"][0] for each in reads])
    shot = np.sqrt(2 * elementary_charge * 0.6 * current * math.pi / 2 * 7e3)
    assert np.median(curve["cell_noise"] / shot) == pytest.approx(1, abs=0.07)
    assert curve["noise"][0] > 2 * shot[0]


def test_the_amplifiers_noise_gives_no_bits(measure):
    Path("tiny.toml").write_text('extends = "fe-diode"\n[device]\nentropy_voltage = [0.5, 1.0]')
    with pytest.raises(InstrumentError, match="not the cell's"):
        measure("entropy", "sim:b1500:tiny.toml", bits=1024)


def test_the_yield_that_comes_first_is_not_luck(measure):
    Path("noisy.toml").write_text('extends = "rram"\n[parameters]\nflicker = 1e-2')
    summary = measure("program", "sim:array:noisy.toml", cells=300, reads=1).summary
    assert next(iter(summary)) == "final_yield"
    assert summary["yield"] > summary["final_yield"] + 0.3


def test_a_transfer_curve_on_the_4200_keeps_its_rate(measure):
    summary = measure("transfer", "sim:k4200:transistor").summary
    assert summary["sweep_rate_V_per_s"] == pytest.approx(0.4, rel=0.01)
