from pathlib import Path

import pytest

import labctl
from labctl import Refused, Spot

FLOATING = """
simulated = true
simulation.device = "resistor"
analyser = { model = "k4200", address = "GPIB0::17::INSTR" }
terminals = { top = { smu = 1, pulser = 1 }, bottom = { pulser = 2 } }
"""


@pytest.mark.parametrize("given", [{"count": 2.5}, {"count": [1, 2]}, {"width": "1 us"}])
def test_array_pulses_that_do_not_fit_are_refused(rigged, given):
    bench, _ = rigged("sim:b1500:resistor")
    with pytest.raises(Refused, match="SI units"):
        bench.array.pulse([0], **{"amplitude": 0.3, "width": 1e-6} | given)


def test_only_a_bias_is_left_on(rigged):
    bench, rig = rigged("sim:b1500:resistor")
    with pytest.raises(Refused, match="takes a Bias"):
        bench.smu.bias(Spot("top", 1, 1e-3))
    assert not rig.emulators["b1500"].outputs_on


def test_a_device_may_be_named_by_a_number(measure):
    run = measure("iv", "sim:b1500:resistor", stop=1, points=3, device=7)
    assert "_7_" in run.path.name


def test_a_return_that_would_float_is_refused():
    Path("b.toml").write_text(FLOATING)
    with pytest.raises(Refused, match="float"):
        labctl.open_bench("b.toml")


def test_a_wait_or_a_seed_that_is_no_number_is_refused():
    with pytest.raises(labctl.Refused, match="whole number"):
        labctl.open_bench("sim:b1500:resistor", seed=1.5)
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        pytest.raises(labctl.Refused, match="finite"),
    ):
        bench.clock.sleep(float("nan"))
