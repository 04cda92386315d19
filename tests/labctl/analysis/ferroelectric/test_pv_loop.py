"""Hysteresis loops made from a formula. `pytest --effort 50` tries many more seeds."""

import numpy as np
import pytest
from pytest import approx

from labctl import Refused, analyse

AREA, PERIOD = 1e-8, 1e-3


def film(remanent=0.2, coercive=1.2, imprint=0.15, periods=1, siemens=0.0, start=0.0):
    """A triangle of ±4 V on tanh branches and a dielectric, with polarisation in C/m²."""
    phase = np.linspace(0, periods, 400 * periods + 1) + start
    voltage = 4 - 16 * np.abs((phase + 0.25) % 1 - 0.5)
    way = np.where((phase + 0.25) % 1 < 0.5, 1, -1)

    def branch(volts, way):
        return remanent * np.tanh((volts - imprint - way * coercive) / 0.4) + 0.02 * volts

    time, polarisation = phase * PERIOD, branch(voltage, way)
    current = AREA * np.gradient(polarisation, time) + siemens * voltage
    fine = np.linspace(-4, 4, 8001)
    up, down = (np.interp(0, branch(fine, each), fine) for each in (1, -1))
    truth = {
        "positive_coercive_voltage_V": up,
        "negative_coercive_voltage_V": down,
        "positive_remanent_polarisation_uC_per_cm2": 100 * branch(0, -1),
        "negative_remanent_polarisation_uC_per_cm2": 100 * branch(0, 1),
    }
    columns = {"time": time, "voltage": voltage, "current": current, "polarisation": polarisation}
    return columns, truth


@pytest.mark.parametrize("measured", ["current", "polarisation"])
@pytest.mark.parametrize(
    "change", ["none", "noise", "offset", "clock", "grounded", "half", "periods", "tip", "downward"]
)
def test_a_loop_gives_its_crossings(run_of, effort, measured, change):
    wrong = []
    for seed in range(2 * effort):
        rng = np.random.default_rng(seed)
        shape = {"periods": 3 if change == "periods" else 1}
        shape["start"] = {"tip": 0.25, "downward": 0.5}.get(change, 0.0)
        columns, truth = film(*rng.uniform((0.1, 1, -0.3), (0.4, 2, 0.3)), **shape)
        response = columns[measured]
        size = np.sqrt(np.mean(response**2))
        response = (
            response + rng.normal(0, 0.05 if change == "noise" else 0.002, len(response)) * size
        )
        response = {"offset": response + size / 2, "grounded": -response}.get(change, response)
        rows = slice(None, None, 2 if change == "half" else 1)
        time = columns["time"] + 1e3 * (change == "clock")
        run = run_of(
            time=time[rows], voltage=columns["voltage"][rows], **{measured: response[rows]}
        )
        found = analyse(run, "pv-loop", area=AREA)
        close = approx(truth, rel=0.15 if change == "noise" else 0.03)  # 4 times its scatter
        if found["loop"] != "ferroelectric" or {key: found.get(key) for key in truth} != close:
            wrong.append((seed, found, truth))
    assert not wrong, f"{len(wrong)}: {wrong[0]}"


def from_current(run_of, columns, *names, **options):
    run = run_of(**{name: columns[name] for name in ("voltage", "current", *names)})
    return analyse(run, "pv-loop", **options)


def test_imprint_is_the_mean_of_the_coercive_voltages_and_needs_no_area(run_of):
    columns, truth = film(imprint=0.3)
    found = from_current(run_of, columns, "time")
    assert found["imprint_V"] == approx(sum(list(truth.values())[:2]) / 2, abs=0.01)
    assert "area" in found["remanent_polarisation"]
    assert "frequency" in from_current(run_of, columns, area=AREA)["remanent_polarisation"]
    timed = from_current(run_of, columns, area=AREA, frequency="1 kHz")
    assert {key: timed[key] for key in truth} == approx(truth, rel=0.02)


@pytest.mark.parametrize("siemens", [1e-8, 1e-7, 1e-6])
def test_a_lossy_capacitor_has_no_polarisation(run_of, effort, siemens):
    for seed in range(2 * effort):
        columns, _ = film(remanent=0, siemens=siemens)
        columns["current"] *= np.random.default_rng(seed).normal(1, 0.05, 401)
        found = from_current(run_of, columns, "time", area=AREA)
        assert "no switching peak" in found["loop"]
        assert not [key for key in found if "remanent" in key or "coercive" in key]


def test_a_leaky_film_says_so(run_of):
    columns, _ = film(siemens=5.5e-6)
    assert "leaky" in from_current(run_of, columns, "time", area=AREA)["loop"]


def test_a_virgin_start_gives_no_coercive_voltage(run_of):
    columns, truth = film()
    polarisation = columns["polarisation"]
    polarisation[:100] = np.maximum(polarisation[:100], columns["voltage"][:100] * 0.02)
    found = analyse(run_of(voltage=columns["voltage"], polarisation=polarisation), "pv-loop")
    assert "relaxed" in found["positive_coercive_voltage"]
    assert found["negative_coercive_voltage_V"] == approx(
        truth["negative_coercive_voltage_V"], 0.01
    )


def test_records_that_differ_are_listed_and_not_averaged(run_of):
    (first, truth), (second, other) = film(0.1), film(0.3)
    joined = {name: np.r_[first[name], second[name]] for name in ("voltage", "polarisation")}
    found = analyse(run_of(**joined, curve=np.repeat([0, 1], 401)), "pv-loop")
    key = "positive_remanent_polarisation_uC_per_cm2"
    assert found[key] == approx(truth[key], rel=0.01)
    assert found["each_loop"][key] == approx([truth[key], other[key]], rel=0.01)
    assert "loop 1" in found["loops_note"]


def test_a_conductor_is_refused(run_of):
    with pytest.raises(Refused, match="conduction"):
        from_current(run_of, film(remanent=0, siemens=1e-3)[0], "time")


def test_half_a_loop_is_refused(run_of):
    columns, _ = film()
    with pytest.raises(Refused, match="no whole loop"):
        from_current(run_of, {name: each[:200] for name, each in columns.items()}, "time")
