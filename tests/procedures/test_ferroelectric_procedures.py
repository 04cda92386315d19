from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused

FILM = "sim:k4200:fe-capacitor"
REMANENT = "remanent_polarisation_uC_per_cm2"


def changed(instrument="k4200", **parameters):
    lines = "".join(f"{name} = {value}\n" for name, value in parameters.items())
    Path("film.toml").write_text(f'extends = "fe-capacitor"\n[parameters]\n{lines}')
    return f"sim:{instrument}:film.toml"


@pytest.mark.parametrize("instrument", ["k4200", "b1500-wgfmu"])
def test_pv_loop_recovers_a_leaky_imprinted_films_parameters(measure, instrument):
    film = {"remanent_polarisation": 0.15, "coercive_voltage": 0.9, "built_in_voltage": 0.2}
    run = measure("pv-loop", changed(instrument, **film, leakage_density=2), cycles=1)
    keys = [f"{s}_{k}" for k in (REMANENT, "coercive_voltage_V") for s in ("positive", "negative")]
    assert [run.summary[key] for key in keys] == pytest.approx([15, -15, 1.1, -0.7], rel=0.03)
    assert labctl.analyse(run, "pv-loop", compensate=False)[keys[0]] > 16


@pytest.mark.parametrize("instrument", ["k4200", "b1500-wgfmu"])
def test_triangular_pund_gives_the_polarisation_and_where_it_switches(measure, instrument):
    found = measure("pund", f"sim:{instrument}:fe-capacitor", shape="triangle", width="250us")
    assert found.summary[REMANENT] == pytest.approx(22.4, rel=0.02)
    assert found.summary["positive_switching_voltage_V"] == pytest.approx(1.17, rel=0.03)


def test_pund_on_the_diode_is_within_its_stated_error_of_the_preset(measure):
    for seed in (5, 6):  # whose positive pulses differ much from one to the next
        summary = measure("pund", seed=seed).summary
        error = summary["remanent_polarisation_error_uC_per_cm2"]
        assert abs(summary[REMANENT] - 18) < 2 * error < 3
        assert summary["remanent_polarisation_at_most_uC_per_cm2"] > 18.7


def test_fatigue_gives_the_film_exactly_the_cycles_that_it_counts(rigged):
    bench, rig = rigged(changed(fatigue_cycles=30, fatigue_exponent=1))
    with bench:
        run = labctl.run("fatigue", bench, cycles=1e4, points_per_decade=1, stop_below=0.3)
    rows = run.streams["fatigue"]
    assert rows["cycle"].tolist() == [1, 10, 100]
    assert rig.circuit.cells["cycles"] == pytest.approx(100, abs=1)
    expected = 2 * 0.224 * 2.5e-9 / (1 + rows["cycle"] / 30)
    assert rows["switched_charge"] / expected == pytest.approx(1, abs=0.04)


def test_fatigue_ends_at_breakdown(measure):
    bench = changed("b1500-wgfmu", endurance=400, endurance_shape=50)
    summary = measure("fatigue", bench, points_per_decade=1).summary
    assert "broke down" in summary["outcome"] and summary["broken_by_cycles"] <= 1000


def test_a_resumed_fatigue_run_counts_on(stopped):
    with labctl.open_bench(FILM, seed=1) as bench:
        first = stopped("fatigue", bench, lambda done: done > 0.5, cycles=100, points_per_decade=1)
    cycles = labctl.resume(first.path).streams["fatigue"]["cycle"]
    assert first.streams["fatigue"]["cycle"].tolist() == [1, 10] and cycles[-1] == 100


@pytest.mark.parametrize("instrument", ["k4200", "b1500"])
def test_cv_is_a_butterfly_on_the_capacitance_of_parallel_plates(measure, instrument):
    run = measure("cv", changed(instrument, built_in_voltage=0.2), step=0.1)
    plates = 8.854e-12 * 30 * 2.5e-9 / 8.3e-9
    assert run.summary["shape"] == "butterfly"
    assert run.summary["lowest_capacitance_F"] / plates == pytest.approx(1, abs=0.02)
    assert run.summary["imprint_V"] == pytest.approx(0.2, abs=0.03)
    assert np.abs(np.diff(run.streams["cv"]["bias"])).max() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("pv-loop", {"amplitude": 4}, "outside the device's limits"),
        ("pv-loop", {"negative_amplitude": 2}, "minus sign"),
        ("pund", {"shape": "triangle", "edge": "1us"}, "no effect"),
        ("fatigue", {"negative_amplitude": -4}, "outside the device's limits"),
        ("cv", {"highest": 1, "lowest": -3.6}, "outside the device's limits"),
        ("cv", {"highest": -1}, "below highest"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_applied(name, values, reason):
    with labctl.open_bench(FILM, seed=1) as bench:
        with pytest.raises(Refused, match=reason):
            labctl.run(name, bench, **values)
        assert (bench.cost.pulses, bench.cost.reads) == (0, 0)


@pytest.mark.parametrize(("ohms", "seed"), [(1e4, 7), *((1e13, seed) for seed in range(3))])
def test_neither_a_resistor_nor_a_lifted_probe_gives_a_loop(measure, tmp_path, ohms, seed):
    (tmp_path / "r.toml").write_text(f'extends = "resistor"\nparameters.resistance = {ohms}')
    run = measure("pv-loop", "sim:b1500-wgfmu:r.toml", seed, amplitude=1, area=1e-9)
    with pytest.raises(Refused, match="conduction or noise"):
        labctl.analyse(run, "pv-loop")


def test_one_measurement_a_decade_shows_the_wake_up(measure):
    run = measure(
        "fatigue", "sim:b1500-wgfmu:fe-capacitor-pristine", cycles=1e4, points_per_decade=1
    )
    charge = run.streams["fatigue"]["switched_charge"]
    assert run.summary["wake_up_gain_share"] == pytest.approx(charge[-1] / charge[0] - 1)


def test_a_lifted_probe_does_not_wake_up(measure, tmp_path):
    (tmp_path / "r.toml").write_text('extends = "resistor"\nparameters.resistance = 1e13')
    values = {"amplitude": 1, "area": 1e-9, "cycles": 100, "points_per_decade": 1}
    assert measure("fatigue", "sim:k4200:r.toml", **values).summary["outcome"] == "did not switch"
