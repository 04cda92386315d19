"""A twin is fitted at the temperature of its data."""

from dataclasses import replace
from pathlib import Path

import pytest

from labctl import Refused
from labctl.twins.fitting import fit

pytestmark = pytest.mark.usefixtures("undrawn")


def test_a_hot_sweep_gives_the_parameters_of_the_device(measure):
    Path("true.toml").write_text(
        'extends = "fe-diode-pad"\n[parameters]\nrichardson = 2500\n'
        "range_spread = 0\nstep_spread = 0\ncycle_spread = 0"
    )
    hot = measure("iv", "sim:b1500:true.toml", points=21, temperature=85)
    known = fit("fe-diode-pad", [hot], "known.toml", free="richardson")
    assert known["fitted"]["richardson"] == pytest.approx(2500, rel=0.05)
    assert "temperature" not in known["assumed"]
    unknown = fit(
        "fe-diode-pad", [replace(hot, summary={}, parameters={})], "a.toml", free="richardson"
    )
    assert unknown["assumed"]["temperature"] == "25C"
    assert unknown["fitted"]["richardson"] > 3 * 2500


def test_the_general_model_pools_one_temperature_only(measure):
    runs = [measure("pulse", "sim:b1500:rram", set_pulses=8, reset_pulses=8) for _ in range(2)]

    def at(*celsius):
        pairs = zip(runs, celsius, strict=True)
        return [replace(run, summary={"temperature_degC": each}) for run, each in pairs]

    (pooled,) = fit("pulse-response", at(24.9, 25.1), "twin.toml")["fits"]
    assert pooled["cycles"] == 2
    with pytest.raises(Refused, match="25 and 85 °C"):
        fit("pulse-response", at(25.0, 85.0), "other.toml")
