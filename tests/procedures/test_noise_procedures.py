"""Noise through the emulated instruments, against 2qFI, 4kT/R and the presets' own values."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import labctl
from instruments.scopes import Clipped, Saturated
from labctl.analysis.figures import figure_of
from labctl.analysis.tables.plot_tables import plot_table
from labctl.benches.presets import load_preset
from labctl.plotting.printing import draw

PAD = "sim:b1500:fe-diode-pad"
FANO = load_preset("fe-diode-pad").parameters["fano"]
THERMAL = 4 * 1.380649e-23 * 298.15 / 10e3


def bench_file(device, scope="infiniivision"):
    example = Path(__file__).parents[2] / "examples/benches/noise-chain.toml"
    text = example.read_text(encoding="utf-8")
    path = Path("bench.toml")
    path.write_text(text.replace("fe-diode-pad", device).replace("infiniivision", scope), "utf-8")
    return path


def test_shot_noise_is_white_and_the_same_from_cold_to_hot(measure):
    run = measure("scope-noise", temperatures="-40, 25, 125", samples=40_000)
    assert run.summary["temperature_degC"] == approx([-40, 25, 125], abs=1)
    assert run.summary["noise_type"] == ["shot"] * 3
    assert run.summary["slope"] == approx([0] * 3, abs=0.1)
    assert run.summary["fano"] == approx([FANO] * 3, rel=0.05)
    records = run.streams["records"]
    assert list(records["reference"]) == [0, 1] * 3
    assert set(zip(records["gain"], records["bandwidth"], strict=True)) == {(1e8, 7e3)}
    assert run.streams["samples"]["current"].dtype == np.float32


@pytest.mark.parametrize(("analyser", "interval"), [("b1500", None), ("k4200", "10 ms")])
def test_an_smu_gives_the_fano_factor(measure, analyser, interval):
    bench = f"sim:{analyser}:fe-diode-pad"
    found = measure("noise", bench, voltages=0.725, samples=512, interval=interval).summary
    assert found["fano"][0] == approx(FANO, abs=3 * found["fano_error"][0])
    assert found["fano_error"][0] < 0.1


def test_the_default_bias_suits_the_other_scope_too(measure):
    found = measure("scope-noise", "sim:k4200:fe-diode-pad", samples=20_000).summary
    assert found["fano"] == approx([FANO], rel=0.1)


def test_high_bias_and_the_low_resistance_state_show_flicker():
    with labctl.open_bench(PAD, seed=1) as bench:
        high = labctl.run("noise", bench, voltages=1.6, samples=600).summary
        labctl.run("iv", bench, stop=3, points=11)
        low = labctl.run("noise", bench, voltages=1.3, samples=600).summary
    assert low["current_A"][0] > 20 * high["current_A"][0]
    for found in (high, low):
        assert found["noise_type"] == ["1/f"] and found["fano"] == [None]
        assert found["slope"][0] == approx(1, abs=0.2)


@pytest.mark.parametrize("scope", ["infiniivision", "tektronix"])
def test_a_resistor_gives_4kt_over_r_above_the_stated_floor(measure, scope):
    found = measure(
        "scope-noise", bench_file("resistor", scope), voltages=0, samples=40_000
    ).summary
    assert found["noise_type"] == ["thermal"]
    assert found["white_A2_per_Hz"][0] == approx(THERMAL, rel=0.1, abs=0)


def test_an_overflow_raises_the_range_and_the_first_try_is_left_out(measure):
    run = measure("noise", "sim:b1500:resistor", voltages=0, samples=400)
    assert list(run.streams["records"]["range"]) == [1e-11, 1e-10, 1e-10]
    assert run.summary["samples_flagged"] == [0] and run.summary["floor_share"][0] < 0.05
    assert run.summary["white_A2_per_Hz"][0] == approx(THERMAL, rel=0.25, abs=0)


@pytest.mark.parametrize("voltages", ["1.5", "0, 1"])
def test_a_single_cell_is_hidden_by_the_floor(cli, voltages):
    words = ("scope-noise", f"voltages={voltages}", "samples=4000", "--out", "cell.h5", "--json")
    found = cli("run", *words, "--bench", "sim:b1500:fe-diode", "--seed", 1).json["summary"]
    assert (set(found["noise_type"]), set(found["fano"])) == ({"hidden"}, {None})
    run = labctl.load("cell.h5")
    assert plot_table(run, "spectrum").rows > 0 == plot_table(run, "relative_spectrum").rows


def test_fast_sampling_is_split_into_records_and_gives_the_fano_factor(measure, monkeypatch):
    monkeypatch.setattr("procedures.noise.smu_noise._LONGEST_RECORD", 2000)
    run = measure("noise", voltages=1.0, samples=5000, interval="200 us")
    assert list(run.streams["records"]["first"]) == [0, 2000, 4000, 5000, 7000, 9000]
    assert run.summary["samples"] == [5000]
    assert run.summary["fano"] == approx([FANO], rel=0.1)


def test_saturation_names_a_gain_that_works(measure):
    with pytest.raises(Saturated, match="gain of 1e6 V/A on the amplifier"):
        measure("scope-noise", voltages=1.7)
    found = measure("scope-noise", bench_file("fe-diode-pad"), voltages=1.7, samples=2000).summary
    assert found["current_A"][0] == approx(3.5e-5 * np.exp(-6 / 1.7), rel=0.25)


def test_a_clipped_record_is_taken_again_on_a_wider_screen(monkeypatch):
    with labctl.open_bench(PAD, seed=1) as bench:
        capture, spans = bench.scope.capture, []

        def clip_once(duration, points, span, centre):
            if points == 5000 and len(spans) < 2:
                spans.append(span)
                if len(spans) == 1:
                    raise Clipped("clipped")
            return capture(duration, points, span, centre)

        monkeypatch.setattr(bench.scope, "capture", clip_once)
        run = labctl.run("scope-noise", bench, samples=5000)
    assert run.streams["records"]["range"][0] == spans[1] == 2 * spans[0]
    assert run.summary["samples"] == [5000]


@pytest.mark.parametrize(
    ("bench", "values", "words"),
    [
        (PAD, {"voltages": "1, 9"}, "9 V"),
        (PAD, {"temperatures": "25, 400"}, "400"),
        (PAD, {"temperatures": "25", "temperature": 30}, "only one"),
        ("sim:k4200:resistor", {"interval": "1 ms"}, "interval"),
    ],
)
def test_a_bad_list_is_refused_before_anything_is_recorded(measure, bench, values, words):
    with pytest.raises(labctl.Refused, match=words):
        measure("noise", bench, **values)
    assert not Path("runs").exists()


def test_a_bias_in_compliance_stops_the_run(measure):
    with pytest.raises(labctl.InstrumentError, match="compliance"):
        measure("noise", "sim:b1500:resistor", voltages=1, compliance="10 uA")


@pytest.mark.parametrize(
    ("procedure", "values"),
    [("scope-noise", {"samples": 100_000}), ("noise", {"samples": 10_000, "interval": "500 us"})],
)
def test_a_trap_shows_its_levels_and_dwell_times(measure, procedure, values):
    run = measure(procedure, "sim:b1500:telegraph", **values)
    found = {key: entries[0] for key, entries in run.summary.items()}
    assert found["noise_type"] == "telegraph"
    assert found["high_level_A"] - found["low_level_A"] == approx(0.05 * 1e-8, rel=0.03)
    for level, dwell in (("low", 0.01), ("high", 0.03)):
        assert found[f"{level}_dwell_s"] == approx(dwell, abs=3 * found[f"{level}_dwell_error_s"])
    assert all(draw(figure_of(run, plot)).axes[0].lines for plot in run.plots)
