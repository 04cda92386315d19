from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from labctl.benches.presets import load_preset
from labctl.twins.fitting import fit

CONDITIONS = {"set_amplitude": "2 V", "reset_amplitude": "-2.5 V", "set_width": "2 us"}


def response(name="a", cycles=1, pulses=100, read=0.0, step=0.0, size=1.0, seed=1, **labels):
    """A cell between 10 and 50 µS that goes 4 % of the way up with each pulse, and 6 % down."""
    rng, level, rows = np.random.default_rng(seed), 0.0, []
    for _ in range(cycles):
        trains = []
        for goal, share in ((1, 0.04), (0, 0.06)):
            trains.append([level])
            for _ in range(pulses):
                level += share * (goal - level) + rng.normal(0, step)
                trains[-1].append(level)
        siemens = 10e-6 + 40e-6 * size * rng.normal(trains, read)
        rows += zip(range(pulses + 1), *siemens, strict=True)
    np.savetxt(f"{name}.csv", rows, delimiter=",", header="pulse,up,down", comments="")
    return labctl.import_file(f"{name}.csv", f"{name}.h5", **labels)


def test_a_twin_is_written_and_repeats_its_data_on_the_wire(cli, measure):
    words = [f"{name}={value}" for name, value in CONDITIONS.items()]
    outcome = cli("fit", "pulse-response", response().path, *words, "--out", "twin.toml")
    assert outcome.code == 0 and "not a prediction" in outcome.out
    assert "assumed: reset_width=1us read_voltage=200mV" in outcome.out
    assert Path("twin.png").read_bytes().startswith(b"\x89PNG")
    profile = load_preset("twin.toml").device
    assert profile.limits["top"].voltage == (-2.5, 2.0)
    assert (profile.set.width, profile.set.burst) == (2e-6, 2)  # 52 measured pulses cross 90 %
    run = measure("pulse", "sim:b1500:twin.toml", set_pulses=5, reset_pulses=5)
    read, top = run.streams["pulse"]["conductance"], 1 - 0.96**5
    assert read[[5, 10]] == pytest.approx(10e-6 + 40e-6 * top * np.array([1, 0.94**5]), rel=0.02)


def test_a_twin_can_be_programmed_and_calibrated_for_training(undrawn, measure):
    fit("pulse-response", [response(pulses=300, read=0.003)], "twin.toml")
    assert measure("program", "sim:array:twin.toml", cells=200).summary["yield"] > 0.97
    with (
        labctl.open_bench("sim:array:twin.toml", seed=1) as bench,
        labctl.ArrayWeights(bench, [(8, 8)], [1.0], np.random.default_rng(1)) as weights,
    ):
        low, high, _ = weights.banks["array"].response
    assert (low, high) == pytest.approx((10e-6, 50e-6), rel=0.05)


@pytest.mark.parametrize(("read", "step"), [(0.03, 0.0), (0.0, 0.01), (0.02, 0.01)])
def test_read_noise_is_told_from_step_noise(undrawn, read, step):
    found = fit("pulse-response", [response(cycles=12, read=read, step=step)], "t.toml")["fitted"]
    assert np.mean(found["read_noise"]) == pytest.approx(read, abs=0.003)
    assert found["up.step_noise"] == pytest.approx(step, abs=0.002)
    assert found["up.step"] * found["up.bend"] == pytest.approx(-np.log(0.96), rel=0.1)


def test_devices_give_their_spread_and_repeats_of_one_do_not(undrawn):
    sizes = (0.7, 1.0, 1.3)
    several = [response(f"d{size}", read=0.01, size=size) for size in sizes]
    found = fit("pulse-response", several, "several.toml")["fitted"]
    assert found["range_spread"] == pytest.approx(0.3, abs=0.02)
    assert found["step_spread"] < 0.03 and found["up.step_noise"] < 0.003
    one = [response(f"r{seed}", read=0.01, seed=seed, device="B4") for seed in range(3)]
    assert "range_spread" not in fit("pulse-response", one, "one.toml")["fitted"]
    assert load_preset("one.toml").build().range_spread == 0.1


def test_a_rescaled_response_is_laid_on_the_range_given(undrawn):
    rise = np.tanh(np.linspace(0, 3, 60)) * 2 - 1
    np.savetxt("scaled.csv", np.c_[rise, -rise], delimiter=",")
    run = labctl.import_file("scaled.csv", "scaled.h5")
    assert "range" in fit("pulse-response", [run], "usual.toml")["assumed"]
    fit("pulse-response", [run], "given.toml", range="10uS,20uS", set_amplitude="-2V")
    profile = load_preset("given.toml").device
    assert profile.conductance == pytest.approx((10e-6, 20e-6), rel=0.06)
    assert profile.set.amplitude == -2 and profile.reset.amplitude > 0


def test_ramped_amplitudes_give_the_threshold(undrawn):
    ramp = np.linspace(0.5, 2, 60)
    up = np.cumsum(np.maximum(ramp - 1.4, 0) ** 2)
    down = np.cumsum(np.maximum(ramp - 0.8, 0) ** 2)
    level = np.r_[0, up / up[-1], 1 - down / down[-1]]
    table = np.c_[np.r_[0, ramp, -ramp], 1e-5 * (1 + level)]
    np.savetxt("ramp.csv", table, delimiter=",", header="amplitude,conductance", comments="")
    found = fit("pulse-response", [labctl.import_file("ramp.csv", "r.h5")], "r.toml")["fitted"]
    assert (found["up.threshold"], found["down.threshold"]) == pytest.approx((1.4, 0.8), rel=0.01)


@pytest.mark.parametrize(
    ("model", "out", "options", "cause"),
    [
        ("pulse-response", "a.csv", {}, "ends in .toml"),
        ("pulse-response", "taken.toml", {}, "already exists"),
        ("pulse-respons", "t.toml", {}, "pulse-response"),
        ("pulse-response", "t.toml", {"set_amplitud": "1V"}, "set_amplitude"),
        ("pulse-response", "t.toml", {"set_amplitude": "1V", "reset_amplitude": "2V"}, "opposite"),
        ("pulse-response", "t.toml", {"read_voltage": "2V"}, "no larger than the reads"),
        ("rram", "t.toml", {"free": "slop"}, "slope"),
        ("resistor", "t.toml", {}, "not to pulses data"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(model, out, options, cause):
    run = response(pulses=30)
    Path("taken.toml").write_text("mine")
    with pytest.raises(Refused, match=cause):
        fit(model, [run], out, **options)
    assert [path.read_text() for path in Path().glob("*.toml")] == ["mine"]


def test_pulses_of_one_direction_are_not_enough():
    np.savetxt("up.csv", 1e-5 * np.sqrt(np.arange(1, 30)), header="potentiation", comments="")
    with pytest.raises(Refused, match="no pulses that take the conductance down"):
        fit("pulse-response", [labctl.import_file("up.csv", "up.h5")], "twin.toml")


@pytest.mark.parametrize(
    ("name", "bends"),
    [("pulses_rram_up_down.csv", (0.05, 2.6)), ("pulses_analog_10_repeats.json", (2.7, 2.9))],
)
def test_measured_responses_are_met_within_their_scatter(shared, undrawn, name, bends):
    run = labctl.import_file(shared / "measured" / name, "run.h5")
    (quality,) = fit("pulse-response", [run], "twin.toml")["fits"]
    assert quality["misfit_share"] < quality["scatter_share"] / 2
    model, pulses = load_preset("twin.toml").build(), 1000 if "csv" in name else 200
    found = [way.step * way.bend * pulses for way in (model.up, model.down)]
    assert found == pytest.approx(bends, abs=0.8)  # each train starts where the other ended
