"""A run's temperature is measured, stated or unknown, and is never a silent 25 °C."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import labctl
from labctl.analysis.tables.temperature import nominal_temperatures
from labctl.reports.contents import Contents

BOLTZMANN, CHARGE = 1.380649e-23, 1.602176634e-19


def imported(heading, *columns, name="data", **options):
    np.savetxt(f"{name}.csv", np.c_[columns], delimiter=",", header=heading, comments="")
    return labctl.import_file(f"{name}.csv", f"{name}.h5", **options)


@pytest.mark.parametrize(
    ("heading", "third", "options", "celsius"),
    [
        ("V,I,x", [7, 8], {}, None),
        ("V,I,x", [7, 8], {"temperature": "0C"}, 0),
        ("V,I,x", [60, 61], {"temperature": 3}, 60.5),
        ("V,I,T (K)", [358.15, 358.15], {}, approx(85)),
        ("V,I,T (K)", [300, 350], {}, None),
    ],
)
def test_an_import_states_its_temperature_or_has_none(cli, heading, third, options, celsius):
    run = imported(heading, [0, 1], [0, 1e-3], third, **options)
    assert cli("show", run.path, "--json").json["temperature_degC"] == celsius


def test_the_measured_temperature_wins_and_outlasts_an_export(measure):
    run = measure("iv", "sim:b1500:resistor", stop=1, points=3, temperature=60)
    assert labctl.temperature_of(replace(run, summary={})) == 60
    assert labctl.temperature_of(replace(run, summary={"temperature_degC": [25, 85]})) is None
    (path,) = labctl.export_csv(replace(run, summary={"temperature_degC": 57.5}), "tables")
    assert labctl.temperature_of(labctl.import_file(path)) == 57.5


def test_conduction_uses_the_temperature_and_guesses_none():
    volts = np.linspace(0.02, 2, 100)
    lowering = np.sqrt(CHARGE * volts / 8e-9 / (4 * np.pi * 8.854188e-12 * 4))
    run = imported("V,I", volts, 1e-15 * np.exp(lowering * CHARGE / (BOLTZMANN * 398.15)))
    unknown = labctl.analyse(run, "conduction", thickness="8 nm")
    assert (unknown["mechanism"], unknown["temperature_degC"]) == ("schottky", None)
    assert unknown["schottky"]["optical_permittivity"] is unknown["schottky"]["intercept"] is None
    assert "temperature=" in unknown["temperature_note"]
    hot = labctl.analyse(labctl.choose(run, temperature="125C"), "conduction", thickness="8 nm")
    assert hot["schottky"]["optical_permittivity"] == approx(4, rel=1e-4)


def test_thermal_noise_is_judged_at_the_sample_s_temperature():
    interval, density = 1e-3, 4 * BOLTZMANN * 473.15 / 1e6
    current = 1e-9 + np.random.default_rng(0).normal(0, np.sqrt(density / 2 / interval), 2**13)
    run = imported("Time (s),I", interval * np.arange(2**13), current, voltage="1mV")
    unknown = labctl.analyse(run, "noise", aperture=interval)
    assert unknown["thermal_ratio"] == [None]
    assert "temperature=" in unknown["temperature_note"][0]
    for hot in (
        labctl.analyse(run, "noise", aperture=interval, temperature=200),
        labctl.analyse(labctl.choose(run, temperature="200C"), "noise", aperture=interval),
    ):
        assert (hot["noise_type"], hot["thermal_ratio"]) == (["thermal"], approx([1], rel=0.06))


def test_a_slow_ramp_does_not_chain_into_one_temperature():
    ramp = np.arange(20, 40, 0.5).tolist()
    assert all(abs(each - middle) <= 2 for each, middle in nominal_temperatures(ramp).items())


def test_only_runs_at_one_temperature_are_pooled_with_all_their_values():
    def run(number, celsius):
        summary = {"bit_error": 0.1 * number, "gain": 2.0, "gain_error": 0.1}
        summary |= {} if celsius is None else {"temperature_degC": celsius}
        stored = imported("x", [number], name=str(number))
        return replace(stored, procedure="mine", parameters={}, summary=summary)

    runs = [run(*each) for each in enumerate([24.9, 85.0, None, 25.1, 24.4, 24.6, 85.0])]
    runs[-1].summary["final_temperature_degC"] = 40.2
    (finding,) = Contents(runs).findings
    assert {row.label: row.support for row in finding.key_rows} == {
        "24.8 °C, final temperature not given": "4 devices",
        "85 °C, final temperature 40 °C": "1 device",
        "85 °C, final temperature not given": "1 device",
        "no temperature given, final temperature not given": "1 device",
    }
    assert finding.key_columns == ["bit error", "gain"]
